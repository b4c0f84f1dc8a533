package api

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"mime"
	"net/http"
	"net/url"
	"strconv"
	"strings"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/kit/fileformat"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/queryapi"
)

const (
	defaultPageRows, maxPageRows = 100, 10_000
	// maxPageBytes bounds a page, which is held back until it is known whether another follows.
	maxPageBytes = 32 << 20
	// nextHeader has the cursor of the next page, for formats that have no place for it.
	nextHeader = "Millrace-Next"
)

// rowFormat is a way to write a view's rows.
type rowFormat struct {
	mediaType string
	open      func(out io.Writer, t *change.Table) (rowWriter, error)
}

// rowWriter writes rows, and then ends them with the cursor of the next page, which may be empty.
type rowWriter struct {
	write func(*change.Batch) error
	end   func(next string) error
}

var rowFormats = map[string]rowFormat{
	"json": {"application/json", openJSON},
	"csv":  {"text/csv; charset=utf-8", openCSV},
	"xlsx": {"application/vnd.openxmlformats-officedocument.spreadsheetml.sheet", openWorkbook},
}

func openJSON(out io.Writer, t *change.Table) (rowWriter, error) {
	w := queryapi.NewItemWriter(out, t.Columns)
	return rowWriter{w.Rows, w.End}, nil
}

func openCSV(out io.Writer, t *change.Table) (rowWriter, error) {
	write, err := fileformat.CSVWriter(out, t, fileformat.ExportEscaping(false))
	return rowWriter{write, func(string) error { return nil }}, err
}

func openWorkbook(out io.Writer, t *change.Table) (rowWriter, error) {
	w, err := fileformat.NewWorkbookWriter(out, t, t.Name.Table)
	if err != nil {
		return rowWriter{}, err
	}
	return rowWriter{w.Write, func(string) error { return w.Close() }}, nil
}

func (s *service) addRows() {
	op := operation("GET /hubs/{hub}/views/{name}/rows", auth.Viewer, "Get the rows of a view")
	op.SkipValidateParams = true // as the view's columns are parameters too
	describeRows(&op, &huma.Schema{Type: huma.TypeObject, AdditionalProperties: true})
	op.Parameters = append(op.Parameters, &huma.Param{
		Name: "filters", In: "query", Style: "form", Explode: new(true), Description: filtersHelp,
		Schema: &huma.Schema{Type: huma.TypeObject, AdditionalProperties: &huma.Schema{Type: huma.TypeString}},
	})
	huma.Register(s.api, op, func(ctx context.Context, in *OneOfHub) (*huma.StreamResponse, error) {
		v := callerOf(ctx)
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			if err := s.sendRows(ctx, v, in.Name); err != nil {
				s.refuse(ctx, err)
			}
		}}, nil
	})
	add(s, "GET /hubs/{hub}/openapi.json", auth.Viewer, "Describe the views as resources", describeViews)
}

// readSelection reads the parameters of a request for a view's rows, and the name of its format.
func readSelection(view, rawQuery string) (rows query.Selection, format string, _ error) {
	asked, err := url.ParseQuery(rawQuery)
	if err != nil {
		return rows, "", queryapi.Invalidf("the URL's parameters cannot be read").Fixf("percent-encode their values")
	}
	take := func(name string) string {
		defer asked.Del(name)
		return asked.Get(name)
	}
	rows = query.Selection{View: view, Filters: asked}
	format = cmp.Or(take("format"), "json")
	if rowFormats[format].open == nil {
		return rows, "", queryapi.Invalidf("format is json, csv or xlsx")
	}
	if format == "json" {
		rows.Limit = defaultPageRows
	}
	if limit := take("limit"); limit != "" {
		rows.Limit, err = strconv.ParseInt(limit, 10, 64)
		if err != nil || rows.Limit < 1 || rows.Limit > maxPageRows {
			return rows, "", queryapi.Invalidf("limit is a number from 1 to %d", maxPageRows).
				Fixf("for all rows at once, ask for format=csv without a limit")
		}
	}
	rows.Offset, err = strconv.ParseInt(cmp.Or(take("cursor"), "0"), 10, 62)
	if err != nil || rows.Offset < 0 {
		return rows, "", queryapi.Invalidf("that is no cursor").Fixf("pass the next of the page before")
	}
	rows.Order = strings.FieldsFunc(take("order"), func(r rune) bool { return r == ',' })
	return rows, format, nil
}

// sendRows returns an error if it has sent nothing.
func (s *service) sendRows(ctx huma.Context, v *caller, view string) error {
	r, w := humago.Unwrap(ctx)
	rows, format, err := readSelection(view, r.URL.RawQuery)
	if err != nil {
		return err
	}
	body := &heldBody{to: w, paged: rows.Limit > 0, header: http.Header{"Content-Type": {rowFormats[format].mediaType}}}
	if format != "json" {
		body.header.Set("Content-Disposition",
			mime.FormatMediaType("attachment", map[string]string{"filename": view + "." + format}))
	}
	var out rowWriter
	begin := func(d query.Description) (_ func(*change.Batch) error, err error) {
		limitWriteTime(w, v.hub.Queries)
		out, err = rowFormats[format].open(body, &change.Table{Name: change.Name{Table: view}, Columns: d.Columns})
		return out.write, err
	}
	summary, err := v.hub.Queries.AskRows(announcingCaches(ctx.Context(), w), requestOf(r, v), rows, begin)
	next := ""
	if summary.Cut {
		next = fmt.Sprint(rows.Offset + rows.Limit)
		body.header.Set(nextHeader, next)
	}
	if err == nil {
		err = out.end(next)
	}
	if err == nil {
		err = body.flush()
	}
	if err != nil && body.begun {
		panic(http.ErrAbortHandler) // which breaks the connection, so that no client takes the rows for whole
	}
	return err
}

// heldBody holds back a whole page, or the start of a longer answer, so that an early failure still gets its status.
type heldBody struct {
	to           http.ResponseWriter
	header       http.Header
	paged, begun bool
	held         bytes.Buffer
}

func (b *heldBody) Write(p []byte) (int, error) {
	const heldBytes = 256 << 10
	if b.paged && b.held.Len()+len(p) > maxPageBytes {
		return 0, queryapi.Invalidf("a page may have %d MB", maxPageBytes>>20).Fixf("lower the limit")
	}
	b.held.Write(p)
	if b.paged || b.held.Len() < heldBytes {
		return len(p), nil
	}
	return len(p), b.flush()
}

func (b *heldBody) flush() error {
	if !b.begun {
		maps.Copy(b.to.Header(), b.header)
	}
	b.begun = true
	_, err := b.held.WriteTo(b.to)
	return err
}
