package source

import (
	"context"
	"errors"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/RoaringBitmap/roaring/v2/roaring64"
	ice "github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"

	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/connector/iceberg/types"
	"github.com/millrace/millrace/internal/connector/iceberg/warehouse"
	"github.com/millrace/millrace/internal/lists"
	"github.com/millrace/millrace/internal/problem"
)

// snapshot has each table as it was when it was loaded. Iceberg holds no moment across tables.
type snapshot map[change.Name]*version

// version is one table of a snapshot.
type version struct {
	warehouse *warehouse.Warehouse
	table     *warehouse.Table
	def       *change.Table

	mu sync.Mutex
	// all is the plan for the whole table, and current the result of currentAppended, once they are needed.
	all     plan
	current *roaring64.Bitmap
}

// plan has the tasks that read each data file, by its URI.
type plan map[string][]table.FileScanTask

func (snapshot) Offset() uint64 { return 0 }
func (snapshot) Close()         {}

func (s snapshot) Table(name change.Name) *change.Table {
	if v := s[name]; v != nil {
		return v.def
	}
	return nil
}

func (s snapshot) Split(ctx context.Context, def *change.Table) (ranges []string, rows int64, _ error) {
	v := s[def.Name]
	all, err := v.planAll(ctx)
	for _, uri := range slices.Sorted(maps.Keys(all)) {
		task := all[uri][0]
		deletes := slices.Concat(task.DeleteFiles, task.EqualityDeleteFiles, task.DeletionVectorFiles)
		stamp := slices.Sorted(slices.Values(lists.Map(deletes, ice.DataFile.FilePath)))
		ranges = append(ranges, uri+"\x00"+change.Digest(append(stamp, strconv.Itoa(v.table.CurrentSchema().ID))...))
		rows += task.File.Count()
	}
	return ranges, rows, err
}

func (s snapshot) Scan(ctx context.Context, def *change.Table, part string, emit func(*change.Batch) error) error {
	v := s[def.Name]
	if p := checkTypes(def); p != nil {
		return p
	}
	files, err := v.planFor(ctx, def)
	if err != nil {
		return err
	}
	uris := slices.Sorted(maps.Keys(files))
	if uri, _, isFile := strings.Cut(part, "\x00"); isFile {
		uris = []string{uri}
	}
	r := &reader{rows: change.NewBatcher(def, emit)}
	if r.filter, err = v.filterFor(ctx, def); err != nil {
		return err
	}
	for _, uri := range uris {
		if err := v.read(ctx, files[uri], r); err != nil {
			return err
		}
	}
	return r.rows.Flush()
}

func (v *version) planAll(ctx context.Context) (_ plan, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.all == nil {
		v.all, err = v.plan(ctx, ice.AlwaysTrue{})
	}
	return v.all, err
}

// planFor leaves out the files whose partition or statistics show that no row meets a definition's bounds.
func (v *version) planFor(ctx context.Context, def *change.Table) (plan, error) {
	if len(def.Bounds) == 0 {
		return v.planAll(ctx)
	}
	var filter ice.BooleanExpression = ice.AlwaysTrue{}
	for _, bound := range def.Bounds {
		filter = ice.NewAnd(filter, predicate(v.def, bound))
	}
	return v.plan(ctx, filter)
}

func (v *version) plan(ctx context.Context, filter ice.BooleanExpression) (plan, error) {
	tasks, err := v.warehouse.Scannable(ctx, v.table).Scan(table.WithRowFilter(filter)).PlanFiles(ctx)
	if err != nil {
		return nil, v.classify(ctx, err)
	}
	files := plan{}
	for _, task := range tasks {
		task.Residual = nil // whoever gives bounds tests the rows
		files[task.File.FilePath()] = append(files[task.File.FilePath()], task)
	}
	return files, nil
}

var operations = map[change.Operator]ice.Operation{
	change.Below:   ice.OpLT,
	change.AtMost:  ice.OpLTEQ,
	change.Above:   ice.OpGT,
	change.AtLeast: ice.OpGTEQ,
}

// predicate is always true where Iceberg's statistics may order the values in another way than SQL does: they leave out
// NaN, and Java takes the bytes of a UUID for signed.
func predicate(def *change.Table, bound change.Bound) ice.BooleanExpression {
	t := def.Columns[def.Column(bound.Column)].Type
	isPath := strings.Contains(bound.Column, ".") // which the library may take for a part of another column
	if t.Kind == change.Float || t.Kind == change.UUID || isPath {
		return ice.AlwaysTrue{}
	}
	var literals []ice.Literal
	for _, text := range bound.Values {
		literal, exact := types.Literal(t, []byte(text))
		if !exact || mayWrap(t, text) {
			return ice.AlwaysTrue{}
		}
		literals = append(literals, literal)
	}
	if bound.Operator == change.OneOf {
		return ice.SetPredicate(ice.OpIn, ice.Reference(bound.Column), literals)
	}
	return ice.LiteralPredicate(operations[bound.Operator], ice.Reference(bound.Column), literals[0])
}

// mayWrap reports whether a value is so low that a partition's truncate may turn it into a high one.
func mayWrap(t change.Type, text string) bool {
	n, _ := strconv.ParseInt(text, 10, 64)
	return t.Kind == change.Int && n < math.MinInt32/2
}

// read emits the rows of one data file.
func (v *version) read(ctx context.Context, tasks []table.FileScanTask, r *reader) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	scan := v.warehouse.Scannable(ctx, v.table).Scan(
		table.WithSelectedFields(r.selection()...), table.WithMaxConcurrency(1), table.WithArrowBatchSize(batchRows))
	_, records, err := scan.ReadTasks(ctx, tasks)
	if err != nil {
		return v.classify(ctx, err)
	}
	for record, err := range records {
		if err != nil {
			return v.classify(ctx, err)
		}
		err = r.add(record)
		record.Release()
		if err != nil {
			return err
		}
	}
	return ctx.Err()
}

// batchRows is how many rows the library holds at once.
const batchRows = 2048

func (v *version) classify(ctx context.Context, err error) error {
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if p, classed := errors.AsType[*problem.Problem](err); classed {
		return p
	}
	name := v.def.Name
	p := problem.Newf(problem.Failed, "the Iceberg table %s cannot be read: %.300v", name, err).In(name).
		Fixf("have its engine write it as Parquet files, or leave it out with --exclude")
	p.Quotes = true
	return p
}
