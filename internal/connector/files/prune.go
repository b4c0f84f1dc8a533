package files

import (
	"slices"
	"strconv"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/store"
)

// outOfBounds reports whether the folders of a file show that none of its rows meets the bounds of a scan. Own names
// the file's own columns.
func outOfBounds(def *change.Table, file string, own []string) bool {
	keys, values := folderColumns(file, own)
	return slices.ContainsFunc(def.Bounds, func(bound change.Bound) bool {
		at := slices.IndexFunc(keys, func(key string) bool {
			return fileformat.Key(key) == fileformat.Key(bound.Column)
		})
		col := def.Column(bound.Column)
		if at < 0 || col < 0 || def.Columns[col].Type.Kind != change.Text || def.Columns[col].Logical != nil {
			return false
		}
		value := string(values[at].Value)
		return values[at].Form == fileformat.Missing || !fileformat.MayMeet(bound, change.Text, value, value)
	})
}

// readParquetPart adds what a scan wants of a file: its number of rows, or the rows that it cannot rule out.
func (s *source) readParquetPart(t *table, file store.Entry, p *fileformat.Parquet, to *change.Batcher) error {
	if to.Table.CountOnly {
		to.Add(change.Value, strconv.AppendInt(nil, p.RowCount(), 10))
		return to.EndRow()
	}
	if t.label == nil && outOfBounds(to.Table, file.Name, p.Names()) {
		return nil
	}
	p.KeepPlain(to.Table)
	p.Prune(to.Table)
	return t.layout.Read(s.complete(t, file, p), to)
}
