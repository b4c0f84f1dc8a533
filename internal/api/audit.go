package api

import (
	"cmp"
	"fmt"
	"net/http"
	"regexp"
	"strings"

	"github.com/danielgtaylor/huma/v2"

	"github.com/millrace/millrace/internal/hub"
	"github.com/millrace/millrace/internal/repository"
)

// deed is what a request does, in the words of the audit trail.
type deed struct {
	// verb is for an attempt, and past for a success.
	verb, past string
	object     string
}

// deeds has that of each route that may change something, by its method and its path within a hub or the server. A
// name in braces stands for that part of the path.
var deeds = map[string]deed{
	"POST /apply":                  {"apply", "applied", "definitions"},
	"POST /plan":                   {"plan", "planned", "definitions"},
	"POST /vet":                    {"check", "checked", "definitions"},
	"POST /locations/{name}/probe": {"probe", "probed", "the location {name}"},
	"PUT /locations/{name}":        {"define", "defined", "the location {name}"},
	"PUT /groups/{name}":           {"define", "defined", "the group {name}"},
	"PUT /channels/{name}":         {"define", "defined", "the channel {name}"},
	"PUT /views/{name}":            {"define", "defined", "the view {name}"},
	"PUT /alerts/{name}":           {"define", "defined", "the alert {name}"},
	"DELETE /locations/{name}":     {"remove", "removed", "the location {name}"},
	"DELETE /groups/{name}":        {"remove", "removed", "the group {name}"},
	"DELETE /channels/{name}":      {"remove", "removed", "the channel {name}"},
	"DELETE /views/{name}":         {"remove", "removed", "the view {name}"},
	"DELETE /alerts/{name}":        {"remove", "removed", "the alert {name}"},

	"POST /jobs/{job}/run":          {"run", "ran", "{job}"},
	"POST /jobs/{job}/cancel":       {"cancel", "cancelled", "{job}"},
	"POST /jobs/{job}/suspend":      {"suspend", "suspended", "{job}"},
	"POST /jobs/{job}/resume":       {"resume", "resumed", "{job}"},
	"POST /jobs/{job}/disable":      {"disable", "disabled", "{job}"},
	"POST /jobs/{job}/enable":       {"enable", "enabled", "{job}"},
	"POST /jobs/{job}/park":         {"park", "parked", "the refused changes of {job}"},
	"POST /jobs/{job}/parked/retry": {"retry", "retried", "the parked changes of {job}"},

	"POST /channels/{name}/check":                  {"check", "checked", "the channel {name}"},
	"POST /channels/{name}/tables/{table}/pause":   {"pause", "paused", "{table} in {name}"},
	"POST /channels/{name}/tables/{table}/resume":  {"resume", "resumed", "{table} in {name}"},
	"POST /channels/{name}/conflicts/{id}/restore": {"restore", "restored", "the conflict {id} of {name}"},
	"POST /channels/{name}/conflicts/{id}/dismiss": {"dismiss", "dismissed", "the conflict {id} of {name}"},

	"POST /alerts/{name}/test":  {"test", "tested", "the alert {name}"},
	"POST /caches/{name}/load":  {"load", "loaded", "the cache of {name}"},
	"POST /caches/{name}/clear": {"clear", "cleared", "the cache of {name}"},
	"DELETE /queries/{id}":      {"end", "ended", "the query {id}"},

	"PUT /agents/{address}":        {"invite", "invited", "the agent {address}"},
	"DELETE /agents/{address}":     {"revoke", "revoked", "the agent {address}"},
	"POST /agents/{address}/renew": {"renew", "renewed", "the agent {address}"},
	"POST /agents/{address}/pass":  {"get", "got", "a pass for the agent {address}"},

	"PUT /roles/{name}":     {"give", "gave", "{name} a role"},
	"DELETE /roles/{name}":  {"take", "took", "the role of {name} away"},
	"PUT /users/{name}":     {"set", "set", "the user {name}"},
	"DELETE /users/{name}":  {"remove", "removed", "the user {name}"},
	"PUT /me":               {"change", "changed", "their password"},
	"POST /session":         {"sign", "signed", "in"},
	"DELETE /session":       {"sign", "signed", "out"},
	"POST /tokens":          {"make", "made", "a token"},
	"DELETE /tokens/{name}": {"revoke", "revoked", "the token {name}"},

	"PUT /hubs/{name}":          {"add", "added", "the hub {name}"},
	"DELETE /hubs/{name}":       {"remove", "removed", "the hub {name}"},
	"POST /nodes/{name}/drain":  {"drain", "drained", "the node {name}"},
	"POST /nodes/{name}/resume": {"resume", "resumed", "the node {name}"},
	"DELETE /nodes/{name}":      {"remove", "removed", "the node {name}"},
	"POST /export":              {"export", "exported", "the server"},
	"POST /import":              {"import", "imported", "a server"},
	"POST /promote":             {"promote", "promoted", "the server"},
}

