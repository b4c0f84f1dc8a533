package api

import (
	"context"
	"strconv"
	"time"

	"github.com/danielgtaylor/huma/v2/sse"

	"github.com/millrace/millrace/internal/auth"
	"github.com/millrace/millrace/internal/repository"
)

// EventFilter picks events.
type EventFilter struct {
	Kind    string    `query:"kind" enum:"audit,state,alert,log"`
	Level   string    `query:"level" enum:"info,warning,error"`
	Job     string    `query:"job" doc:"With it, the events are that job's log"`
	Channel string    `query:"channel" maxLength:"64"`
	User    string    `query:"user" maxLength:"256" doc:"Who did it"`
	Text    string    `query:"text" maxLength:"200" doc:"A part of the message"`
	Since   time.Time `query:"since"`
}

func (f EventFilter) in(hub string) repository.Filter {
	return repository.Filter{
		Hub:     hub,
		Kind:    f.Kind,
		Level:   f.Level,
		Job:     f.Job,
		Channel: f.Channel,
		Actor:   f.User,
		Text:    f.Text,
		Since:   f.Since,
	}
}

// EventList and EventStream are the inputs of the two ways to read events.
type (
	EventList struct {
		EventFilter
		Paging
	}
	EventStream struct {
		EventFilter
		After int64 `header:"Last-Event-ID" minimum:"-1" default:"-1" doc:"Default: only new events"`
	}
)

func (s *service) addEvents() {
	add(s, "GET /events", auth.Admin, "List server events",
		func(ctx context.Context, _ *caller, in *EventList) (Page[repository.Event], error) {
			return s.events(ctx, "", *in)
		})
	add(s, "GET /hubs/{hub}/events", auth.Viewer, "List events", func(ctx context.Context, _ *caller, in *struct {
		InHub
		EventList
	}) (Page[repository.Event], error) {
		return s.events(ctx, in.Hub, in.EventList)
	})
	types := map[string]any{"message": repository.Event{}}
	sse.Register(s.api, operation("GET /events/stream", auth.Admin, "Follow server events"), types,
		func(ctx context.Context, in *EventStream, send sse.Sender) {
			s.follow(ctx, "", *in, send)
		})
	sse.Register(s.api, operation("GET /hubs/{hub}/events/stream", auth.Viewer, "Follow events"), types,
		func(ctx context.Context, in *struct {
			InHub
			EventStream
		}, send sse.Sender) {
			s.follow(ctx, in.Hub, in.EventStream, send)
		})
}

func (s *service) events(ctx context.Context, hub string, in EventList) (Page[repository.Event], error) {
	return pageBy(in.Paging, func(e repository.Event) int64 { return e.ID },
		func(before int64, limit int) ([]repository.Event, error) {
			f := in.in(hub)
			f.Before, f.Limit = before, limit
			return s.Repo.Events(ctx, f)
		})
}

// pingEvery keeps a proxy from taking a quiet stream for a dead one.
const pingEvery = 15 * time.Second

// follow ends at any failure, after which a client asks again with the last id that it has.
func (s *service) follow(ctx context.Context, hub string, in EventStream, send sse.Sender) {
	f := in.in(hub)
	f.After = in.After
	f.Limit = 500
	f.OldestFirst = true
	if in.After < 0 {
		last, err := s.Repo.Events(ctx, repository.Filter{Hub: hub, Limit: 1})
		if err != nil {
			return
		}
		if len(last) > 0 {
			f.After = last[0].ID
		}
	}
	for err := send.Comment("open"); err == nil && callerOf(ctx).stillAllowed(); {
		recorded := s.Repo.Recorded()
		var events []repository.Event
		events, err = s.Repo.Events(ctx, f)
		for i := 0; i < len(events) && err == nil; i++ {
			err = send(sse.Message{IDString: strconv.FormatInt(events[i].ID, 10), Data: events[i]})
			f.After = events[i].ID
		}
		if len(events) == f.Limit || err != nil {
			continue
		}
		select {
		case <-recorded:
		case <-time.After(pingEvery):
			err = send.Comment("alive")
		case <-ctx.Done():
			return
		case <-s.life.Done():
			return
		}
	}
}
