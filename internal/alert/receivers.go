package alert

import (
	"context"
	"maps"
	"slices"
	"time"
)

const (
	heartbeatEvery = time.Minute
	// failurePause is how long a receiver that has failed is left alone.
	failurePause = 10 * time.Second
	// deliveryWait is how long a check waits for its deliveries. A later check takes in those that end after that.
	deliveryWait = 500 * time.Millisecond
)

// heartbeatKey names an alert's heartbeat among its receivers.
const heartbeatKey = "heartbeat"

// receiver is a sink or the heartbeat of an alert.
type receiver struct{ alert, name string }

func (r receiver) key() string { return r.alert + " " + r.name }

// Failure is why the last delivery to a receiver has failed.
type Failure struct {
	Alert    string `json:"alert"`
	Receiver string `json:"receiver"`
	Cause    string `json:"cause"`
}

// delivery takes some notices to one receiver, in order, and stops at the first that fails.
type delivery struct {
	notices []Notice
	done    chan struct{}
	// delivered and err are set once done is closed.
	delivered int
	err       error
}

// courier delivers to each receiver on its own, so that one which hangs delays no other.
type courier struct {
	underWay map[receiver]*delivery
	// notBefore is when a receiver may next be sent something.
	notBefore map[receiver]time.Time
}

func newCourier() courier {
	return courier{underWay: map[receiver]*delivery{}, notBefore: map[receiver]time.Time{}}
}

func (c courier) isFree(r receiver) bool {
	return c.underWay[r] == nil && !time.Now().Before(c.notBefore[r])
}

// start begins a delivery, unless the receiver is busy or has just failed.
func (c courier) start(ctx context.Context, r receiver, sink Sink, notices []Notice) {
	if !c.isFree(r) {
		return
	}
	d := &delivery{notices: notices, done: make(chan struct{})}
	c.underWay[r] = d
	go func() {
		defer close(d.done)
		for _, notice := range notices {
			if d.err = sink(ctx, notice); d.err != nil {
				return
			}
			d.delivered++
		}
	}()
}

// collect waits a moment for the deliveries under way, and returns those that have ended.
func (c courier) collect(ctx context.Context) map[receiver]*delivery {
	ctx, cancel := context.WithTimeout(ctx, deliveryWait)
	defer cancel()
	for _, d := range c.underWay {
		select {
		case <-d.done:
		case <-ctx.Done():
		}
	}
	ended := map[receiver]*delivery{}
	for r, d := range c.underWay {
		select {
		case <-d.done:
			ended[r] = d
			delete(c.underWay, r)
		default:
		}
	}
	for r, d := range ended {
		if r.name == heartbeatKey {
			c.notBefore[r] = time.Now().Add(heartbeatEvery)
		} else if d.err != nil {
			c.notBefore[r] = time.Now().Add(failurePause)
		}
	}
	return ended
}

// carries reports whether a notice of an alarm is under way.
func (c courier) carries(alarm Alarm) bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(c.underWay)), func(d *delivery) bool {
		return slices.ContainsFunc(d.notices, func(n Notice) bool { return n.Key() == alarm.Key() })
	})
}