// routeOf returns an operation's key in deeds.
func routeOf(op *huma.Operation) string {
	return op.Method + " " + strings.TrimPrefix(strings.TrimPrefix(op.Path, Prefix), "/hubs/{hub}")
}

// isAudited reports whether an operation may change something.
func isAudited(op *huma.Operation) bool {
	return op.Method != http.MethodGet && op.Extensions[readsKey] == nil && op.Extensions[publicKey] == nil
}

var pathPart = regexp.MustCompile(`\{\w+\}`)

// deedOf goes by a request's path alone. Its handler may know better.
func deedOf(ctx huma.Context) deed {
	d := deeds[routeOf(ctx.Operation())]
	d.object = pathPart.ReplaceAllStringFunc(d.object, func(part string) string {
		return fmt.Sprintf("%.150s", ctx.Param(strings.Trim(part, "{}")))
	})
	return d
}

// runDeed says what a run of a refresh, a comparison or a cutover does to which tables.
func runDeed(j hub.Job, args hub.Args) deed {
	tables := cmp.Or(strings.Join(args.Tables, ", "), "all tables")
	if len(args.Exclude) > 0 {
		tables += " but " + strings.Join(args.Exclude, ", ")
	}
	object := fmt.Sprintf("%.500s in %s", tables, j.Location)
	if j.From != "" {
		object += " from " + j.From
	}
	switch {
	case j.Kind == hub.Refresh && args.Retype:
		return deed{"retype", "retyped", object}
	case j.Kind == hub.Refresh:
		return deed{"refresh", "refreshed", object}
	case j.Kind == hub.Compare && args.Repair:
		return deed{"repair", "repaired", object}
	case j.Kind == hub.Compare:
		return deed{"compare", "compared", object}
	case j.Kind == hub.Cutover && args.Rehearse:
		return deed{"rehearse", "rehearsed", "a cutover of " + object}
	case j.Kind == hub.Cutover:
		return deed{"begin", "began", "a cutover of " + object}
	}
	return deed{"run", "ran", j.Name}
}

// details names what is set of a user, without the password.
func (a Account) details() string {
	var parts []string
	if a.Password != "" {
		parts = append(parts, "a new password")
	}
	if a.Admin != nil {
		parts = append(parts, map[bool]string{true: "admin rights", false: "no admin rights"}[*a.Admin])
	}
	if parts == nil {
		return ""
	}
	return " with " + strings.Join(parts, " and ")
}

func (s *service) audit(ctx huma.Context, v *caller) {
	e := repository.Event{
		Kind:    repository.Audit,
		Actor:   v.Name,
		Job:     fmt.Sprintf("%.150s", ctx.Param("job")),
		Message: fmt.Sprintf("%s %s %s (from %s)", v.Name, v.deed.past, v.deed.object, v.from),
	}
	if status := ctx.Status(); status >= http.StatusBadRequest {
		const format = "%s tried to %s %s (from %s): %d %s"
		e.Message = fmt.Sprintf(format, v.Name, v.deed.verb, v.deed.object, v.from, status, http.StatusText(status))
	}
	if strings.Contains(ctx.Operation().Path, "/channels/{name}") {
		e.Channel = fmt.Sprintf("%.64s", ctx.Param("name"))
	}
	if _, err := s.Hub(ctx.Param("hub")); err == nil {
		e.Hub = ctx.Param("hub")
	}
	s.Record(e)
}
