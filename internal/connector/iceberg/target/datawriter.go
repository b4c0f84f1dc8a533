package target

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/store"
)

// These sizes are bytes of rows in memory, which take several times less in a file.
const (
	maxFileBytes = 128 << 20
	// maxBuffered bounds the rows that wait for their partition's file, or to be sorted.
	maxBuffered = 32 << 20
	// A file that was merged from small ones is settled at mergedSettledAt. One of a copy, or one that replaces a
	// single file, is settled much earlier, or most of a fresh copy would be written a second time.
	mergedSettledAt = maxBuffered / 2
	copiedSettledAt = 2 << 20
)

// settledEnding marks a file that is large enough. Its size does not tell that, as rows compress very differently.
const settledEnding = "-s.parquet"

// dataWriter writes rows into files by their partitions, each file in the sort order.
type dataWriter struct {
	set       *rowSet
	settledAt int
	open      *newFile
	written   []*dataFile

	// partitions has the rows that wait, by the text of their partition's values.
	partitions map[string]*partition
	buffered   int
}

type partition struct {
	// values go by the ID of their field in the spec.
	values map[int]any
	rows   change.Batch
}

// newFile is a temporary file that becomes a data file.
type newFile struct {
	scratch *os.File
	out     *bufio.Writer
	parquet *fileformat.ParquetWriter
	bytes   int
}

func (s *rowSet) newDataWriter(settledAt int) *dataWriter {
	return &dataWriter{set: s, settledAt: settledAt, partitions: map[string]*partition{}}
}

// write takes a batch with a cell for every field.
func (w *dataWriter) write(ctx context.Context, b *change.Batch) error {
	a := w.set.arrangement
	if len(a.partitionBy)+len(a.sortBy) > 0 {
		return w.buffer(ctx, b)
	}
	if err := w.append(b); err != nil || w.open.bytes < maxFileBytes {
		return err
	}
	return w.endFile(ctx, nil)
}

func (w *dataWriter) buffer(ctx context.Context, b *change.Batch) error {
	a := w.set.arrangement
	var key []byte
	var values []any
	for row := range b.Rows {
		var err error
		if values, err = evaluate(values[:0], a.partitionBy, b, row); err != nil {
			return err
		}
		key = key[:0]
		for _, v := range values {
			key = fmt.Appendf(key, "%#v,", v)
		}
		p := w.partitions[string(key)]
		if p == nil {
			p = &partition{values: map[int]any{}, rows: change.Batch{Table: b.Table}}
			for i, field := range a.spec.Fields() {
				p.values[field.FieldID] = values[i]
			}
			w.partitions[string(key)] = p
		}
		p.rows.Copy(b, row)
		w.buffered += b.RowSize(row)
	}
	if w.buffered < maxBuffered {
		return nil
	}
	return w.drain(ctx, maxBuffered/2)
}

// evaluate appends the values of some terms for a row. Nil is NULL.
func evaluate(values []any, terms []term, b *change.Batch, row int) ([]any, error) {
	for _, t := range terms {
		_, cell := b.Cell(row, t.field)
		if cell == nil {
			values = append(values, nil)
			continue
		}
		of := b.Table.Columns[t.field].Type
		literal, ok := types.Literal(of, cell)
		if !ok {
			return nil, fileformat.Unfit(b, row, t.field, "is no "+of.String()+" that Iceberg holds")
		}
		value := t.transform.Apply(ice.Optional[ice.Literal]{Val: literal, Valid: true}).Val.Any()
		if t.truncatesInteger(of) && compareValues(value, literal.Any()) > 0 {
			return nil, fileformat.Unfit(b, row, t.field, "is too low for "+t.transform.String()+" in Iceberg")
		}
		values = append(values, value)
	}
	return values, nil
}

