package coordination

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/zksidecar/zksidecar/session"
)

// These functions work on anybody's nodes, so they leave no receipts there. After
// a lost reply they find out what can be found out by reading.

// Create makes a node, never two, and returns its path.
func Create(ctx context.Context, s *session.Session, path string, spec session.Spec) (string, error) {
	for {
		created, err := s.Create(ctx, path, spec)
		if !session.Transient(err) {
			return created, err
		}
		if spec.Sequential {
			return "", unknownOutcome(fmt.Errorf("%s; a second try could make a second node", err.Error()))
		}
		node, err := Latest(ctx, s, s.Get, path)
		switch {
		case errors.Is(err, session.ErrNoNode):
		case err != nil:
			return "", unknownOutcome(err)
		case node.EphemeralOwner == s.ID():
			return path, nil
		case spec.Kind != session.Ephemeral && (node.Version > 0 || bytes.Equal(node.Data, spec.Data)):
			return "", unknownOutcome(errors.New(path + " exists, but another client may have made it"))
		default:
			return "", fmt.Errorf("create %s: %w", path, session.ErrNodeExists)
		}
	}
}

// Set replaces a node's data if it has the given version.
func Set(ctx context.Context, s *session.Session, path string, data []byte, version int32) error {
	for {
		_, err := s.Set(ctx, path, data, version)
		if !session.Transient(err) {
			return err
		}
		node, err := Latest(ctx, s, s.Get, path)
		same := bytes.Equal(node.Data, data)
		switch {
		case version == session.AnyVersion && errors.Is(err, session.ErrNoNode):
			// The next try gets the true answer.
		case err != nil:
			return unknownOutcome(err)
		case version == session.AnyVersion && same:
			return nil
		case version == session.AnyVersion, node.Version <= version, node.Version == version+1 && !same:
			// The next try does no harm, and gets the true answer.
		default:
			return unknownOutcome(errors.New(path + " has changed, but another client may have changed it"))
		}
	}
}

// Delete removes a node if it has the given version and no children.
func Delete(ctx context.Context, s *session.Session, path string, version int32) error {
	node, err := Latest(ctx, s, s.Stat, path)
	if errors.Is(err, session.ErrNoNode) {
		return fmt.Errorf("delete %s: %w", path, session.ErrNoNode)
	}
	if err != nil {
		return err
	}
	return deleteSeen(ctx, s, path, node.Stat, version)
}

// deleteSeen deletes the node that seen describes. After a lost reply it keeps
// one that has been made in its place.
func deleteSeen(ctx context.Context, s *session.Session, path string, seen session.Stat, version int32) error {
	for {
		err := s.Delete(ctx, path, version)
		if !session.Transient(err) {
			return err
		}
		node, err := Latest(ctx, s, s.Stat, path)
		if ignore(err, session.ErrNoNode) != nil {
			return unknownOutcome(err)
		}
		if node.Czxid != seen.Czxid {
			return nil
		}
	}
}

func list(ctx context.Context, s *session.Session, path string) (session.Node, error) {
	return session.Retry(func() (session.Node, error) { return s.Children(ctx, path) })
}

// Within reports whether path is root or lies below it.
func Within(path, root string) bool {
	return path == root || strings.HasPrefix(path, strings.TrimSuffix(root, "/")+"/")
}
