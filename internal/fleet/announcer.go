package fleet

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"time"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

const (
	// AnnounceInterval is how often a sidecar compares its node with itself. The comparison
	// needs no request, and the interval bounds the writes of a sidecar that keeps changing.
	AnnounceInterval = 5 * time.Second
	// maxFollowsSize bounds the names in one node, and so the ensemble's memory for a fleet.
	maxFollowsSize = 64 << 10
)

// Announcer keeps a running sidecar's node in ZooKeeper. Only operators read the node, so no
// error here affects anything else.
type Announcer struct {
	Client *session.Client
	Layout registry.Layout
	// Describe gives the sidecar as it is now.
	Describe func() Sidecar
	Interval time.Duration
	Log      *slog.Logger

	// session and data are those of the last write that ZooKeeper took or refused.
	session *session.Session
	data    []byte
	warned  bool
}

// Run keeps the node until ctx ends. The node then stays until Withdraw, or the session's end.
func (a *Announcer) Run(ctx context.Context) {
	w := a.Client.NewWatcher()
	defer w.Close()
	ticker := time.NewTicker(a.Interval)
	defer ticker.Stop()
	var data []byte // nil when it is time to describe the sidecar again
	for {
		changes := w.Take()
		if s := a.Client.Current(); s != nil {
			if data == nil || s != a.session {
				data = encodeSidecar(a.Describe())
			}
			if s != a.session || changes.Has(a.Layout.Sidecar(s.ID())) {
				a.session, a.data = s, nil
			}
			a.announce(ctx, w, data)
		}
		select {
		case <-ctx.Done():
			return
		case <-w.C:
		case <-ticker.C:
			data = nil
		}
	}
}

// announce writes the node if it differs. A refused write is not sent again until there is
// something else to write, because the ensemble logs it like any other.
func (a *Announcer) announce(ctx context.Context, w *session.Watcher, data []byte) {
	if bytes.Equal(data, a.data) {
		return
	}
	err := writeSidecar(ctx, a.session, w, a.Layout.Sidecar(a.session.ID()), data)
	if session.Transient(err) || ctx.Err() != nil {
		return
	}
	a.data = data
	if err != nil && !a.warned {
		a.warned = true
		a.Log.Warn("cannot write this sidecar's node, so `zksidecar sidecars` and `zksidecar callers` will leave it out", "cause", err)
	}
}

func writeSidecar(ctx context.Context, s *session.Session, w *session.Watcher, path string, data []byte) error {
	node, err := s.WatchData(ctx, path, w)
	if err == nil && !bytes.Equal(node.Data, data) {
		_, err = s.Set(ctx, path, data, session.AnyVersion)
	}
	if !errors.Is(err, session.ErrNoNode) {
		return err
	}
	spec := session.Spec{Kind: session.Ephemeral, Data: data}
	_, err = s.Create(ctx, path, spec)
	if errors.Is(err, session.ErrNoNode) {
		// The directory's data keeps a sweep from taking it, from whatever chroot.
		_, err = s.Create(ctx, registry.SidecarsRoot, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: []byte(`{"version":1}`)})
		if err == nil || errors.Is(err, session.ErrNodeExists) {
			_, err = s.Create(ctx, path, spec)
		}
	}
	if err == nil {
		_, err = s.WatchData(ctx, path, w)
	}
	return err
}

// Withdraw deletes the node of a process that keeps its session after another has taken over.
// Call it after Run has returned.
func (a *Announcer) Withdraw(ctx context.Context) {
	if s := a.session; s != nil {
		// If this fails, the node goes with the session.
		_, _ = session.Retry(func() (struct{}, error) {
			return struct{}{}, s.Delete(ctx, a.Layout.Sidecar(s.ID()), session.AnyVersion)
		})
	}
}

func encodeSidecar(sidecar Sidecar) []byte {
	size := 0
	for _, name := range sidecar.Follows {
		size += len(name) + len(`"",`)
	}
	if sidecar.FollowsAll || size > maxFollowsSize {
		sidecar.FollowsAll, sidecar.Follows = true, []string{}
	}
	data, _ := json.Marshal(sidecar) // strings and a time of this era cannot fail
	return data
}
