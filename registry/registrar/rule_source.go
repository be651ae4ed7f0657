package registrar

import (
	"context"
	"errors"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// ruleSource is one place in which operators keep rules, in one format.
type ruleSource interface {
	// Path is the node or directory that holds the rules.
	Path() string
	// Read returns the rules, or else why they are unreadable, and signals w at the
	// next change. err is a failure that is worth retrying.
	Read(ctx context.Context, s *session.Session, w *session.Watcher) (rules []registry.Rule, unreadable, err error)
}

// ruleSources lists the places that can hold rules for the service at addr. A
// later one takes precedence.
func ruleSources(s registry.Service, layout registry.Layout, addr registry.Address) []ruleSource {
	sources := []ruleSource{overrideDir(layout.Configurators(s.Name))}
	for _, path := range format.ConfigPaths(s, layout) {
		sources = append(sources, configNode{path, s, addr})
	}
	return sources
}

// overrideDir is a directory whose children are override:// URLs.
type overrideDir string

func (d overrideDir) Path() string { return string(d) }

func (d overrideDir) Read(ctx context.Context, s *session.Session, w *session.Watcher) (rules []registry.Rule, unreadable, err error) {
	listing, err := s.WatchChildren(ctx, d.Path(), w)
	if errors.Is(err, session.ErrNoAuth) {
		// Java clients with credentials create this directory for themselves alone.
		// That is no problem while it is known to be empty.
		if dir, err := s.Stat(ctx, d.Path()); session.Inconclusive(err) || (err == nil && dir.NumChildren == 0) {
			return nil, nil, err
		}
		return nil, err, nil
	}
	// As in Java, one bad child does not affect the others.
	for _, child := range listing.Children {
		if rule, err := format.ParseOverride(child); err == nil {
			rules = append(rules, rule)
		}
	}
	return rules, nil, unlessMissing(err)
}

// configNode is a node whose data is a YAML document.
type configNode struct {
	node    string
	service registry.Service
	addr    registry.Address
}

func (c configNode) Path() string { return c.node }

func (c configNode) Read(ctx context.Context, s *session.Session, w *session.Watcher) (rules []registry.Rule, unreadable, err error) {
	node, err := s.WatchStat(ctx, c.node, w)
	if err == nil {
		node, err = s.Get(ctx, c.node)
	}
	switch {
	case errors.Is(err, session.ErrNoAuth):
		return nil, err, nil
	case err != nil:
		return nil, nil, unlessMissing(err)
	}
	rules, unreadable = format.ConfigRules(c.service, node.Data, c.addr)
	return rules, unreadable, nil
}

func unlessMissing(err error) error {
	if errors.Is(err, session.ErrNoNode) {
		return nil
	}
	return err
}
