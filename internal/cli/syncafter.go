package cli

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"sync"

	"github.com/millrace/millrace/internal/after"
	"github.com/millrace/millrace/internal/config"
)

// watchLandings gives the routes that have the key after their triggers. With follow, these call their hooks until
// finish is called. Without it, finish calls them, unless the jobs have failed.
func (a *app) watchLandings(ctx context.Context, f *flags, routes []config.Route) (finish func(failed error) error) {
	var triggers []*after.Trigger
	var following sync.WaitGroup
	ctx, cancel := context.WithCancel(ctx)
	for i, r := range routes {
		if r.Channel.After == (config.After{}) {
			continue
		}
		owedFile := r.Job.StateDir + ".after"
		_, err := os.Stat(owedFile)
		trigger := after.Watch(&routes[i].Job, after.Options{
			Hook:     after.Hook(r.Channel.After),
			Channel:  f.named,
			Target:   r.To,
			Owed:     err == nil,
			Remember: func(owed bool) { a.rememberOwed(owedFile, owed) },
		})
		triggers = append(triggers, trigger)
		if f.job.Follow {
			following.Go(func() { trigger.Follow(ctx, true, func(err error) { a.console.log.Warn(err.Error()) }) })
		}
	}
	return func(failed error) (err error) {
		for i := 0; i < len(triggers) && failed == nil && !f.job.Follow; i++ {
			err = errors.Join(err, triggers[i].Call(ctx))
		}
		cancel()
		following.Wait()
		return err
	}
}

// rememberOwed keeps an empty file for as long as a call is owed.
func (a *app) rememberOwed(file string, owed bool) {
	err := os.RemoveAll(file)
	if owed {
		err = errors.Join(os.MkdirAll(filepath.Dir(file), 0o700), os.WriteFile(file, nil, 0o600))
	}
	if err != nil {
		a.console.log.Warn("cannot note whether after is due: " + err.Error())
	}
}
