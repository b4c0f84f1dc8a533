package query

import (
	"context"
	"testing"
	"testing/synctest"
	"time"
)

func TestOneUserCannotTakeAllPlaces(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		p := newPlaces(Limits{Concurrency: 4})
		var release func()
		take := func(user string) bool {
			ctx, cancel := context.WithTimeout(t.Context(), time.Hour)
			defer cancel()
			free, err := p.take(ctx, user)
			if err == nil {
				release = free
			}
			return err == nil
		}
		if got := [...]bool{take("ann"), take("ann"), take("ann"), take("ann"), take("bob"), take("cy")}; got !=
			[...]bool{true, true, true, false, true, false} {
			t.Fatal(got)
		}
		release()
		if take("ann") || !take("cy") {
			t.Error("the place that bob has left is not for cy")
		}
	})
}
