package fileformat

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/file"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
)

// Parquet is the Rows of a file. Its cells are formatted as the Kinds of its Columns are.
//
// The library decodes the pages, and the rows are put together here. Its own reader of rows misreads older forms of
// lists, and holds INT96 timestamps only from 1677 to 2262.
type Parquet struct {
	Columns []change.Column
	// Forms are those with which Millrace has written the file.
	Forms  ParquetForms
	name   string
	names  []string
	file   *file.Reader
	fields []*parquetField
	leaves []*parquetLeaf
	// nextGroup is the row group to open once the open one has no rows left.
	nextGroup int
	rowsLeft  int64
	rowsRead  int
	cells     []Cell
	room      []byte
	// skipped has the row groups that are not read.
	skipped map[int]bool
}

// NewParquet reads a file's schema. It does not close in.
func NewParquet(in parquet.ReaderAtSeeker, name string) (p *Parquet, err error) {
	p = &Parquet{name: name}
	defer p.explain(&err)
	if err := p.checkEnds(in); err != nil {
		return p, err
	}
	properties := parquet.NewReaderProperties(memory.DefaultAllocator)
	properties.BufferedStreamEnabled = true
	properties.BufferSize = 64 << 10
	properties.PageStreamingEnabled = true
	p.file, err = file.NewParquetReader(in, file.WithReadProps(properties))
	if err != nil {
		return p, errors.New(err.Error()) // an EOF is no end of rows
	}
	p.leaves = parquetLeaves(p.file.MetaData())
	p.fields, err = parquetFields(p.file.MetaData().Schema, p.leaves)
	if err != nil {
		return p, err
	}
	if len(p.fields) > MaxColumns {
		return p, tooManyColumns(name)
	}
	seen := map[string]bool{}
	for _, field := range p.fields {
		if seen[Key(field.name)] {
			return p, BadRecord(name, "two columns are named %.60q, maybe in another case", field.name).
				Fixf("rename one")
		}
		seen[Key(field.name)] = true
		p.names = append(p.names, field.name)
		p.Columns = append(p.Columns, Column(field.name, field.columnType()))
	}
	p.findLogicalTypes()
	p.cells = make([]Cell, len(p.fields))
	return p, nil
}

// checkEnds tells from the first and last four bytes why a file has no footer to read.
func (p *Parquet) checkEnds(in parquet.ReaderAtSeeker) error {
	const magic, encrypted = "PAR1", "PARE"
	size, err := in.Seek(0, io.SeekEnd)
	if err != nil {
		return err
	}
	var first, last [len(magic)]byte
	if size >= int64(2*len(magic)) {
		_, failed := in.ReadAt(first[:], 0)
		_, err = in.ReadAt(last[:], size-int64(len(magic)))
		if err := cmp.Or(failed, err); err != nil {
			return err
		}
	}
	switch {
	case string(last[:]) == magic:
		return nil
	case string(last[:]) == encrypted:
		return p.unreadable("it is encrypted").Fixf("write it again without encryption")
	case string(first[:]) == magic || size < int64(2*len(magic)):
		return p.unreadable("it is cut short").Fixf("wait until the file is whole, or get it again")
	}
	return p.unreadable("it is in another format").Fixf("give it the extension of that format")
}

func (p *Parquet) unreadable(cause string) *problem.Problem {
	return BadRecord(p.name, "it cannot be read as Parquet: %.300s", cause)
}

// explain gives an error its file and its fix. It also recovers, as the library trusts the numbers in a file.
func (p *Parquet) explain(err *error) {
	if panicked := recover(); panicked != nil {
		*err = fmt.Errorf("%v", panicked)
	}
	if _, explained := errors.AsType[*problem.Problem](*err); *err == nil || explained || errors.Is(*err, io.EOF) {
		return
	}
	if isUnknownLogicalType(*err) {
		*err = p.unreadable("a column has a logical type that is newer than this Millrace").
			Fixf("write the file again with that column as a string or as binary")
	} else {
		*err = p.unreadable((*err).Error()).Fixf("write it again, with the default encodings and snappy or zstd")
	}
}

// Names implements Rows.
func (p *Parquet) Names() []string { return p.names }

// Where implements Rows.
func (p *Parquet) Where() string { return fmt.Sprintf("%s, row %d", p.name, p.rowsRead) }

// Next implements Rows.
func (p *Parquet) Next() (_ []Cell, err error) {
	defer p.explain(&err)
	for p.rowsLeft <= 0 {
		if err := p.openGroup(); err != nil {
			return nil, err
		}
	}
	p.rowsLeft--
	p.rowsRead++
	p.room = append(p.room[:0], 0) // so that an empty value is not nil
	for col, field := range p.fields {
		if field.leaves[0].omitted {
			continue
		}
		start := len(p.room)
		var present bool
		p.room, present, err = field.appendText(p.room)
		if err != nil {
			return nil, fmt.Errorf("row %d, column %s: %v", p.rowsRead, field.name, err.Error())
		}
		p.cells[col] = Cell{}
		if present {
			p.cells[col] = Cell{Value: p.room[start:], Form: Plain}
		}
	}
	return p.cells, nil
}

// openGroup goes on to the next row group. The footer's own count of rows is not used, as some writers leave it zero.
func (p *Parquet) openGroup() error {
	for _, leaf := range p.leaves {
		more, err := leaf.more()
		if err != nil {
			return errors.New(err.Error())
		}
		if more {
			return errors.New("a row group has more rows than it says")
		}
	}
	for p.skipped[p.nextGroup] {
		p.rowsRead += int(p.file.MetaData().RowGroups[p.nextGroup].NumRows)
		p.nextGroup++
	}
	if p.nextGroup == p.file.NumRowGroups() {
		return io.EOF
	}
	group := p.file.RowGroup(p.nextGroup)
	p.nextGroup++
	p.rowsLeft = group.NumRows()
	for i, leaf := range p.leaves {
		metadata, err := group.MetaData().ColumnChunk(i)
		if err == nil && metadata.NumValues() > 0 && !leaf.omitted {
			leaf.chunk, err = group.Column(i)
		}
		if err != nil {
			return errors.New(err.Error())
		}
	}
	return nil
}

// isUnknownLogicalType tests an error's text, as the library gives no type for it.
func isUnknownLogicalType(err error) bool {
	return strings.Contains(err.Error(), "invalid logical type")
}
