package files

import (
	"bufio"
	"context"
	"io"
	"math"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/store"
)

// content is a file that can be read in any order.
type content interface {
	io.ReadSeeker
	io.ReaderAt
}

// dialectOf returns the dialect of a file. written is its label if Millrace wrote it, and otherwise nil.
func (l *location) dialectOf(written *label) fileformat.Dialect {
	if written == nil {
		return l.dialect
	}
	return fileformat.Dialect{
		Separator: ',',
		Header:    1,
		Quotes:    fileformat.QuotesOn,
		Own:       written.Mode == "",
		Escaping:  written.escaping(),
	}
}

// rows reads a file of one table. One that Millrace wrote has a label.
func (l *location) rows(file content, name string, written *label) (fileformat.Rows, error) {
	dialect := l.dialectOf(written)
	switch l.kind {
	case parquet:
		return fileformat.NewParquet(file, name)
	case xlsx:
		book, err := fileformat.OpenWorkbook(file, sizeOf(file), name, math.MaxUint64)
		if err != nil {
			return nil, err
		}
		return book.Sheet("", fileformat.SheetOptions{Header: dialect.Header, Own: dialect.Own})
	}
	return l.textRows(file, name, dialect)
}

func (l *location) textRows(in io.Reader, name string, dialect fileformat.Dialect) (fileformat.Rows, error) {
	in, err := unpack(in, name)
	if err != nil {
		return nil, fileformat.BadRecord(name, "it cannot be unpacked: %v", err).Fixf("get the file again")
	}
	if !dialect.Own {
		in = transform.NewReader(bufio.NewReaderSize(in, 256<<10), unicode.BOMOverride(l.encoding.NewDecoder()))
	}
	switch {
	case l.kind == csv:
		return fileformat.NewCSV(in, name, dialect)
	case dialect.Own:
		return fileformat.NewLines(in, name, true), nil
	}
	return fileformat.NewJSON(in, name)
}

// maxZstdWindow bounds the memory that a file of Zstandard may ask for. It is the limit of zstd's own command.
const maxZstdWindow = 128 << 20

func unpack(in io.Reader, name string) (io.Reader, error) {
	switch {
	case hasExtension(name, ".gz"):
		return gzip.NewReader(in)
	case hasExtension(name, ".zst"):
		// With a concurrency of one it starts no goroutine, and needs no closing.
		return zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(maxZstdWindow))
	}
	return in, nil
}

func (l *location) memberRows(c *container, name string) (fileformat.Rows, error) {
	_, member := splitMember(name)
	if c.workbook != nil {
		return c.workbook.Sheet(member, fileformat.SheetOptions{Header: l.dialect.Header})
	}
	in, err := c.openMember(member)
	if err != nil {
		return nil, err
	}
	return l.textRows(in, name, l.dialect)
}

// read calls use with the rows of a file in the store, or of a member of one.
func (e endpoint) read(ctx context.Context, entry store.Entry, written *label, use func(fileformat.Rows) error) error {
	if e.isArchive(fileOf(entry).Name) || e.kind == xlsx && written == nil {
		return e.containers.use(ctx, e, fileOf(entry), func(c *container) error {
			rows, err := e.memberRows(c, entry.Name)
			if err != nil {
				return err
			}
			return use(rows)
		})
	}
	file, err := e.files.Open(ctx, entry.Name)
	if err != nil {
		return e.classify(err)
	}
	defer func() { _ = file.Close() }()
	rows, err := e.rows(file, entry.Name, written)
	if err != nil {
		return err
	}
	return use(rows)
}

// partitioned gives rows the columns that the names of their folders have, as in year=2024.
type partitioned struct {
	fileformat.Rows
	keys   []string
	values []fileformat.Cell
	names  []string
	cells  []fileformat.Cell
}

func partition(rows fileformat.Rows, name string) fileformat.Rows {
	keys, values := folderColumns(name, rows.Names())
	if keys == nil {
		return rows
	}
	return &partitioned{Rows: rows, keys: keys, values: values}
}

// folderColumns returns the columns that a file has from its folders, apart from those that it has itself.
func folderColumns(name string, own []string) (keys []string, values []fileformat.Cell) {
	for _, folder := range strings.Split(path.Dir(name), "/")[1:] {
		key, text, is := strings.Cut(folder, "=")
		value, err := url.PathUnescape(text)
		if !is || err != nil || slices.ContainsFunc(slices.Concat(own, keys), func(n string) bool {
			return fileformat.Key(n) == fileformat.Key(key)
		}) {
			continue
		}
		keys = append(keys, key)
		values = append(values, fileformat.Cell{Value: []byte(value), Form: fileformat.Plain})
		if value == "__HIVE_DEFAULT_PARTITION__" || value == "NULL" {
			values[len(values)-1] = fileformat.Cell{}
		}
	}
	return keys, values
}

// Names has those of the folders first, as the others may grow.
func (p *partitioned) Names() []string {
	if own := p.Rows.Names(); len(p.names) != len(p.keys)+len(own) {
		p.names = slices.Concat(p.keys, own)
	}
	return p.names
}

func (p *partitioned) Next() ([]fileformat.Cell, error) {
	cells, err := p.Rows.Next()
	p.cells = append(append(p.cells[:0], p.values...), cells...)
	return p.cells, err
}

// encoder writes one file.
type encoder struct {
	write func(*change.Batch) error
	end   func() error
}

func (l *location) encoder(
	w io.Writer, def *change.Table, escaping fileformat.Escaping, forms fileformat.ParquetForms,
) (e encoder, err error) {
	e.end = func() error { return nil }
	switch l.kind {
	case csv:
		e.write, err = fileformat.CSVWriter(w, def, escaping)
	case jsonl:
		objects := fileformat.NewObjectWriter(def)
		all := def.All()
		line := []byte{}
		e.write = func(b *change.Batch) (err error) {
			for row := 0; row < b.Len() && err == nil; row++ {
				if line, err = objects.Append(line[:0], b, row, all); err == nil {
					_, err = w.Write(append(line, '\n'))
				}
			}
			return err
		}
	case xlsx:
		book, err := fileformat.NewWorkbookWriter(w, def, def.Transformed.As.Table)
		return encoder{book.Write, book.Close}, err
	default:
		p, err := forms.NewWriter(w, def.Columns)
		return encoder{p.Write, p.Close}, err
	}
	return e, err
}