// drain writes the largest partitions, until at most so many bytes wait.
func (w *dataWriter) drain(ctx context.Context, remaining int) error {
	largerFirst := func(a, b string) int { return w.partitions[b].rows.Size() - w.partitions[a].rows.Size() }
	for _, key := range slices.SortedFunc(maps.Keys(w.partitions), largerFirst) {
		if w.buffered <= remaining {
			break
		}
		p := w.partitions[key]
		delete(w.partitions, key)
		w.buffered -= p.rows.Size()
		if err := w.appendSorted(&p.rows); err != nil {
			return err
		}
		if err := w.endFile(ctx, p.values); err != nil {
			return err
		}
	}
	return nil
}

func (w *dataWriter) appendSorted(b *change.Batch) (err error) {
	terms := w.set.arrangement.sortBy
	values := make([]any, 0, len(terms)*b.Len())
	order := make([]int, b.Len())
	for row := range order {
		order[row] = row
		if values, err = evaluate(values, terms, b, row); err != nil {
			return err
		}
	}
	slices.SortFunc(order, func(x, y int) int {
		for i, t := range terms {
			sign := compareValues(values[x*len(terms)+i], values[y*len(terms)+i])
			if t.descending {
				sign = -sign
			}
			if sign != 0 {
				return sign
			}
		}
		return x - y
	})
	sorted := change.NewBatcher(b.Table, w.append)
	for _, row := range order {
		sorted.Copy(b, row)
		if err := sorted.FlushIfFull(); err != nil {
			return err
		}
	}
	return sorted.Flush()
}

// append adds rows to the open file, which it begins if there is none.
func (w *dataWriter) append(b *change.Batch) error {
	classify := w.set.folder.warehouse.Classify
	if w.open == nil {
		scratch, err := store.Scratch("")
		if err != nil {
			return classify(err)
		}
		w.open = &newFile{scratch: scratch, out: bufio.NewWriterSize(scratch, 256<<10)}
		w.open.parquet, err = fileformat.NewTableWriter(w.open.out, w.set.layout.Fields)
		if err != nil {
			return err
		}
	}
	w.open.bytes += b.Size()
	return classify(w.open.parquet.Write(b))
}

// endFile stores the open file, whose rows are all of one partition.
func (w *dataWriter) endFile(ctx context.Context, partitionValues map[int]any) error {
	defer w.abandon()
	folder := w.set.folder
	ending := ".parquet"
	if w.open.bytes >= w.settledAt {
		ending = settledEnding
	}
	name := folder.newName(dataFolder, ending)
	size, err := w.open.upload(ctx, folder.warehouse.Files, name)
	if err != nil {
		return folder.warehouse.Classify(err)
	}
	footer, err := w.open.parquet.Footer()
	if err != nil {
		return err
	}
	described, err := table.DataFileFromMetadata(table.DataFileArgs{
		Schema:          w.set.layout.schema(),
		Spec:            w.set.arrangement.spec,
		Format:          ice.ParquetFile,
		Metadata:        footer,
		FilePath:        folder.warehouse.URI(name),
		FileSize:        size,
		Content:         ice.EntryContentData,
		PartitionValues: partitionValues,
		SortOrderID:     w.set.arrangement.order.OrderID(),
		FormatVersion:   tableFormat,
	})
	w.written = append(w.written, &dataFile{DataFile: described})
	return err
}

func (f *newFile) upload(ctx context.Context, files store.Store, name string) (size int64, _ error) {
	if err := f.parquet.Close(); err != nil {
		return 0, err
	}
	if err := f.out.Flush(); err != nil {
		return 0, err
	}
	size, err := f.scratch.Seek(0, io.SeekCurrent)
	if err != nil {
		return 0, err
	}
	return size, files.Upload(ctx, name, io.NewSectionReader(f.scratch, 0, size))
}

// close returns all files that were written.
func (w *dataWriter) close(ctx context.Context) ([]*dataFile, error) {
	err := w.drain(ctx, 0)
	if err == nil && w.open != nil {
		err = w.endFile(ctx, nil)
	}
	return w.written, err
}

// abandon frees the open file, if there is one.
func (w *dataWriter) abandon() {
	if w.open != nil {
		_ = w.open.scratch.Close()
		w.open = nil
	}
}
