package session

import (
	"context"
	"errors"
)

// NodeCache follows the data of one node. It belongs to one goroutine.
type NodeCache[T any] struct {
	// Path is empty for a node that cannot exist, such as one under a root that is off.
	Path string
	// Root is as for a DirCache. It must be the node's parent.
	Root  string
	Parse func(data []byte) (T, error)

	// Value is the last that could be read and parsed. It is zero while the node is missing.
	Value T
	// Problem says why Value is not the node's present data: an ACL, or the error of Parse. A
	// server may send no event for a forbidden node, so each Refresh asks for that again.
	Problem error
	// Stat is zero while the node is missing or forbidden.
	Stat Stat

	subscription
}

// Exists reports whether the latest read found the node.
func (n *NodeCache[T]) Exists() bool { return n.Stat != Stat{} }

// Refresh reads the node if there is reason to. Its error is one that is worth retrying.
func (n *NodeCache[T]) Refresh(ctx context.Context, r Round) error {
	if n.Path == "" {
		return nil
	}
	changed := n.take(r).Has(n.Path)
	// The root's own comparison covers a missing node.
	compare := r.Periodic && (n.Exists() || n.Root == "")
	if n.current && !changed && !compare {
		return nil
	}
	node, err := n.read(ctx, r.Session)
	n.current = err == nil || errors.Is(err, ErrNoNode)
	switch {
	case Inconclusive(err):
		return err
	case errors.Is(err, ErrNoNode):
		n.Value, n.Problem = *new(T), nil
	case err != nil:
		n.Problem = err
	default:
		n.parse(node.Data)
	}
	n.Stat = node.Stat
	return nil
}

func (n *NodeCache[T]) parse(data []byte) {
	value, err := n.Parse(data)
	if err == nil {
		n.Value = value
	}
	n.Problem = err
}

func (n *NodeCache[T]) read(ctx context.Context, s *Session) (Node, error) {
	if n.events == nil {
		return s.Get(ctx, n.Path)
	}
	// Wait before reading, or the creation could fall between the two.
	if !s.client.roots.await(n.Root, n.Path, n.events) {
		if _, err := s.WatchStat(ctx, n.Path, n.events); err != nil {
			return Node{}, err
		}
		return s.Get(ctx, n.Path)
	}
	node, err := s.WatchData(ctx, n.Path, n.events)
	if !errors.Is(err, ErrNoNode) {
		s.client.roots.cancel(n.events)
	}
	return node, err
}
