// Package warehouse is where Iceberg tables are: a store that has their files, and a catalog that knows the current
// metadata of each.
//
// Metadata names files by absolute URIs. Whatever a table or a catalog names, no file outside the store is read or
// written, and all go through package store, which makes them durable.
package warehouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/store"
)

// DefaultSchema is the namespace of the tables in a source's default schema.
const DefaultSchema = "main"

// Config names a warehouse.
type Config struct {
	Store   store.Location
	Catalog CatalogConfig
}

// Address is that of the connector's location.
func (c Config) Address() string { return "iceberg:" + c.Store.Address() }

// Identity is equal for two addresses of one store.
func (c Config) Identity() string {
	if real, err := filepath.EvalSymlinks(c.Store.Address()); err == nil && c.Store.Local() {
		return "iceberg:" + real
	}
	return c.Address()
}

// Warehouse may be used from several goroutines. Its methods return problems.
type Warehouse struct {
	Config
	Files   store.Store
	timeout time.Duration
	// roots are the store's URI as engines write it. Millrace writes the first.
	roots   []string
	catalog tableCatalog
}

// Open connects to the catalog, and changes nothing.
func Open(ctx context.Context, c Config, timeout time.Duration) (_ *Warehouse, err error) {
	w := &Warehouse{Config: c, timeout: timeout}
	w.roots, err = rootsOf(c.Store)
	if err != nil {
		return nil, err
	}
	w.Files, err = c.Store.Open(ctx, timeout)
	if err != nil {
		return nil, w.Classify(err)
	}
	err = w.call(ctx, func(ctx context.Context) (err error) {
		w.catalog, err = c.Catalog.open(ctx, w)
		return err
	})
	if err != nil {
		w.Files.Close()
		return nil, err
	}
	return w, nil
}

// Close ends the connections.
func (w *Warehouse) Close() {
	w.catalog.close()
	w.Files.Close()
}

func rootsOf(l store.Location) ([]string, error) {
	if l.Local() {
		var roots []string
		real, _ := filepath.EvalSymlinks(l.Address()) // a folder that is not there yet has only its own path
		for _, folder := range []string{l.Address(), cmp.Or(real, l.Address())} {
			folder = path.Join("/", filepath.ToSlash(folder))
			roots = append(roots, "file://"+folder, "file:"+folder, folder)
		}
		return roots, nil
	}
	scheme, place, _ := strings.Cut(l.Address(), "://")
	if scheme == "s3" {
		return []string{"s3://" + place, "s3a://" + place, "s3n://" + place}, nil
	}
	account := cmp.Or(l.Option("storage_account"), os.Getenv("AZURE_STORAGE_ACCOUNT"))
	if account == "" {
		return nil, problem.Newf(problem.Config, "Iceberg names a file in Azure by its storage account").
			Fixf("set AZURE_STORAGE_ACCOUNT")
	}
	container, folder, _ := strings.Cut(place, "/")
	uri := func(scheme, service string) string {
		host := fmt.Sprintf("%s@%s.%s.core.windows.net", container, account, service)
		return scheme + "://" + path.Join(host, folder)
	}
	return []string{uri("abfss", "dfs"), uri("abfs", "dfs"), uri("wasbs", "blob"), uri("wasb", "blob")}, nil
}

// URI returns what metadata calls a file of the store.
func (w *Warehouse) URI(name string) string { return w.roots[0] + "/" + name }

// Name is the inverse of URI.
func (w *Warehouse) Name(uri string) (string, error) {
	for _, root := range w.roots {
		if name, inside := strings.CutPrefix(uri, root+"/"); inside {
			return path.Clean(name), nil
		}
	}
	return "", problem.Newf(problem.Config, "a table has its file %.300s outside %s", uri, w.Store.Address()).
		Fixf("name the folder or bucket that holds the tables. A table cannot be moved by copying its files")
}

// call limits the time of a request to the catalog, and classifies its error.
func (w *Warehouse) call(outer context.Context, do func(ctx context.Context) error) error {
	ctx := context.WithValue(outer, warehouseKey{}, w)
	if w.Catalog.URL != "" { // the store limits its own calls
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.timeout)
		defer cancel()
	}
	err := do(ctx)
	if err != nil && outer.Err() != nil {
		return outer.Err()
	}
	return w.classifyCatalog(err)
}

// Tables lists the tables of all namespaces at the top level.
func (w *Warehouse) Tables(ctx context.Context) (names []change.Name, err error) {
	err = w.call(ctx, func(ctx context.Context) (err error) {
		names, err = w.catalog.tables(ctx)
		return err
	})
	return names, err
}

