package api

import (
	"context"
	"encoding/json"
	"net/http"
	"reflect"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/change"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/query"
	"github.com/millrace/millrace/internal/query/catalog"
	"github.com/millrace/millrace/internal/query/pgcatalog"
	"github.com/millrace/millrace/internal/queryapi"
)

// Answer is the body that a queryapi.AnswerWriter streams.
type Answer struct {
	Columns []queryapi.Heading `json:"columns"`
	Rows    [][]any            `json:"rows" doc:"Numbers have all their digits: do not read them as floats"`
	queryapi.Summary
}

func (s *service) addQueries() {
	op := operation("POST /hubs/{hub}/query", auth.Viewer, "Run a query")
	op.MaxBodyBytes, op.Extensions[readsKey] = 6*query.MaxSQLBytes, true
	op.Responses = map[string]*huma.Response{"200": {Description: "OK", Content: map[string]*huma.MediaType{
		"application/json": {Schema: s.api.OpenAPI().Components.Schemas.Schema(reflect.TypeFor[Answer](), true, "")},
	}}}
	huma.Register(s.api, op, func(ctx context.Context, in *struct {
		InHub
		Body queryapi.Question
	}) (*huma.StreamResponse, error) {
		v := callerOf(ctx)
		return &huma.StreamResponse{Body: func(ctx huma.Context) {
			r, _ := humago.Unwrap(ctx)
			request := requestOf(r, v)
			request.Question = in.Body
			s.answer(ctx, v.hub.Queries, request)
		}}, nil
	})
	add(s, "GET /hubs/{hub}/lineage", auth.Viewer, "Get the lineage of views and copied tables",
		func(ctx context.Context, v *caller, _ *InHub) (hub.Lineage, error) {
			return v.hub.Lineage(ctx, v.hub.Asker(v.Identity))
		})
	add(s, "GET /hubs/{hub}/catalog", auth.Viewer, "List what can be queried",
		func(ctx context.Context, v *caller, in *struct {
			InHub
			catalog.Survey
		}) (catalog.Catalog, error) {
			return v.hub.Queries.Catalog(ctx, v.hub.Asker(v.Identity), in.Survey)
		})
	add(s, "GET /hubs/{hub}/caches", auth.Viewer, "List caches", func(ctx context.Context, v *caller, in *struct {
		InHub
		Paging
	}) (Page[query.CacheState], error) {
		all, err := v.hub.Queries.Caches(ctx, v.hub.Asker(v.Identity))
		return pageOf(all, in.Paging), err
	})
	add(s, "POST /hubs/{hub}/caches/{name}/load", auth.Operator, "Load a cache",
		func(ctx context.Context, v *caller, in *OneOfHub) (query.CacheState, error) {
			return v.hub.Queries.Load(ctx, v.hub.Asker(v.Identity), in.Name)
		})
	add(s, "POST /hubs/{hub}/caches/{name}/clear", auth.Operator, "Clear a cache",
		func(ctx context.Context, v *caller, in *OneOfHub) (query.CacheState, error) {
			return v.hub.Queries.Clear(ctx, v.hub.Asker(v.Identity), in.Name)
		})
}

// requestOf returns a request that lacks only its question.
func requestOf(r *http.Request, v *caller) query.Request {
	settings := map[string]string{pgcatalog.ApplicationName: strings.ToValidUTF8(r.UserAgent(), "?")}
	return query.Request{Asker: v.hub.Asker(v.Identity), Client: v.from, Session: pgcatalog.Session{Changed: settings}}
}

// announcingCaches has the ages of a query's caches sent before its rows, as a reader may stop before the end.
func announcingCaches(ctx context.Context, w http.ResponseWriter) context.Context {
	return queryapi.WithTrail(ctx, queryapi.Trail{Aged: func(a queryapi.Age) {
		text, _ := json.Marshal(a) // it has plain fields
		w.Header().Add("Millrace-Cache", string(text))
	}})
}

// limitWriteTime keeps a client that does not read from keeping its place.
func limitWriteTime(w http.ResponseWriter, queries *query.Service) {
	if queries.Timeout > 0 {
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(queries.Timeout + time.Second))
	}
}

// answer has a status for a failure before the first rows.
func (s *service) answer(ctx huma.Context, queries *query.Service, r query.Request) {
	_, w := humago.Unwrap(ctx)
	begun := false
	var out *queryapi.AnswerWriter
	ctx.SetHeader("Content-Type", "application/json")
	announced := announcingCaches(ctx.Context(), w)
	summary, err := queries.Ask(announced, r, func(f query.Description) (func(*change.Batch) error, error) {
		out = queryapi.NewAnswerWriter(w, f.Columns)
		limitWriteTime(w, queries)
		return func(b *change.Batch) error {
			begun = true
			return out.Rows(b)
		}, nil
	})
	if err != nil && !begun {
		failure := statusOf(err)
		_ = huma.WriteErr(s.api, ctx, failure.GetStatus(), failure.Error())
		return
	}
	if err != nil {
		summary.Error = err.Error()
	}
	_ = out.End(summary) // or the client has gone
}
