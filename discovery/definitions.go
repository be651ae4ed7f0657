package discovery

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

const (
	// keepDefinitions is how long a definition is kept without use.
	keepDefinitions = time.Hour
	// retryDefinition is the pause after a failed read. It is long because calls wait for each one.
	retryDefinition = 30 * time.Second
)

// definitions holds the parameter types that Dubbo providers publish. Few services need
// them, so a node is read by the first call that asks for it, and by the first after a change.
type definitions struct {
	client *session.Client
	layout registry.Layout
	log    *slog.Logger

	mu    sync.Mutex
	byKey map[definitionKey]*definitionNode
}

type definitionKey struct{ service, version, group, application string }

type definitionNode struct {
	path    string
	watcher *session.Watcher
	usedAt  time.Time // guarded by definitions.mu

	// reading is held during a read, and guards the rest.
	reading sync.Mutex
	value   *registry.Definition
	retryAt time.Time
}

// get is a catalog.DefinitionSource. It waits only while ZooKeeper is connected.
func (d *definitions) get(ctx context.Context, service string, in *registry.Instance) *registry.Definition {
	if d.layout.Dubbo == "" || in.Application == "" {
		return nil
	}
	node := d.node(service, in)
	node.reading.Lock()
	defer node.reading.Unlock()
	if len(node.watcher.C) > 0 && time.Now().After(node.retryAt) {
		d.read(ctx, node)
	}
	return node.value
}

func (d *definitions) node(service string, in *registry.Instance) *definitionNode {
	d.mu.Lock()
	defer d.mu.Unlock()
	key, now := definitionKey{service, in.Version, in.Group, in.Application}, time.Now()
	node := d.byKey[key]
	if node == nil {
		for key, old := range d.byKey {
			if now.Sub(old.usedAt) > keepDefinitions {
				old.watcher.Close()
				delete(d.byKey, key)
			}
		}
		node = &definitionNode{path: d.layout.Definition(service, in), watcher: d.client.NewWatcher()}
		node.watcher.Notify(node.path)
		d.byKey[key] = node
	}
	node.usedAt = now
	return node
}

// read keeps the last value when it fails.
func (d *definitions) read(ctx context.Context, node *definitionNode) {
	node.watcher.Take()
	s := d.client.Current()
	if s == nil {
		return // the watcher is signalled when there is a session again
	}
	ctx, cancel := context.WithTimeout(ctx, catalog.FirstLookupWait)
	defer cancel()
	got, err := s.WatchData(ctx, node.path, node.watcher)
	if err == nil {
		if node.value, err = format.ParseDefinition(got.Data); err != nil {
			d.log.Warn("calling without parameter types", "node", node.path, "cause", err)
		}
		return
	}
	if errors.Is(err, session.ErrNoNode) {
		node.value = nil
		if _, err = s.WatchStat(ctx, node.path, node.watcher); errors.Is(err, session.ErrNoNode) {
			return
		}
	}
	if err != nil {
		if node.retryAt.IsZero() {
			d.log.Warn("cannot read parameter types", "node", node.path, "cause", err)
		}
		node.retryAt = time.Now().Add(retryDefinition)
	}
	node.watcher.Notify(node.path)
}
