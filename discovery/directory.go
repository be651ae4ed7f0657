package discovery

import (
	"cmp"
	"context"
	"errors"
	"slices"

	"github.com/zksidecar/zksidecar/session"
)

// directory is a watched list of children.
type directory struct {
	path string // empty if its root is off
	// top is the child of a root that is path or its parent. It is empty for a root.
	top string
	// current says that stat is from the latest read, and that a watch is armed.
	current bool
	stat    session.Stat // zero for a missing directory
	// rolledBack is set when a listing is older than the one before it, as from a
	// restored ensemble. Whoever acts on it clears it.
	rolledBack bool
	// reconnected says that the connection has changed since the last listing.
	reconnected bool
}

// reader is what one round of reads goes through.
type reader struct {
	session *session.Session
	watcher *session.Watcher // nil for a Survey, which watches nothing
	waiters *rootWaiters
	// periodic says that no event caused the round.
	periodic bool
	// noConfigMappings says that a Survey has found Roots.ConfigMappings empty.
	noConfigMappings bool
}

// invalidate notes the changes that concern the directory. They stay noted until
// a listing succeeds.
func (d *directory) invalidate(changes session.Changes) {
	if missing := d.stat.Czxid == 0; changes.Has(d.path) || (missing && changes.Has(d.top)) {
		d.current = false
	}
	d.reconnected = d.reconnected || changes.Everything
}

// list reads the directory if there is reason to, and hands the children to use.
// A missing directory has none. A periodic call compares the directory's Stat,
// which catches a lost event at a fraction of a listing's cost.
func (d *directory) list(ctx context.Context, r reader, use func(children []string)) error {
	if d.path == "" || (d.current && !r.periodic) {
		return nil
	}
	if d.current {
		node, err := r.session.Stat(ctx, d.path)
		if (err == nil || errors.Is(err, session.ErrNoNode)) && node.Pzxid == d.stat.Pzxid {
			return nil
		}
	}
	node, err := d.watch(ctx, r)
	if d.current = err == nil || errors.Is(err, session.ErrNoNode); !d.current {
		return err
	}
	if node.Czxid == d.stat.Czxid {
		d.rolledBack = d.rolledBack || node.Pzxid < d.stat.Pzxid || node.Cversion < d.stat.Cversion
	} else {
		// A directory that goes while we watch was deleted. One that is gone or
		// different after a reconnect may never have existed in this history.
		d.rolledBack = d.rolledBack || (d.reconnected && d.stat.Czxid != 0)
	}
	d.stat, d.reconnected = node.Stat, false
	use(node.Children)
	return nil
}

func (d *directory) watch(ctx context.Context, r reader) (session.Node, error) {
	if r.watcher == nil {
		return r.session.Children(ctx, d.path)
	}
	if d.top == "" {
		return r.session.WatchChildren(ctx, d.path, r.watcher)
	}
	return r.waiters.watch(ctx, r.session, r.watcher, d.path, d.top)
}

// firstError prefers an error that is worth retrying at once to any other.
func firstError(errs ...error) error {
	if i := slices.IndexFunc(errs, session.Inconclusive); i >= 0 {
		return errs[i]
	}
	return cmp.Or(errs...)
}

// keepParsed brings parsed into line with children, and parses only new names.
func keepParsed[T any](parsed map[string]T, children []string, parse func(child string) T) map[string]T {
	next := make(map[string]T, len(children))
	for _, child := range children {
		value, known := parsed[child]
		if !known {
			value = parse(child)
		}
		next[child] = value
	}
	return next
}
