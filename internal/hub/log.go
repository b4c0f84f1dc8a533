package hub

import (
	"cmp"
	"context"
	"log/slog"
	"strings"
	"time"

	"github.com/millrace/millrace/internal/repository"
)

// patience is how long the repository may take over something that has to be kept, also while the server stops.
const patience = 5 * time.Second

func keep(write func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	defer cancel()
	return write(ctx)
}

var levels = map[string]slog.Level{"info": slog.LevelInfo, "warning": slog.LevelWarn, "error": slog.LevelError}

// Record stores an event, and shows it on the console.
func (s *Server) Record(e repository.Event) {
	e.Level = cmp.Or(e.Level, "info")
	line := e.Message
	if who := cmp.Or(e.Job, e.Actor); who != "" {
		line = strings.TrimPrefix(strings.TrimPrefix(e.Hub+"/"+who, Default+"/"), "/") + ": " + line
	}
	s.Console.Log(context.Background(), levels[e.Level], line)
	if err := keep(func(ctx context.Context) error { return s.Repo.Record(ctx, e) }); err != nil {
		s.Console.Error("the repository did not take that event: " + err.Error())
	}
}

// journal is the slog.Handler of a job, or of the server.
type journal struct {
	server   *Server
	hub, job string
}

func (s *Server) logger(hub, job string) *slog.Logger { return slog.New(journal{s, hub, job}) }

func (journal) Enabled(_ context.Context, level slog.Level) bool { return level >= slog.LevelInfo }
func (j journal) WithAttrs([]slog.Attr) slog.Handler             { return j }
func (j journal) WithGroup(string) slog.Handler                  { return j }

func (j journal) Handle(_ context.Context, r slog.Record) error {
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
