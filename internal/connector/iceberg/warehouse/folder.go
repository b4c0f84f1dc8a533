package warehouse

import (
	"context"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/problem"
)

// folderCatalog needs no service. A table's version N is metadata/vN.metadata.json, which only one writer can create,
// and version-hint.text tells readers the newest N. The library's catalog of this layout does not sync its files, and
// calls its commits to a bucket unsafe.
type folderCatalog struct{ *Warehouse }

const hintFile = "version-hint.text"

var folderVersion = regexp.MustCompile(`^v\d+(\.gz)?\.metadata\.json$`)

// FolderOf returns where a table is made in the store. With a catalog it has only ASCII, as catalogs percent-encode the
// rest in the name of the metadata, and engines do not decode that.
func (c Config) FolderOf(name change.Name) string {
	highest := unicode.MaxRune
	if c.Catalog.URL != "" {
		highest = unicode.MaxASCII
	}
	return escape(name.Schema, highest) + "/" + escape(name.Table, highest)
}

// escape writes as ~HH each byte that some reader would not take literally in a URI, or that would hide the folder.
func escape(name string, highest rune) string {
	var escaped strings.Builder
	for i, r := range name {
		isPlain := unicode.IsLetter(r) || unicode.IsDigit(r) || i > 0 && strings.ContainsRune("_-.", r)
		if isPlain && r <= highest {
			escaped.WriteRune(r)
			continue
		}
		for _, c := range []byte(string(r)) {
			fmt.Fprintf(&escaped, "~%02X", c)
		}
	}
	return escaped.String()
}

var escapedByte = regexp.MustCompile(`~[0-9A-F]{2}`)

func unescape(folder string) string {
	return escapedByte.ReplaceAllStringFunc(folder, func(match string) string {
		c, _ := hex.DecodeString(match[1:]) // the pattern has two digits
		return string(c)
	})
}

func (folderCatalog) close() {}

func (c folderCatalog) tables(ctx context.Context) (names []change.Name, _ error) {
	schemas, err := c.folders(ctx, ".")
	if errors.Is(err, fs.ErrNotExist) {
		return nil, problem.Newf(problem.Config, "there is no folder %s", c.Store.Address()).
			Fixf("name the folder that holds the folders of the namespaces")
	}
	if err != nil {
		return nil, err
	}
	for _, schema := range schemas {
		tables, err := c.folders(ctx, schema)
		if err != nil {
			return nil, err
		}
		for _, table := range tables {
			name := change.Name{Schema: unescape(schema), Table: unescape(table)}
			newest, err := c.newest(ctx, name)
			if err != nil {
				return nil, err
			}
			if newest != "" {
				names = append(names, name)
			}
		}
	}
	return names, nil
}

func (c folderCatalog) folders(ctx context.Context, parent string) (names []string, _ error) {
	entries, err := c.Files.Entries(ctx, parent)
	for _, e := range entries {
		if e.Folder {
			names = append(names, e.Name)
		}
	}
	return names, err
}

// newest returns the file of a table's newest version, or "". It does not go by the hint, which may lag.
func (c folderCatalog) newest(ctx context.Context, name change.Name) (newest string, _ error) {
	folder := path.Join(c.FolderOf(name), "metadata")
	files, err := c.Files.List(ctx, folder)
	for _, file := range files {
		if folderVersion.MatchString(file) && versionOf(file) > versionOf(newest) {
			newest = path.Join(folder, file)
		}
	}
	return newest, err
}

func (c folderCatalog) load(ctx context.Context, name change.Name) (*Table, error) {
	newest, err := c.newest(ctx, name)
	if err != nil {
		return nil, err
	}
	if newest == "" {
		return nil, catalog.ErrNoSuchTable
	}
	t, err := table.NewFromLocation(ctx, identifier(name), c.URI(newest), fixedIO(c.IO(ctx)), nil)
	if _, classed := errors.AsType[*problem.Problem](err); err != nil && !classed {
		return nil, problem.Newf(problem.Failed, "%s in %s cannot be read: %.300v", newest, c.Store.Address(), err).
			Fixf("restore that file, or remove the table's folder")
	}
	if err != nil {
		return nil, err
	}
	return &Table{Metadata: t.Metadata(), Name: name, File: c.URI(newest)}, nil
}

func (c folderCatalog) create(
	ctx context.Context, name change.Name, schema *ice.Schema, properties ice.Properties,
) (*Table, error) {
	metadata, err := table.NewMetadata(schema, nil, table.UnsortedSortOrder, c.URI(c.FolderOf(name)), properties)
	if err != nil {
		return nil, problem.Newf(problem.Failed, "Iceberg cannot hold the table %s: %w", name, err)
	}
	return c.publish(ctx, name, metadata, 1)
}

func (c folderCatalog) commit(ctx context.Context, base *Table, updates []table.Update) (*Table, error) {
	next, err := table.UpdateTableMetadata(base.Metadata, updates, base.File)
	if err != nil {
		return nil, problem.Newf(problem.Failed, "Iceberg cannot hold the change of %s: %w", base.Name, err)
	}
	return c.publish(ctx, base.Name, next, versionOf(base.File)+1)
}

func (c folderCatalog) publish(ctx context.Context, name change.Name, m table.Metadata, version int) (*Table, error) {
	text, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	file := fmt.Sprintf("%s/metadata/v%d.metadata.json", c.FolderOf(name), version)
	err = c.Files.Create(ctx, file, text)
	if errors.Is(err, fs.ErrExist) {
		return nil, ErrConflict
	}
	if err != nil {
		return nil, err
	}
	// A writer that is far ahead has removed the version that would have been in the way.
	newest, err := c.newest(ctx, name)
	if err != nil {
		return nil, err
	}
	if newest != file {
		return nil, ErrConflict
	}
	hint := path.Join(path.Dir(file), hintFile)
	return &Table{Metadata: m, Name: name, File: c.URI(file)}, c.Files.Put(ctx, hint, []byte(strconv.Itoa(version)))
}
