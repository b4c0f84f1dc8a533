package target

import "github.com/millrace/millrace/internal/kit/mode"

// rowMaker gives rows the columns of their mode. A row that it returns holds until the next call.
type rowMaker struct {
	system mode.Layout
	cells  [][]byte
	// room has a buffer for each field.
	room [][]byte
}

func (l *layout) newRowMaker() *rowMaker {
	return &rowMaker{system: l.system(), cells: make([][]byte, len(l.Fields)), room: make([][]byte, len(l.Fields))}
}

func (m *rowMaker) set(field int, v mode.Version) {
	m.cells[field] = m.system.AppendValue(m.room[field][:0], m.system.ColumnAt(field), v)
	if m.cells[field] != nil {
		m.room[field] = m.cells[field]
	}
}

// made returns a new row with the source's cells.
func (m *rowMaker) made(source [][]byte, v mode.Version) [][]byte {
	clear(m.cells)
	copy(m.cells, source)
	for _, c := range m.system.Columns {
		m.set(m.system.Position(c), v)
	}
	return m.cells
}

// ended returns a stored row as it is once it has ended.
func (m *rowMaker) ended(stored [][]byte, at int64) [][]byte {
	copy(m.cells, stored)
	for _, field := range m.system.EndColumns() {
		m.set(field, mode.Version{End: at})
	}
	return m.cells
}
