package channels

import (
	"context"

	"github.com/millrace/millrace/internal/after"
	"github.com/millrace/millrace/internal/config"
)

// loadTrigger has an integrate job call the hook of the channel's after, if there is one.
func (j *job) loadTrigger(ctx context.Context) error {
	l := j.pipeline
	if l.settings.After == (config.After{}) || l.sites != nil && j.location == l.from {
		return nil
	}
	owed, err := l.env.Store.owed.Get(ctx, j.name)
	j.trigger = after.Watch(&j.pump, after.Options{
		Hook:    after.Hook(l.settings.After),
		Channel: l.Name,
		Target:  j.location,
		Owed:    owed,
		Remember: func(owed bool) {
			store := func(ctx context.Context) error { return l.env.Store.owed.Put(ctx, j.name, owed) }
			if err := Persist(store); err != nil {
				j.pump.Log.Warn("cannot note whether after is due: " + err.Error())
			}
		},
	})
	return err
}

func (j *job) followTrigger() {
	j.trigger.Follow(j.pipeline.ctx, j.schedule.Continuous, func(err error) { j.pump.Log.Warn(err.Error()) })
}
