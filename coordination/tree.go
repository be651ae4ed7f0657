package coordination

import (
	"context"
	"errors"
	"fmt"
	pathpkg "path"
	"slices"
	"sync"

	"github.com/zksidecar/zksidecar/session"
)

const (
	// treeRequests is how many requests a pass over a tree has in flight: enough to hide the
	// round trips, and few enough to leave the ensemble to its other clients.
	treeRequests = 16
	// A walk lists walkBatch nodes ahead of the one that it visits, and then each level below
	// them that has at most walkLevel nodes. That bounds its memory.
	walkBatch, walkLevel = 64, 1024
)

// workers holds a token for each extra goroutine of a pass over a tree.
type workers chan struct{}

func newWorkers() workers { return make(workers, treeRequests-1) }

// each calls do for the numbers below count, several at once, until ctx ends.
func (w workers) each(ctx context.Context, count int, do func(i int)) {
	var running sync.WaitGroup
	for i := 0; i < count && ctx.Err() == nil; i++ {
		// Waiting for a worker could deadlock, since their parents hold the tokens.
		select {
		case w <- struct{}{}:
			running.Go(func() {
				do(i)
				<-w
			})
		default:
			do(i)
		}
	}
	running.Wait()
}

// DeleteTree removes a node and all below it, children before their parent. The version is that
// of the top node, and is checked before anything is removed, and again last.
func DeleteTree(ctx context.Context, s *session.Session, path string, version int32) error {
	top, err := Latest(ctx, s, s.Children, path)
	if err != nil {
		return err
	}
	if version != session.AnyVersion && top.Version != version {
		return fmt.Errorf("delete %s: %w", path, session.ErrBadVersion)
	}
	return deleteListed(ctx, s, newWorkers(), path, top, version)
}

func deleteListed(ctx context.Context, s *session.Session, w workers, path string, node session.Node, version int32) error {
	// After a failure no more is begun, but what has been sent gets its reply.
	going, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	w.each(going, len(node.Children), func(i int) {
		childPath := pathpkg.Join(path, node.Children[i])
		child, err := list(ctx, s, childPath)
		if err == nil {
			err = deleteListed(ctx, s, w, childPath, child, session.AnyVersion)
		}
		if ignore(err, session.ErrNoNode) != nil {
			fail(err)
		}
	})
	if going.Err() != nil {
		return context.Cause(going)
	}
	return deleteSeen(ctx, s, path, node.Stat, version)
}

// Walk calls visit for everything below path, parents first and in order of name.
// A node that cannot be listed is visited with the error, and the walk goes on
// if visit returns nil.
func Walk(ctx context.Context, s *session.Session, path string, visit func(path string, err error) error) error {
	top := &walkNode{path: path}
	top.list(ctx, s)
	if top.err != nil {
		return top.err
	}
	return top.walk(ctx, s, visit)
}

type walkNode struct {
	path     string
	listed   bool
	children []*walkNode
	err      error
}

func (n *walkNode) list(ctx context.Context, s *session.Session) {
	node, err := list(ctx, s, n.path)
	slices.Sort(node.Children)
	for _, name := range node.Children {
		n.children = append(n.children, &walkNode{path: pathpkg.Join(n.path, name)})
	}
	n.listed = true
	n.err = err
}

func (n *walkNode) walk(ctx context.Context, s *session.Session, visit func(string, error) error) error {
	for batch := range slices.Chunk(n.children, walkBatch) {
		listAhead(ctx, s, batch)
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		for _, child := range batch {
			if errors.Is(child.err, session.ErrNoNode) {
				continue
			}
			if err := visit(child.path, child.err); err != nil {
				return err
			}
			if err := child.walk(ctx, s, visit); err != nil {
				return err
			}
			child.children = nil
		}
	}
	return nil
}

func listAhead(ctx context.Context, s *session.Session, level []*walkNode) {
	for len(level) > 0 && len(level) <= walkLevel && !level[0].listed {
		newWorkers().each(ctx, len(level), func(i int) { level[i].list(ctx, s) })
		var below []*walkNode
		for _, n := range level {
			below = append(below, n.children...)
		}
		level = below
	}
}
