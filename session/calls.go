package session

import (
	"context"
	"errors"
	"fmt"

	"github.com/go-zookeeper/zk"
)

// Stat is ZooKeeper's record of a node.
type Stat = zk.Stat

// AnyVersion makes Set or Delete unconditional.
const AnyVersion int32 = -1

// MaxData is the most that a node may hold. A server drops the connection on a
// request of 1 MiB, which looks like a fault worth retrying, so the size is
// checked first. The margin is for the path and the ACL.
const MaxData = 1<<20 - 8<<10

// Node is what a read found. Data and Children are filled only by the calls
// that ask for them.
type Node struct {
	Stat
	Data     []byte
	Children []string // names, in no order
}

// Get reads a node's data.
func (s *Session) Get(ctx context.Context, path string) (Node, error) {
	return call(ctx, s, "read", path, func(path string) (Node, error) {
		data, stat, err := s.conn.Get(path)
		return newNode(stat, data, nil, err)
	})
}

// Children lists a node's children.
func (s *Session) Children(ctx context.Context, path string) (Node, error) {
	return call(ctx, s, "list", path, func(path string) (Node, error) {
		children, stat, err := s.conn.Children(path)
		return newNode(stat, nil, children, err)
	})
}

// Stat reads a node's record alone. A missing node is ErrNoNode.
func (s *Session) Stat(ctx context.Context, path string) (Node, error) {
	return call(ctx, s, "stat", path, func(path string) (Node, error) {
		exists, stat, err := s.conn.Exists(path)
		return existing(exists, stat, err)
	})
}

// Set replaces a node's data if it has the given version.
func (s *Session) Set(ctx context.Context, path string, data []byte, version int32) (Node, error) {
	if len(data) > MaxData {
		return Node{}, fmt.Errorf("set %s: %w", path, ErrTooLarge)
	}
	return write(ctx, s, "set", path, len(data), func(path string) (Node, error) {
		stat, err := s.conn.Set(path, data, version)
		return newNode(stat, data, nil, err)
	})
}

// Delete removes a node if it has the given version and no children.
func (s *Session) Delete(ctx context.Context, path string, version int32) error {
	_, err := call(ctx, s, "delete", path, func(path string) (struct{}, error) {
		return struct{}{}, s.conn.Delete(path, version)
	})
	return err
}

// Sync makes later reads see every write that was complete before it.
func (s *Session) Sync(ctx context.Context) error {
	_, err := call(ctx, s, "sync", "/", s.conn.Sync)
	return err
}

func newNode(stat *Stat, data []byte, children []string, err error) (Node, error) {
	if err != nil {
		return Node{}, err
	}
	return Node{Stat: *stat, Data: data, Children: children}, nil
}

// existing reads the result of the library's Exists, which may say true beside an error.
func existing(exists bool, stat *Stat, err error) (Node, error) {
	if err == nil && !exists {
		err = zk.ErrNoNode
	}
	return newNode(stat, nil, nil, err)
}

// call runs one request of the library, which is handed the server's name for path.
func call[T any](ctx context.Context, s *Session, verb, path string, request func(string) (T, error)) (T, error) {
	var result T
	err := ValidatePath(path)
	if err != nil {
		return result, err
	}
	err = s.awaitConnection(ctx)
	if err == nil {
		result, err = awaitAccepted(ctx, s, func() (T, error) { return request(s.opts.Ensemble.onServer(path)) })
	}
	if err != nil {
		return result, fmt.Errorf("%s %s: %w", verb, withoutURL(path), err)
	}
	return result, nil
}

type withoutWaitingKey struct{}

// WithoutWaiting makes calls fail with ErrInterrupted while the connection is down. It is for
// a loop that has other work to do during an outage. Do not use it with Retry.
func WithoutWaiting(ctx context.Context) context.Context {
	return context.WithValue(ctx, withoutWaitingKey{}, true)
}

func (s *Session) awaitConnection(ctx context.Context) error {
	for {
		connected, changed := s.client.peek()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case s.ctx.Err() != nil:
			return ErrLost
		case connected == s:
			return nil
		case ctx.Value(withoutWaitingKey{}) != nil:
			return ErrInterrupted
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

// await waits for a request that takes no context. One that is abandoned may
// still reach the server, but only within this session.
func await[T any](ctx context.Context, s *Session, request func() (T, error)) (T, error) {
	type reply struct {
		value T
		err   error
	}
	replies := make(chan reply, 1)
	go func() {
		value, err := request()
		replies <- reply{value, err}
	}()
	var none T
	select {
	case r := <-replies:
		if r.err != nil {
			return none, s.translate(r.err)
		}
		return r.value, nil
	case <-s.ctx.Done():
		return none, ErrLost
	case <-ctx.Done():
		return none, ctx.Err()
	}
}

// Retry repeats a call for as long as the connection interrupts it. It suits
// reads, and writes that do no harm when applied twice.
func Retry[T any](call func() (T, error)) (T, error) {
	for {
		if value, err := call(); !errors.Is(err, ErrInterrupted) {
			return value, err
		}
	}
}