// Table is one version of a table.
type Table struct {
	table.Metadata
	Name change.Name
	// File is the URI of the metadata.
	File string
}

// Load returns nil if there is no such table.
func (w *Warehouse) Load(ctx context.Context, name change.Name) (t *Table, err error) {
	err = w.call(ctx, func(ctx context.Context) (err error) {
		t, err = w.catalog.load(ctx, name)
		if errors.Is(err, catalog.ErrNoSuchTable) || errors.Is(err, catalog.ErrNoSuchNamespace) {
			return nil
		}
		return err
	})
	return t, err
}

// Scannable returns a table for the library to read, under a context.
func (w *Warehouse) Scannable(ctx context.Context, t *Table) *table.Table {
	return table.New(identifier(t.Name), t.Metadata, t.File, fixedIO(w.IO(ctx)), nil)
}

// Create makes an empty table without partitions, in FolderOf(name). The catalog may number its fields anew.
func (w *Warehouse) Create(
	ctx context.Context, name change.Name, schema *ice.Schema, properties ice.Properties,
) (t *Table, err error) {
	err = w.call(ctx, func(ctx context.Context) (err error) {
		t, err = w.catalog.create(ctx, name, schema, properties)
		return err
	})
	return t, err
}

// ErrConflict is wrapped by the error of a commit that another has come before.
var ErrConflict = table.ErrCommitFailed

// Commit applies updates to a table, unless its rows or its layout have changed since base. After any other failure the
// updates may have taken effect, or may yet.
func (w *Warehouse) Commit(ctx context.Context, base *Table, updates []table.Update) (next *Table, err error) {
	err = w.call(ctx, func(ctx context.Context) (err error) {
		next, err = w.catalog.commit(ctx, base, updates)
		return err
	})
	if err == nil {
		w.removeOldMetadata(ctx, next)
	}
	return next, err
}

// CheckVacant fails if the place of a table that the catalog lacks has files of some other table. A table that is
// renamed in a catalog keeps its folder, and a new one there would take that table's files for its own orphans.
func (w *Warehouse) CheckVacant(ctx context.Context, name change.Name) error {
	return w.checkNoVersion(ctx, name, 0)
}

func (w *Warehouse) checkNoVersion(ctx context.Context, name change.Name, from int) error {
	folder := w.FolderOf(name)
	names, err := w.Files.List(ctx, path.Join(folder, "metadata"))
	if err != nil {
		return w.Classify(err)
	}
	if slices.ContainsFunc(names, func(file string) bool { return versionOf(file) >= from }) {
		const cause = "%s in %s holds a table that was dropped or renamed, or is in another catalog"
		return problem.Newf(problem.Config, cause, folder, w.Store.Address()).
			Fixf("remove the folder of a dropped table. Else name its catalog with ?catalog=, or rename the copy")
	}
	return nil
}

// metadataFile matches the names of all catalogs' versions, finished or not. Its group is the version's number.
var metadataFile = regexp.MustCompile(`^v?(\d+)[-.].*metadata\.json`)

func versionOf(file string) int {
	match := metadataFile.FindStringSubmatch(path.Base(file))
	if match == nil {
		return -1
	}
	version, _ := strconv.Atoi(match[1]) // too many digits give the highest number
	return version
}

// removeOldMetadata removes the earlier versions that a table no longer lists, and those of failed commits. What it
// cannot remove is left to the next commit.
func (w *Warehouse) removeOldMetadata(ctx context.Context, t *Table) {
	current, err := w.Name(t.File)
	if err != nil || !t.Properties().GetBool(table.MetadataDeleteAfterCommitEnabledKey, false) {
		return
	}
	listed := map[string]bool{}
	for entry := range t.PreviousFiles() {
		listed[path.Base(entry.MetadataFile)] = true
	}
	names, _ := w.Files.List(ctx, path.Dir(current))
	for _, name := range names {
		if version := versionOf(name); 0 <= version && version < versionOf(current) && !listed[name] {
			_ = w.Files.Delete(ctx, path.Join(path.Dir(current), name))
		}
	}
}

// Classify turns an error of the store into a problem.
func (w *Warehouse) Classify(err error) error {
	if _, classed := errors.AsType[*problem.Problem](err); err == nil || classed {
		return err
	}
	if errors.Is(err, fs.ErrPermission) {
		return problem.Newf(problem.Config, "%s: %w", w.Address(), err).
			Fixf("check the store's address, the credentials and their rights")
	}
	return problem.Newf(problem.Transient, "%s: %w", w.Address(), err)
}
