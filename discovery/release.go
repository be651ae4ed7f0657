package discovery

import (
	"slices"
	"time"
)

const (
	// holdsBeforeRelease times Options.Hold is how long a service stays followed
	// after it has left both roots. A Curator directory goes with its last instance,
	// and meanwhile callers and alerts must see "no instances", not "no such service".
	holdsBeforeRelease = 5
	// releaseInterval makes one change to the catalog serve many services.
	releaseInterval = time.Second
)

// release stops following the named services. It returns those that have come back
// meanwhile, which need a new serviceWatcher.
func (t *Tracker) release(names []string, following map[string]func()) (listedAgain []string) {
	if len(names) == 0 {
		return nil
	}
	for _, name := range names {
		if stop := following[name]; stop != nil {
			stop()
			delete(following, name)
		}
		if t.opts.Store != nil {
			t.opts.Store.DeletePeers(name)
		}
	}
	t.log.Info("no longer following services that have left the registry", "services", len(names), "first", slices.Min(names))
	listedAgain = t.catalog.Release(names)
	for _, name := range t.live.Load().watch {
		_, _ = t.catalog.Peek(name) // the name may now lead to another service
	}
	return listedAgain
}
