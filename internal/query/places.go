package query

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// places bounds the queries that run at once, in all and for each user.
type places struct {
	all     *semaphore.Weighted
	perUser int64

	mu    sync.Mutex
	users map[string]*semaphore.Weighted
}

func newPlaces(l Limits) *places {
	p := &places{all: semaphore.NewWeighted(int64(l.Concurrency)), users: map[string]*semaphore.Weighted{}}
	p.perUser = int64(l.PerUser)
	if l.PerUser == 0 {
		p.perUser = int64(max(1, l.Concurrency*3/4))
	}
	return p
}

// take waits for a place. A user's further queries wait aside, and so hold up nobody else.
func (p *places) take(ctx context.Context, user string) (release func(), _ error) {
	own := p.of(user)
	if err := own.Acquire(ctx, 1); err != nil {
		return nil, err
	}
	if err := p.all.Acquire(ctx, 1); err != nil {
		own.Release(1)
		return nil, err
	}
	return func() {
		p.all.Release(1)
		own.Release(1)
	}, nil
}

func (p *places) of(user string) *semaphore.Weighted {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.users[user] == nil {
		p.users[user] = semaphore.NewWeighted(p.perUser)
	}
	return p.users[user]
}
