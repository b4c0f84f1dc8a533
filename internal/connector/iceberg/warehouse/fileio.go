package warehouse

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net/url"

	iceio "github.com/apache/iceberg-go/io"
	"github.com/apache/iceberg-go/table"
)

// The library's catalogs open files by the scheme of their URI. Each scheme leads to the warehouse of the call.

type warehouseKey struct{}

func init() {
	for _, scheme := range []string{"", "file", "s3", "s3a", "s3n", "abfs", "abfss", "wasb", "wasbs"} {
		iceio.Unregister(scheme)
		iceio.Register(scheme, func(ctx context.Context, _ *url.URL, _ map[string]string) (iceio.IO, error) {
			w, known := ctx.Value(warehouseKey{}).(*Warehouse)
			if !known {
				return nil, errors.New("a file was opened outside any warehouse")
			}
			return w.IO(ctx), nil
		})
	}
}

func fixedIO(files iceio.IO) table.FSysF {
	return func(context.Context) (iceio.IO, error) { return files, nil }
}

// IO returns the store as the library reads and writes it, under a context.
func (w *Warehouse) IO(ctx context.Context) iceio.IO { return fileIO{ctx, w} }

// maxMetadataBytes bounds a file that is read whole.
const maxMetadataBytes = 1 << 30

// fileIO takes URIs.
type fileIO struct {
	ctx       context.Context
	warehouse *Warehouse
}

func (f fileIO) Open(uri string) (iceio.File, error) {
	name, err := f.warehouse.Name(uri)
	if err != nil {
		return nil, err
	}
	file, err := f.warehouse.Files.Open(f.ctx, name)
	if err != nil {
		return nil, f.warehouse.ClassifyFile(name, err)
	}
	return file, nil
}

func (f fileIO) ReadFile(uri string) ([]byte, error) {
	name, err := f.warehouse.Name(uri)
	if err != nil {
		return nil, err
	}
	data, err := f.warehouse.Files.Get(f.ctx, name, maxMetadataBytes)
	return data, f.warehouse.ClassifyFile(name, err)
}

func (f fileIO) WriteFile(uri string, data []byte) error {
	name, err := f.warehouse.Name(uri)
	if err != nil {
		return err
	}
	return f.warehouse.Classify(f.warehouse.Files.Put(f.ctx, name, data))
}

func (f fileIO) Remove(uri string) error {
	name, err := f.warehouse.Name(uri)
	if err != nil {
		return err
	}
	return f.warehouse.Classify(f.warehouse.Files.Delete(f.ctx, name))
}

func (f fileIO) Create(uri string) (iceio.FileWriter, error) {
	return &pendingFile{files: f, uri: uri}, nil
}

// pendingFile is written as it is closed.
type pendingFile struct {
	bytes.Buffer
	files fileIO
	uri   string
}

func (p *pendingFile) Close() error { return p.files.WriteFile(p.uri, p.Bytes()) }

// ClassifyFile is Classify for the reading of a file that metadata names. One that is missing may belong to a snapshot
// that has just expired, so another attempt is worth while.
func (w *Warehouse) ClassifyFile(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		err = &fs.PathError{Op: "reading a table's file", Path: name, Err: fs.ErrNotExist}
	}
	return w.Classify(err)
}
