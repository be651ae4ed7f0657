package discovery

import (
	"slices"
	"time"
)

// liveOptions is the part of Options that can change while a Tracker runs.
type liveOptions struct {
	watch []string
	hold  time.Duration
}

// Configure replaces Options.Watch and Options.Hold. A service that is no longer watched
// stays followed like any that has been used, and a hold that has begun keeps its end.
func (t *Tracker) Configure(watch []string, hold time.Duration) {
	t.live.Store(&liveOptions{watch, hold})
	if names, ok := t.catalog.Names(); ok {
		t.followWatched(names)
		t.catalog.SignalDemand() // a service may now be released
	}
}

// followWatched follows those of the known services that are watched.
func (t *Tracker) followWatched(known []string) {
	names := t.live.Load().watch
	if slices.Contains(names, "*") {
		names = known
	}
	for _, name := range names {
		_, _ = t.catalog.Peek(name) // asking is what starts the following
	}
}
