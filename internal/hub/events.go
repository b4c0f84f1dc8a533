package hub

import (
	"cmp"
	"context"
	"log/slog"
	"strings"

	"github.com/millrace/millrace/internal/hub/channels"
	"github.com/millrace/millrace/internal/repository"
)

var levels = map[string]slog.Level{"info": slog.LevelInfo, "warning": slog.LevelWarn, "error": slog.LevelError}

// Record stores an event, and shows it on the console.
func (s *Server) Record(e repository.Event) {
	e.Level = cmp.Or(e.Level, "info")
	line := e.Message
	who := e.Job
	if who == "" && !e.NamesActor() {
		who = e.Actor
	}
	if who != "" || e.NamesActor() && e.Hub != "" && e.Hub != Default {
		line = strings.Trim(strings.TrimPrefix(e.Hub+"/"+who, Default+"/"), "/") + ": " + line
	}
	s.Console.Log(context.Background(), levels[e.Level], line,
		slog.Group("event", "hub", e.Hub, "kind", e.Kind, "job", e.Job, "user", e.Actor))
	if err := channels.Persist(func(ctx context.Context) error { return s.Repo.Record(ctx, e) }); err != nil {
		s.Console.Error("the repository did not take that event: " + err.Error())
	}
}

// eventHandler is the slog.Handler of a job, a hub or the server. It records each message as an event.
type eventHandler struct {
	server   *Server
	hub, job string
}

func (s *Server) logger(hub, job string) *slog.Logger { return slog.New(eventHandler{s, hub, job}) }

func (eventHandler) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (j eventHandler) WithAttrs([]slog.Attr) slog.Handler             { return j }
func (j eventHandler) WithGroup(string) slog.Handler                  { return j }

func (j eventHandler) Handle(_ context.Context, r slog.Record) error {
	e := repository.Event{Hub: j.hub, Job: j.job, Kind: repository.Log, Message: r.Message}
	for name, level := range levels {
		if level == r.Level {
			e.Level = name
		}
	}
	for a := range r.Attrs {
		e.Message += " " + a.String()
	}
	j.server.Record(e)
	return nil
}
