package warehouse

import (
	"context"
	"errors"
	"fmt"

	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/catalog"
	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/change"
)

// tableCatalog has the methods of Warehouse that differ between catalogs. Its errors are not yet classified.
type tableCatalog interface {
	tables(ctx context.Context) ([]change.Name, error)
	load(ctx context.Context, name change.Name) (*Table, error)
	create(ctx context.Context, name change.Name, schema *ice.Schema, properties ice.Properties) (*Table, error)
	commit(ctx context.Context, base *Table, updates []table.Update) (*Table, error)
	close()
}

func identifier(name change.Name) table.Identifier { return table.Identifier{name.Schema, name.Table} }

// serviceCatalog is one of the library's catalogs.
type serviceCatalog struct {
	service   catalog.Catalog
	warehouse *Warehouse
	// prepare, if it is set, precedes the making of a table. Until it has, isUnprepared matches the errors of reading.
	prepare      func(context.Context) error
	isUnprepared func(error) bool
	disconnect   func() error
}

func (c serviceCatalog) close() { _ = c.disconnect() }

func (c serviceCatalog) tables(ctx context.Context) (names []change.Name, _ error) {
	namespaces, err := c.service.ListNamespaces(ctx, nil)
	if err != nil {
		return nil, err
	}
	for _, namespace := range namespaces {
		if len(namespace) != 1 {
			continue
		}
		for id, err := range c.service.ListTables(ctx, namespace) {
			if err != nil {
				return nil, err
			}
			names = append(names, change.Name{Schema: namespace[0], Table: catalog.TableNameFromIdent(id)})
		}
	}
	return names, nil
}

func (c serviceCatalog) load(ctx context.Context, name change.Name) (*Table, error) {
	t, err := c.service.LoadTable(ctx, identifier(name))
	if c.prepare != nil && c.isUnprepared(err) {
		return nil, catalog.ErrNoSuchTable
	}
	if err != nil {
		return nil, err
	}
	return &Table{Metadata: t.Metadata(), Name: name, File: t.MetadataLocation()}, nil
}

func (c serviceCatalog) create(
	ctx context.Context, name change.Name, schema *ice.Schema, properties ice.Properties,
) (*Table, error) {
	// A version 0 may be left from an attempt that the catalog did not record.
	if err := c.warehouse.checkNoVersion(ctx, name, 1); err != nil {
		return nil, err
	}
	if c.prepare != nil {
		if err := c.prepare(ctx); err != nil {
			return nil, err
		}
	}
	if err := c.createNamespace(ctx, table.Identifier{name.Schema}); err != nil {
		return nil, err
	}
	location := catalog.WithLocation(c.warehouse.URI(c.warehouse.FolderOf(name)))
	t, err := c.service.CreateTable(ctx, identifier(name), schema, location, catalog.WithProperties(properties))
	if errors.Is(err, catalog.ErrTableAlreadyExists) {
		return nil, ErrConflict
	}
	if err != nil {
		return nil, err
	}
	return &Table{Metadata: t.Metadata(), Name: name, File: t.MetadataLocation()}, nil
}

// createNamespace looks first, as a user may have rights in a namespace and none to make one.
func (c serviceCatalog) createNamespace(ctx context.Context, namespace table.Identifier) error {
	exists, err := c.service.CheckNamespaceExists(ctx, namespace)
	if exists || err != nil {
		return err
	}
	err = c.service.CreateNamespace(ctx, namespace, ice.Properties{})
	if errors.Is(err, catalog.ErrNamespaceAlreadyExists) {
		return nil
	}
	return err
}

func (c serviceCatalog) commit(ctx context.Context, base *Table, updates []table.Update) (*Table, error) {
	var snapshot *int64
	if current := base.CurrentSnapshot(); current != nil {
		snapshot = &current.SnapshotID
	}
	requirements := []table.Requirement{
		table.AssertTableUUID(base.TableUUID()),
		table.AssertRefSnapshotID(table.MainBranch, snapshot),
		table.AssertCurrentSchemaID(base.CurrentSchema().ID),
		table.AssertLastAssignedFieldID(base.LastColumnID()),
		table.AssertDefaultSpecID(base.DefaultPartitionSpec()),
		table.AssertDefaultSortOrderID(base.DefaultSortOrder()),
	}
	next, file, err := c.service.CommitTable(ctx, identifier(base.Name), requirements, updates)
	if err == nil {
		return &Table{Metadata: next, Name: base.Name, File: file}, nil
	}
	// The SQL and Glue catalogs give no type to the error of an unmet requirement.
	if now, failed := c.load(ctx, base.Name); failed == nil && now.File != base.File {
		return nil, fmt.Errorf("%w: %w", ErrConflict, err)
	}
	return nil, err
}
