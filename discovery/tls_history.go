package discovery

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/discovery/members"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// tlsNode follows the node of a service's TLS history. A service that never had TLS has none, and
// costs no watch.
//
// Both callers and the sidecars of HTTPS instances write it. Callers may lack the right or start
// later, and an instance may have no sidecar.
type tlsNode struct {
	session.NodeCache[registry.TLSHistory]
	// refused says that ZooKeeper refused the latest write. The next is then left to a periodic round.
	refused bool
}

func newTLSNode(layout registry.Layout, service string) tlsNode {
	return tlsNode{NodeCache: session.NodeCache[registry.TLSHistory]{Path: layout.TLSHistory(service), Root: registry.TLSRoot, Parse: registry.ParseTLSHistory}}
}

// readTLSHistory comes before the marks are read. Its error is one that is worth retrying.
func (f *serviceWatcher) readTLSHistory(ctx context.Context, round session.Round) error {
	if err := f.tls.Refresh(ctx, round); err != nil {
		return err
	}
	if f.source == nil && f.tls.Value.Use != registry.TLSAll && f.opts.Store != nil {
		// A saved TLSMixed says nothing of the time since it was saved.
		if saved := f.opts.Store.LoadService(f.name).TLS; saved.Use == registry.TLSAll {
			f.memory.LearnTLS(saved)
		}
	}
	f.memory.LearnTLS(f.tls.Value)
	return nil
}

// needsMarkedProtocols reports whether the protocols of marked instances can change the history.
func (f *serviceWatcher) needsMarkedProtocols(r *members.Reading) bool {
	switch f.memory.TLSHistory().Use {
	case registry.TLSAll:
		return false
	case registry.TLSMixed:
		return f.tls.Exists() || r.Nodes.HasTLS()
	default:
		return true
	}
}

// updateTLSHistory follows update. It writes the history only if all instances could be read.
func (f *serviceWatcher) updateTLSHistory(ctx context.Context, round session.Round, complete bool) error {
	hasTLS := f.memory.UpdateTLS(f.policy.inForce.TLS, time.Now())
	history, node := f.memory.TLSHistory(), &f.tls
	wanted := hasTLS || node.Exists() || history.Use == registry.TLSAll
	if !wanted || history.Use == node.Value.Use || !complete || f.policy.problem != "" || node.refused && !round.Periodic {
		return nil
	}
	data, err := json.Marshal(history)
	switch {
	case err != nil:
	case node.Exists():
		_, err = round.Session.Set(ctx, node.Path, data, node.Stat.Version)
	default:
		_, err = round.Session.Create(ctx, node.Path, session.Spec{Kind: session.Persistent, Parents: session.Persistent, Data: data})
	}
	node.Invalidate()
	node.refused = false
	switch {
	case session.Inconclusive(err) || ctx.Err() != nil:
		return err
	case err == nil, errors.Is(err, session.ErrNodeExists), errors.Is(err, session.ErrBadVersion), errors.Is(err, session.ErrNoNode):
		// The event for this write, or for another sidecar's, brings the next read.
	default:
		node.refused = true
		f.warnTLS(err)
	}
	return nil
}

func warnOnceOfTLS(log *slog.Logger) func(error) {
	var once sync.Once
	return func(err error) {
		once.Do(func() {
			log.Warn("cannot record that a service uses TLS; `zksidecar policy set NAME tls=required` protects it without the record", "cause", err)
		})
	}
}
