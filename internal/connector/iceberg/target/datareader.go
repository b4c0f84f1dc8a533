package target

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
	"slices"
	"strconv"

	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/fit"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/store"
)

// storedFile is a file of a table that is open for reading. Parquet's reader takes any error for damage, so this keeps
// the store's.
type storedFile struct {
	store.RandomReader
	*io.SectionReader
	name    string
	folder  tableFolder
	failure error
}

// access tells how much of a file is to be read, and so how it is fetched from a bucket.
type access int

const (
	someParts access = iota
	wholeFile
)

func (f tableFolder) openFile(ctx context.Context, described ice.DataFile, need access) (_ *storedFile, err error) {
	file := &storedFile{folder: f}
	file.name, err = f.warehouse.Name(described.FilePath())
	if err != nil {
		return nil, err
	}
	if need == wholeFile {
		file.RandomReader, err = f.warehouse.Files.Open(ctx, file.name)
	} else {
		file.RandomReader, err = store.OpenRandom(ctx, f.warehouse.Files, file.name)
	}
	if err != nil {
		return nil, f.warehouse.ClassifyFile(file.name, err)
	}
	file.SectionReader = io.NewSectionReader(file, 0, described.FileSizeBytes())
	return file, nil
}

func (f *storedFile) ReadAt(p []byte, offset int64) (int, error) {
	n, err := f.RandomReader.ReadAt(p, offset)
	if !errors.Is(err, io.EOF) {
		f.failure = cmp.Or(f.failure, err)
	}
	return n, err
}

// explain returns the cause of an error of Parquet's reader.
func (f *storedFile) explain(err error) error {
	switch {
	case f.failure != nil:
		return f.folder.warehouse.ClassifyFile(f.name, f.failure)
	case err == nil || errors.Is(err, io.EOF):
		return err
	}
	p := *problem.From(err)
	return p.Fixf("restore that file, or drop the table, which is then copied again")
}

// fileReader reads the rows of a data file as a layout has them.
type fileReader struct {
	file    *storedFile
	parquet *fileformat.Parquet
	// columns are those of the file that are read.
	columns []fileColumn
	cells   [][]byte
}

type fileColumn struct {
	inFile, field int
	// restore is nil if the file has the field's own type.
	restore func([]byte) []byte
}

func (s *rowSet) openWhole(ctx context.Context, f *dataFile) (*fileReader, error) {
	return s.open(ctx, f, s.layout.storedRows().All(), wholeFile)
}

// open reads some fields. The cells of the others are nil.
func (s *rowSet) open(ctx context.Context, f *dataFile, fields []int, need access) (*fileReader, error) {
	file, err := s.folder.openFile(ctx, f, need)
	if err != nil {
		return nil, err
	}
	r, err := newFileReader(file.SectionReader, file.name, s.layout.Fields, fields)
	if err != nil {
		return nil, errors.Join(file.explain(err), file.Close())
	}
	r.file = file
	return r, nil
}

func newFileReader(in *io.SectionReader, name string, all []fileformat.TableField, wanted []int) (*fileReader, error) {
	parquet, err := fileformat.NewParquet(in, name)
	if err != nil {
		return nil, err
	}
	r := &fileReader{parquet: parquet, cells: make([][]byte, len(all))}
	fieldOf := map[int]int{}
	for _, field := range wanted {
		fieldOf[all[field].IDs[0]] = field
	}
	for col, c := range parquet.Columns {
		id := parquet.FieldID(col)
		field, isWanted := fieldOf[id]
		switch {
		case id < 0:
			return nil, fileformat.BadRecord(name, "its columns have no IDs, as it was not written for Iceberg")
		case isWanted:
			r.columns = append(r.columns, fileColumn{col, field, restorer(c, all[field].Type.Type)})
		default:
			parquet.Omit(col)
		}
	}
	return r, nil
}

// restorer returns how the text of a file's column becomes that of its field, or nil. A float may have been promoted,
// and other engines do not annotate all types as Millrace does.
func restorer(c change.Column, to change.Type) func([]byte) []byte {
	switch from := c.Type; {
	case from.Kind == change.Float && from.Size < to.Size:
		return func(v []byte) []byte {
			f, _ := strconv.ParseFloat(string(v), 32) // the reader has printed it
			return change.AppendFloat(nil, f, 'g', 64)
		}
	case from.Kind == change.Bytes && to.Kind == change.UUID:
		conversion, _ := fit.Convert(c, fit.Column{Type: to}, false)
		return func(v []byte) []byte {
			id, _ := conversion.Rewrite(v)
			return id
		}
	case from.Kind == change.TimestampTZ && to.Kind == change.Timestamp:
		return func(v []byte) []byte { return bytes.Replace(v, []byte("+00"), nil, 1) }
	case from.Kind == change.Timestamp && to.Kind == change.TimestampTZ:
		return func(v []byte) []byte {
			at, _ := fileformat.ParseMoment(v) // the reader has printed it
			return fileformat.AppendMoment(nil, at, change.TimestampTZ)
		}
	}
	return nil
}

// next returns a cell for each field, which hold until the next call, or io.EOF.
func (r *fileReader) next() ([][]byte, error) {
	read, err := r.parquet.Next()
	if err != nil {
		return nil, r.explain(err)
	}
	for _, c := range r.columns {
		cell := read[c.inFile].Value
		if cell != nil && c.restore != nil {
			cell = c.restore(cell)
		}
		r.cells[c.field] = cell
	}
	return r.cells, nil
}

func (r *fileReader) skip(rows int64) error { return r.explain(r.parquet.Skip(rows)) }

func (r *fileReader) explain(err error) error {
	if r.file == nil {
		return err
	}
	return r.file.explain(err)
}

func (r *fileReader) close() { _ = r.file.Close() }

// cloneCells returns cells that stay, and their size.
func cloneCells(cells [][]byte) (clone [][]byte, size int) {
	const sliceBytes = 24
	room := slices.Concat(cells...)
	size = len(room) + sliceBytes*len(cells)
	if room == nil {
		room = []byte{}
	}
	clone = make([][]byte, len(cells))
	for i, cell := range cells {
		if cell != nil {
			clone[i], room = room[:len(cell):len(cell)], room[len(cell):]
		}
	}
	return clone, size
}
