// Package api serves a hub server's REST API, from which docs/openapi.json is generated.
//
// Each file registers the routes of one subject, with the role that each needs. Every request first passes guard, which
// signs the caller in, checks that role, forwards the request to the node that runs its channel, and writes the audit
// trail. The command line and the web UI are both clients of this API, so it is the one place where access is decided.
package api

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"path"
	"reflect"
	"slices"
	"strings"
	"time"

	"github.com/danielgtaylor/huma/v2"
	"github.com/danielgtaylor/huma/v2/adapters/humago"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/problem"
	"github.com/millrace/millrace/internal/scheduler"
)

// Prefix starts every route but the probes and the metrics.
const Prefix = "/api/v1"

// The limits of a body: one with definitions, and any other.
const maxDefinitionsSize, maxBodySize = 4 << 20, 64 << 10

// The ways to sign in, of which a request needs one.
var (
	securitySchemes = map[string]*huma.SecurityScheme{
		"token":    {Type: "http", Scheme: "bearer"},
		"password": {Type: "http", Scheme: "basic"},
	}
	security = []map[string][]string{{"token": {}}, {"password": {}}}
)

type service struct {
	*hub.Server
	api huma.API
	// life ends the streams.
	life context.Context
}

// Handler serves all routes. Its streams end with ctx.
func Handler(ctx context.Context, server *hub.Server) http.Handler {
	mux := http.NewServeMux()
	settings := huma.DefaultConfig("Millrace", "1")
	// The pages of documentation would load scripts from another host.
	settings.OpenAPIPath = Prefix + "/openapi"
	settings.DocsPath = ""
	settings.SchemasPath = ""
	settings.CreateHooks = nil
	settings.RejectUnknownQueryParameters = true
	settings.Transformers = []huma.Transformer{withoutValues}
	settings.Components.Schemas = huma.NewMapRegistry("#/components/schemas/", schemaName)
	settings.Components.SecuritySchemes = securitySchemes
	settings.Security = security
	s := &service{Server: server, api: humago.New(mux, settings), life: ctx}
	s.api.UseMiddleware(s.guard)
	s.addAccess()
	s.addOIDC()
	s.addDefinitions()
	s.addJobs()
	s.addAgents()
	s.addCluster()
	s.addRecovery()
	server.Answer(forwardedHandler(mux))
	s.addQueries()
	s.addHistory()
	s.addRows()
	s.addEvents()
	s.addMetrics()
	mux.HandleFunc("GET /healthz", func(w http.ResponseWriter, _ *http.Request) { _, _ = fmt.Fprintln(w, "alive") })
	mux.HandleFunc("GET /readyz", func(w http.ResponseWriter, r *http.Request) {
		if ctx.Err() != nil {
			writeError(w, http.StatusServiceUnavailable, "the hub is stopping")
		} else if err := server.Ready(r.Context()); err != nil {
			writeError(w, http.StatusServiceUnavailable, err.Error())
		} else {
			_, _ = fmt.Fprintln(w, "ready")
		}
	})
	mux.HandleFunc("/", func(w http.ResponseWriter, _ *http.Request) {
		writeError(w, http.StatusNotFound, "there is no such route for that method. Fix: see "+Prefix+"/openapi.json")
	})
	// A browser sends a password that it has kept, also from another site's form.
	return http.NewCrossOriginProtection().Handler(mux)
}

func writeError(w http.ResponseWriter, status int, detail string) {
	w.Header().Set("Content-Type", "application/problem+json")
	w.WriteHeader(status)
	_ = huma.DefaultJSONFormat.Marshal(w, huma.ErrorModel{
		Status: status,
		Title:  http.StatusText(status),
		Detail: detail,
	})
}

// withoutValues keeps an error from quoting the request, which may have a password.
func withoutValues(_ huma.Context, _ string, body any) (any, error) {
	if failure, is := body.(*huma.ErrorModel); is {
		for _, detail := range failure.Errors {
			detail.Value = nil
		}
	}
	return body, nil
}

// schemaName puts the package first, as several have a Result or a Status.
func schemaName(t reflect.Type, hint string) string {
	for t.Kind() == reflect.Pointer {
		t = t.Elem()
	}
	name := huma.DefaultSchemaNamer(t, hint)
	from := path.Base(t.PkgPath())
	if strings.Contains(t.PkgPath(), "/internal/query/") {
		from = "query"
	}
	if slices.Contains([]string{"compare", "pump", "cutover", "scheduler", "query", "history"}, from) {
		return strings.ToUpper(from[:1]) + from[1:] + name
	}
	return name
}

func statusOf(err error) huma.StatusError {
	status := map[problem.Code]int{
		problem.Config: http.StatusUnprocessableEntity, problem.NotFound: http.StatusNotFound,
		problem.Transient: http.StatusServiceUnavailable, problem.Denied: http.StatusForbidden,
	}[problem.From(err).Code]
	if known, is := errors.AsType[huma.StatusError](err); is {
		return known
	}
	if errors.Is(err, auth.ErrDenied) {
		status = http.StatusUnauthorized
	} else if errors.Is(err, auth.ErrLimited) {
		status = http.StatusTooManyRequests
	} else if _, isProblem := errors.AsType[*problem.Problem](err); isProblem && status == 0 ||
		errors.Is(err, hub.ErrConflict) || errors.Is(err, scheduler.ErrState) {
		status = http.StatusConflict
	}
	return huma.NewError(cmp.Or(status, http.StatusInternalServerError), err.Error())
}

// InHub is part of the input of each route of a hub.
type InHub struct {
	Hub string `path:"hub"`
}

type output[T any] struct{ Body T }

// operation takes a route such as "GET /hubs". The role None is anybody's who has signed in.
func operation(route string, needs auth.Role, summary string) huma.Operation {
	method, at, _ := strings.Cut(route, " ")
	op := huma.Operation{
		OperationID: strings.ToLower(strings.ReplaceAll(summary, " ", "-")),
		Method:      method,
		Path:        Prefix + at,
		Summary:     summary,
		Extensions:  map[string]any{roleKey: needs}, MaxBodyBytes: maxBodySize,
	}
	if needs == auth.Editor {
		op.MaxBodyBytes, op.BodyReadTimeout = maxDefinitionsSize, time.Minute
	} else if at == "/import" {
		op.MaxBodyBytes, op.BodyReadTimeout = maxImportSize, time.Minute
	}
	return op
}

// add registers a route that answers with a body.
func add[I, O any](
	s *service, route string, needs auth.Role, summary string, handle func(context.Context, *caller, *I) (O, error),
) {
	register(s, operation(route, needs, summary), handle)
}

func register[I, O any](s *service, op huma.Operation, handle func(context.Context, *caller, *I) (O, error)) {
	huma.Register(s.api, op, func(ctx context.Context, in *I) (*output[O], error) {
		out, err := handle(ctx, callerOf(ctx), in)
		if err != nil {
			return nil, statusOf(err)
		}
		return &output[O]{out}, nil
	})
}

// do registers a route that answers without a body.
func do[I any](
	s *service, route string, needs auth.Role, summary string, handle func(context.Context, *caller, *I) error,
) {
	huma.Register(s.api, operation(route, needs, summary), func(ctx context.Context, in *I) (*struct{}, error) {
		if err := handle(ctx, callerOf(ctx), in); err != nil {
			return nil, statusOf(err)
		}
		return nil, nil
	})
}
