package changelog

import (
	"io"
	"strconv"
	"unicode/utf8"

	"github.com/apache/arrow-go/v18/arrow"
	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"
	"github.com/apache/arrow-go/v18/parquet"
	"github.com/apache/arrow-go/v18/parquet/compress"
	"github.com/apache/arrow-go/v18/parquet/pqarrow"

	"github.com/millrace/millrace/internal/change"
)

// parquetWriter types the kinds that Parquet holds all values of. The others keep their exact text.
func parquetWriter(w io.Writer, def *change.Table) (write func(*change.Batch) error, end func() error, _ error) {
	types := map[change.Kind]arrow.DataType{change.Int: arrow.PrimitiveTypes.Int64, change.Bool: arrow.FixedWidthTypes.Boolean, change.Float: arrow.PrimitiveTypes.Float64}
	fields := make([]arrow.Field, len(def.Columns))
	for col, c := range def.Columns {
		if fields[col] = (arrow.Field{Name: c.Name, Type: types[c.Type.Kind], Nullable: true}); fields[col].Type == nil {
			fields[col].Type = arrow.BinaryTypes.String
		}
	}
	schema := arrow.NewSchema(fields, nil)
	file, err := pqarrow.NewFileWriter(schema, w, parquet.NewWriterProperties(parquet.WithCompression(compress.Codecs.Zstd)), pqarrow.DefaultWriterProps())
	return func(b *change.Batch) error {
			if err != nil || b.Len() == 0 {
				return err
			}
			record := array.NewRecordBuilder(memory.DefaultAllocator, schema)
			for col, field := range record.Fields() {
				for row := range b.Rows {
					if err := appendCell(field, b, row, col); err != nil {
						return err
					}
				}
			}
			return file.Write(record.NewRecordBatch())
		}, func() error {
			if err != nil {
				return err
			}
			return file.Close()
		}, err
}

func appendCell(field array.Builder, b *change.Batch, row, col int) error {
	_, v := b.Cell(row, col)
	if v == nil {
		field.AppendNull()
		return nil
	}
	switch field := field.(type) {
	case *array.Int64Builder:
		n, _ := parseInt(v)
		field.Append(n)
	case *array.BooleanBuilder:
		field.Append(v[0] == 't')
	case *array.Float64Builder:
		f, err := strconv.ParseFloat(string(v), 64)
		field.Append(f)
		return err
	case *array.StringBuilder:
		if field.Append(string(v)); !utf8.Valid(v) {
			return NotText(b, col)
		}
	}
	return nil
}
