// Package coordination has locks, elections, counters, IDs, barriers and
// published values, on the same nodes as Apache Curator's recipes.
//
// Every function continues after a broken connection. Those that take a Client also
// go on in the next session; those that take a Session fail with session.ErrLost.
// A function that waits takes a deadline beside its context: it looks at least
// once however early the deadline is, and the zero time means no limit.
package coordination

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"time"

	"github.com/zksidecar/zksidecar/session"
)

// Root is where zksidecar keeps the nodes whose paths it chooses itself.
const Root = "/zksidecar"

// The directories that the local API is confined to, beside SettingsRoot.
const (
	LocksRoot    = Root + "/locks"
	CountersRoot = Root + "/counters"
	IDsRoot      = Root + "/ids"
)

// What a recipe can fail with, beside the errors of session. Test with errors.Is.
var (
	ErrTimeout = errors.New("timed out")
	// ErrOtherRecipe means that the path is in use for something else.
	ErrOtherRecipe = errors.New("give each recipe a path of its own")
	// ErrUnknownOutcome means that a write was applied once or not at all.
	ErrUnknownOutcome = errors.New("the reply was lost, and whether the change was made is unknown")
	// ErrLost means that a lock, the lead or a place in a barrier is no longer ours.
	ErrLost = errors.New("lost")
)

// watchUntil calls look, and again whenever what it watched through w has changed,
// until it reports done. It also looks every three to six session timeouts, because
// a server drops the event of a node that is unreadable at that moment.
func watchUntil(ctx context.Context, s *session.Session, deadline time.Time, look func(context.Context, *session.Watcher) (done bool, err error)) error {
	w := s.NewWatcher()
	defer w.Close()
	limited, cancel := withDeadline(ctx, deadline)
	defer cancel()
	for current := ctx; ; current = limited {
		done, err := session.Retry(func() (bool, error) { return look(current, w) })
		switch {
		case err != nil && current.Err() != nil:
			return context.Cause(current)
		case err != nil || done:
			return err
		}
		select {
		case <-w.C:
			w.Take()
		case <-time.After(3*s.Timeout() + mathrand.N(3*s.Timeout())):
		case <-limited.Done():
			return context.Cause(limited)
		}
	}
}

// acrossSessions calls attempt, and again in the next session if that one is lost.
func acrossSessions(ctx context.Context, client *session.Client, deadline time.Time, attempt func(*session.Session) error) error {
	limited, cancel := withDeadline(ctx, deadline)
	defer cancel()
	for {
		s, err := client.Session(limited)
		if err != nil {
			return fmt.Errorf("%w: %w", context.Cause(limited), err)
		}
		if err := attempt(s); !errors.Is(err, session.ErrLost) {
			return err
		}
	}
}

func withDeadline(ctx context.Context, deadline time.Time) (context.Context, context.CancelFunc) {
	if deadline.IsZero() {
		return context.WithCancel(ctx)
	}
	return context.WithDeadlineCause(ctx, deadline, ErrTimeout)
}

// Latest reads a node with one of s's calls, and sees every write that was
// complete before, on whichever server.
func Latest(ctx context.Context, s *session.Session, read func(context.Context, string) (session.Node, error), path string) (session.Node, error) {
	return session.Retry(func() (session.Node, error) {
		if err := s.Sync(ctx); err != nil {
			return session.Node{}, err
		}
		return read(ctx, path)
	})
}

// ensure creates a node that is not sequential, unless it exists.
func ensure(ctx context.Context, s *session.Session, path string, spec session.Spec) error {
	_, err := session.Retry(func() (string, error) { return s.Create(ctx, path, spec) })
	return ignore(err, session.ErrNodeExists)
}

// deleteIfExists deletes a node, if it is there, whose name is never used again.
func deleteIfExists(ctx context.Context, s *session.Session, path string) error {
	_, err := session.Retry(func() (struct{}, error) { return struct{}{}, s.Delete(ctx, path, session.AnyVersion) })
	return ignore(err, session.ErrNoNode)
}

func ignore(err, harmless error) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

// newUUID has the form that Curator expects in a node's name.
func newUUID() string {
	var b [16]byte
	rand.Read(b[:])
	b[6], b[8] = b[6]&0x0f|0x40, b[8]&0x3f|0x80
	return fmt.Sprintf("%x-%x-%x-%x-%x", b[:4], b[4:6], b[6:8], b[8:10], b[10:])
}
