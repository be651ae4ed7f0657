package coordination

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	pathpkg "path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/session"
)

// Recipe is one of Curator's two recipes in which the lowest sequential node holds.
type Recipe struct {
	marker string // what comes before the digits in a member's name
	use    nodeUse
}

var (
	// Mutex is InterProcessMutex, which LeaderSelector uses too.
	Mutex = Recipe{"lock-", useMutex}
	// Latch is LeaderLatch.
	Latch = Recipe{"latch-", useLatch}
)

// Lock is a lock or an election.
type Lock struct {
	Recipe Recipe
	Path   string
}

// LockStatus describes a Lock at one moment.
type LockStatus struct {
	Held bool `json:"held"`
	// Holder is the id that the first member gave, and Fence its fencing token.
	Holder  string `json:"holder"`
	Fence   int64  `json:"fence"`
	Waiting int    `json:"waiting"`
}

// errRemoved means that someone has deleted our node.
var errRemoved = errors.New("its node was removed")

// Acquire waits for its turn, in order of arrival. Others see id as the holder's
// name. The caller must Release the HeldLock. After an error no node is left in the
// queue, which may take until the connection is back or the session is lost.
func (l Lock) Acquire(ctx context.Context, client *session.Client, id string, deadline time.Time) (*HeldLock, error) {
	var held *HeldLock
	err := acrossSessions(ctx, client, deadline, func(s *session.Session) error {
		for {
			ln := &lockNode{Lock: l, s: s, prefix: "_c_" + newUUID() + "-" + l.Recipe.marker}
			var err error
			held, err = ln.acquire(ctx, id, deadline)
			if err == nil {
				return nil
			}
			if leaveErr := ln.leave(context.WithoutCancel(ctx)); leaveErr != nil {
				return errors.Join(err, leaveErr)
			}
			if !errors.Is(err, errRemoved) {
				return err
			}
		}
	})
	return held, err
}

// Status reads who holds and how many wait.
func (l Lock) Status(ctx context.Context, s *session.Session) (LockStatus, error) {
	for {
		waiters, err := l.ordered(Latest(ctx, s, s.Children, l.Path))
		if err != nil || len(waiters) == 0 {
			return LockStatus{}, err
		}
		first, err := Latest(ctx, s, s.Get, pathpkg.Join(l.Path, waiters[0]))
		if !errors.Is(err, session.ErrNoNode) {
			offset, _, offsetErr := readOffset(ctx, s)
			return LockStatus{Held: true, Holder: string(first.Data), Fence: first.Czxid + offset, Waiting: len(waiters) - 1}, cmp.Or(err, offsetErr)
		}
	}
}

// ordered puts the result of a listing in Curator's order.
func (l Lock) ordered(dir session.Node, err error) ([]string, error) {
	if err != nil {
		return nil, ignore(err, session.ErrNoNode)
	}
	// What has been stored here since we joined keeps nobody out, and is no reason to give up.
	dir.Children = slices.DeleteFunc(withoutReceipts(dir.Children), func(name string) bool { return useByChild(name) == useDirectory })
	if err := checkDirectory(l.Path, dir.Children, l.Recipe.use); err != nil {
		return nil, err
	}
	slices.SortFunc(dir.Children, func(a, b string) int { return strings.Compare(l.digits(a), l.digits(b)) })
	return dir.Children, nil
}

func (l Lock) digits(name string) string {
	return name[strings.LastIndex(name, l.Recipe.marker)+len(l.Recipe.marker):]
}

// lockNode is the node of one holder or waiter of a Lock, within one session.
type lockNode struct {
	Lock
	s *session.Session
	// prefix is the node's name without the digits. It is unique, so that a node
	// can be found when the reply to its creation was lost.
	prefix string
	node   string // the path, once it is known
	unsure bool   // a reply was lost, so there may be nodes beside that one
}

func (ln *lockNode) acquire(ctx context.Context, id string, deadline time.Time) (*HeldLock, error) {
	if err := checkBeforeJoining(ctx, ln.s, ln.Path, ln.Recipe.use); err != nil {
		return nil, err
	}
	// An abandoned create could land after leave has looked for it, and would block
	// the queue for as long as the session lasts.
	if err := ln.join(context.WithoutCancel(ctx), id); err != nil {
		return nil, err
	}
	if n, err := strconv.Atoi(ln.digits(ln.node)); err != nil || n < 0 || n == math.MaxInt32 {
		return nil, fmt.Errorf("%s has used up its sequence numbers; remove it while nobody holds it", ln.Path)
	}
	if err := watchUntil(ctx, ln.s, deadline, ln.isFirst); err != nil {
		return nil, err
	}
	return startHolding(ctx, ln, deadline)
}

func (ln *lockNode) join(ctx context.Context, id string) (err error) {
	spec := session.Spec{Kind: session.Ephemeral, Sequential: true, Data: []byte(id), Parents: session.Container}
	for {
		ln.node, err = ln.s.Create(ctx, pathpkg.Join(ln.Path, ln.prefix), spec)
		if !errors.Is(err, session.ErrInterrupted) {
			return err
		}
		ln.unsure = true
		own, err := ln.own(ctx)
		if err != nil {
			return err
		}
		if len(own) > 0 {
			ln.node = slices.Min(own)
			return nil
		}
	}
}

// own lists the paths of the nodes with our prefix.
func (ln *lockNode) own(ctx context.Context) (paths []string, err error) {
	dir, err := Latest(ctx, ln.s, ln.s.Children, ln.Path)
	for _, name := range dir.Children {
		if strings.HasPrefix(name, ln.prefix) {
			paths = append(paths, pathpkg.Join(ln.Path, name))
		}
	}
	return paths, ignore(err, session.ErrNoNode)
}

// isFirst watches the member just ahead, if there is one, so that a release
// wakes a single waiter.
func (ln *lockNode) isFirst(ctx context.Context, w *session.Watcher) (bool, error) {
	for {
		waiters, err := ln.ordered(ln.s.Children(ctx, ln.Path))
		if err != nil {
			return false, err
		}
		place := slices.IndexFunc(waiters, func(name string) bool { return strings.HasPrefix(name, ln.prefix) })
		if place < 0 {
			return false, errRemoved
		}
		if place == 0 {
			ln.node = pathpkg.Join(ln.Path, waiters[0])
			return true, nil
		}
		if _, err := ln.s.WatchData(ctx, pathpkg.Join(ln.Path, waiters[place-1]), w); !errors.Is(err, session.ErrNoNode) {
			return false, err
		}
	}
}

// leave removes our nodes. The server removes those of a lost session.
func (ln *lockNode) leave(ctx context.Context) (err error) {
	var paths []string
	switch {
	case ln.unsure:
		paths, err = ln.own(ctx)
	case ln.node != "":
		paths = []string{ln.node}
	}
	for _, path := range paths {
		err = errors.Join(err, deleteIfExists(ctx, ln.s, path))
	}
	return ignore(err, session.ErrLost)
}

// ProcessID is an id by which a person can find this process.
func ProcessID() string {
	host, _ := os.Hostname() // the number alone is still of use
	return fmt.Sprintf("%s:%d", host, os.Getpid())
}
