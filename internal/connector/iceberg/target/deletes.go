package target

import (
	"bytes"
	"context"
	"errors"
	"io"
	"math"
	"slices"

	"github.com/RoaringBitmap/roaring/v2"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/file"
	"github.com/apache/arrow-go/v18/parquet/schema"
	ice "github.com/apache/iceberg-go"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
)

// A data file has at most one delete file, which names no other and is replaced as more rows go. So a reader opens two
// files at most, and no delete outlives its data file. Some engines count rows by subtracting all deletes.

// The IDs that Iceberg gives the two columns of a position delete.
const pathFieldID, positionFieldID = 2147483546, 2147483545

var deleteFields = []fileformat.TableField{
	{Name: "file_path", Type: &change.Logical{Type: change.Type{Kind: change.Text}}, IDs: []int{pathFieldID}},
	{Name: "pos", Type: &change.Logical{Type: change.Type{Kind: change.Int, Size: 8}}, IDs: []int{positionFieldID}},
}

// onlyFileOf returns the URI of the one data file that a delete file names, or "" if it may name several.
func onlyFileOf(deletes ice.DataFile) string {
	if uri := deletes.ReferencedDataFile(); uri != nil {
		return *uri
	}
	lowest := deletes.LowerBoundValues()[pathFieldID]
	if bytes.Equal(lowest, deletes.UpperBoundValues()[pathFieldID]) {
		return string(lowest)
	}
	return ""
}

// readDeletes gives a file its deleted rows, unless it has them.
func (s *rowSet) readDeletes(ctx context.Context, f *dataFile) error {
	if f.deleted != nil {
		return nil
	}
	deleted := roaring.New()
	for _, deletes := range f.deleteFiles {
		err := s.folder.eachDelete(ctx, deletes, false, func(_ []byte, position uint32) error {
			deleted.Add(position)
			return nil
		})
		if err != nil {
			return err
		}
	}
	f.deleted = deleted
	return nil
}

// eachDelete reads a file of position deletes. Without withURIs, do gets none.
func (f tableFolder) eachDelete(
	ctx context.Context, deletes ice.DataFile, withURIs bool, do func(uri []byte, position uint32) error,
) error {
	in, err := f.openFile(ctx, deletes, wholeFile)
	if err != nil {
		return err
	}
	defer func() { _ = in.Close() }()
	wanted := []int{1}
	if withURIs {
		wanted = []int{0, 1}
	}
	r, err := newFileReader(in.SectionReader, in.name, deleteFields, wanted)
	if err != nil {
		return in.explain(err)
	}
	for {
		cells, err := r.next()
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return in.explain(err)
		}
		position, ok := fileformat.ParseInt(cells[1])
		if !ok || position < 0 || position > math.MaxUint32 {
			return in.explain(fileformat.BadRecord(in.name, "it has a delete without a position"))
		}
		if err := do(cells[0], uint32(position)); err != nil {
			return err
		}
	}
}

// writeDeletes gives a file a delete file with all its deleted rows. The spec is the data file's.
func (s *rowSet) writeDeletes(ctx context.Context, f *dataFile, spec ice.PartitionSpec) error {
	data, err := encodeDeletes(f.FilePath(), f.deleted)
	if err != nil {
		return err
	}
	uri, err := s.folder.put(ctx, dataFolder, "-deletes.parquet", data)
	if err != nil {
		return err
	}
	count := int64(f.deleted.GetCardinality())
	described, err := ice.NewDataFileBuilder(
		spec, ice.EntryContentPosDeletes, uri, ice.ParquetFile, f.Partition(), nil, nil, count, int64(len(data)))
	if err != nil {
		return err
	}
	// Readers that are older than the referenced file go by the bounds.
	bounds := map[int][]byte{pathFieldID: []byte(f.FilePath())}
	described.ReferencedDataFile(f.FilePath()).LowerBoundValues(bounds).UpperBoundValues(bounds)
	described.ValueCounts(map[int]int64{pathFieldID: count}).NullValueCounts(map[int]int64{pathFieldID: 0})
	f.deleteFiles = []ice.DataFile{described.Build()}
	f.dirty = false
	return nil
}

func encodeDeletes(uri string, deleted *roaring.Bitmap) ([]byte, error) {
	required := parquet.Repetitions.Required
	uris := schema.MustPrimitive(schema.NewPrimitiveNodeLogical(
		deleteFields[0].Name, required, schema.StringLogicalType{}, parquet.Types.ByteArray, -1, pathFieldID))
	positions := schema.NewInt64Node(deleteFields[1].Name, required, positionFieldID)
	root := schema.MustGroup(schema.NewGroupNode("schema", required, schema.FieldList{uris, positions}, -1))
	properties := parquet.NewWriterProperties(
		parquet.WithCompression(compress.Codecs.Zstd), parquet.WithDictionaryFor(deleteFields[1].Name, false))
	var out bytes.Buffer
	w, err := file.NewParquetWriterWithError(&out, root, file.WithWriterProps(properties))
	if err != nil {
		return nil, err
	}
	group, err := w.AppendBufferedRowGroupChecked()
	if err != nil {
		return nil, err
	}
	const batchRows = 4096
	sameURI := slices.Repeat([]parquet.ByteArray{[]byte(uri)}, batchRows)
	values := make([]int64, 0, batchRows)
	for next := deleted.Iterator(); next.HasNext(); values = values[:0] {
		for next.HasNext() && len(values) < batchRows {
			values = append(values, int64(next.Next()))
		}
		if err := errors.Join(writeColumn(group, 0, sameURI[:len(values)]), writeColumn(group, 1, values)); err != nil {
			return nil, err
		}
	}
	err = w.Close()
	return out.Bytes(), err
}

func writeColumn[T any](group file.BufferedRowGroupWriter, col int, values []T) error {
	column, err := group.Column(col)
	if err != nil {
		return err
	}
	_, err = column.(interface {
		WriteBatch([]T, []int16, []int16) (int64, error)
	}).WriteBatch(values, nil, nil)
	return err
}
