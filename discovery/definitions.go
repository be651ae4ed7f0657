package discovery

import (
	"cmp"
	"context"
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
	watcher *session.Watcher
	usedAt  time.Time // guarded by definitions.mu

	// reading is held during a read, and guards the rest.
	reading sync.Mutex
	cache   session.NodeCache[*registry.Definition]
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
	return node.cache.Value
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
		path := d.layout.Definition(service, in)
		node = &definitionNode{watcher: d.client.NewWatcher(), cache: session.NodeCache[*registry.Definition]{Path: path}}
		node.cache.Parse = func(data []byte) (*registry.Definition, error) {
			definition, err := format.ParseDefinition(data)
			if err != nil {
				d.log.Warn("calling without parameter types", "node", path, "cause", err)
			}
			return definition, nil // the last one would be of other methods
		}
		node.watcher.Notify(path)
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
	err := node.cache.Refresh(ctx, session.Round{Session: s, Watcher: node.watcher})
	if node.cache.Current() {
		return
	}
	if node.retryAt.IsZero() {
		d.log.Warn("cannot read parameter types", "node", node.cache.Path, "cause", cmp.Or(err, node.cache.Problem))
	}
	node.retryAt = time.Now().Add(retryDefinition)
	node.watcher.Notify(node.cache.Path)
}
