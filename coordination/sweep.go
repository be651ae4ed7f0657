package coordination

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	pathpkg "path"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/session"
)

// SystemRoot is ZooKeeper's own subtree. No chroot applies to it.
const SystemRoot = "/zookeeper"

// Sweep clears the empty directories that the users of locks leave behind. A node
// goes only if it has no children and no data, is old enough, is not ephemeral,
// and has not been written since it was read.
type Sweep struct {
	// Path is where to look. It is never removed itself.
	Path string
	// OlderThan is measured from the node's last write, by the local clock.
	OlderThan time.Duration
	// Delete removes what is found. Without it nothing changes.
	Delete bool
	// Exclude lists subtrees that are never entered, beside ZooKeeper's own and SettingsRoot.
	// Empty entries name none.
	Exclude []string
	// Chroot is the session's, so that it cannot hide an excluded subtree.
	Chroot string
}

// SweepProgress counts nodes. It may be read while the sweep runs.
type SweepProgress struct {
	Seen, Swept atomic.Int64
	// Denied counts nodes that an ACL kept us from listing or deleting.
	Denied atomic.Int64
}

// Validate says why Path may not be swept, if it may not.
func (sw Sweep) Validate() error {
	if sw.Path == "/" {
		return errors.New("/ cannot be swept; name the directory that holds the locks")
	}
	if err := session.ValidatePath(sw.Path); err != nil {
		return err
	}
	if root, excluded := sw.excludedBy(sw.Path); excluded {
		return fmt.Errorf("%s cannot be swept: the empty nodes in %s have a meaning", sw.Path, root)
	}
	return nil
}

func (sw Sweep) excludedBy(path string) (root string, excluded bool) {
	for _, root := range slices.Concat(sw.Exclude, []string{SystemRoot, SettingsRoot}) {
		if root != "" && (Within(path, root) || Within(sw.Chroot+path, root)) {
			return root, true
		}
	}
	return "", false
}

// Election is where the sweepers of one Path choose who acts. Those that only
// list have their own election, so that they never keep one that deletes from its work.
func (sw Sweep) Election() Lock {
	name := "list"
	if sw.Delete {
		name = "delete"
	}
	return Lock{Recipe: Latch, Path: Root + "/sweepers/" + name + url.PathEscape(sw.Path)}
}

// Run sweeps once. It calls swept, one call at a time, for each node that went
// or would go, children before their parent. It keeps only the listings on the
// way to the current nodes, so its memory does not grow with the tree.
func (sw Sweep) Run(ctx context.Context, s *session.Session, progress *SweepProgress, swept func(path string)) error {
	if err := sw.Validate(); err != nil {
		return err
	}
	top, err := Latest(ctx, s, s.Children, sw.Path)
	if err != nil {
		return err
	}
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	pass := &sweepPass{
		Sweep: sw, s: s, progress: progress, swept: swept, fail: fail,
		cutoff: time.Now().Add(-sw.OlderThan), workers: newWorkers(),
	}
	pass.clearChildren(ctx, sw.Path, top.Children)
	return context.Cause(ctx)
}

type sweepPass struct {
	Sweep
	s        *session.Session
	progress *SweepProgress
	fail     context.CancelCauseFunc
	cutoff   time.Time
	workers  workers

	mu    sync.Mutex // serialises swept
	swept func(string)
}

// clearChildren reports whether all of them went.
func (p *sweepPass) clearChildren(ctx context.Context, parent string, names []string) bool {
	var cleared atomic.Int64
	slices.Sort(names)
	p.workers.each(ctx, len(names), func(i int) {
		if p.clear(ctx, pathpkg.Join(parent, names[i])) {
			cleared.Add(1)
		}
	})
	return cleared.Load() == int64(len(names))
}

// clear reports whether the node is gone, or would be.
func (p *sweepPass) clear(ctx context.Context, path string) bool {
	if _, excluded := p.excludedBy(path); excluded {
		return false
	}
	node, err := list(ctx, p.s, path)
	p.progress.Seen.Add(1)
	if err != nil {
		return p.handleError(err)
	}
	empty := p.clearChildren(ctx, path, node.Children) && node.DataLength == 0
	if !empty || node.EphemeralOwner != 0 || time.UnixMilli(node.Mtime).After(p.cutoff) {
		return false
	}
	if p.Delete {
		if err := deleteSeen(ctx, p.s, path, node.Stat, node.Version); err != nil {
			return p.handleError(err)
		}
	}
	p.progress.Swept.Add(1)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.swept(path)
	return true
}

// handleError deals with a failed call on a node, and reports whether the node is gone.
func (p *sweepPass) handleError(err error) bool {
	switch {
	case errors.Is(err, session.ErrNoNode):
		return true
	case errors.Is(err, session.ErrNotEmpty), errors.Is(err, session.ErrBadVersion):
		// It has come into use since it was read.
	case errors.Is(err, session.ErrNoAuth):
		p.progress.Denied.Add(1)
	default:
		p.fail(err)
	}
	return false
}
