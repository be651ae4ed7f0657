package session_test

import (
	"errors"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// cacheOwner refreshes caches only when it is signalled, so each step of a test needs an event.
type cacheOwner struct {
	*zktest.Observer
	t       *testing.T
	relay   *zktest.Relay
	client  *session.Client
	watcher *session.Watcher
	refresh func(session.Round) error
}

func newCacheOwner(t *testing.T) *cacheOwner {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	return ownCaches(t, addr, chroot)
}

func ownCaches(t *testing.T, addr, chroot string) *cacheOwner {
	o := &cacheOwner{Observer: zktest.Observe(t, addr+chroot), t: t, relay: zktest.NewRelay(t, addr)}
	o.Put("/root", "")
	o.client = run(t, o.relay.Addr+chroot, session.Options{})
	o.watcher = o.client.NewWatcher()
	o.watcher.Notify("/")
	t.Cleanup(o.watcher.Close)
	return o
}

func (o *cacheOwner) round(periodic bool) error {
	return o.refresh(session.Round{Session: connected(o.t, o.client), Watcher: o.watcher, Periodic: periodic})
}

func (o *cacheOwner) await(what string, holds func() bool) {
	o.t.Helper()
	for !holds() {
		select {
		case <-o.watcher.C:
		case <-time.After(15 * time.Second):
			o.t.Fatalf("no event came, and not yet: %s", what)
		}
		if err := o.round(false); err != nil {
			o.watcher.Notify("/")
		}
	}
}

func TestOnlyNewNamesAreParsed(t *testing.T) {
	o := newCacheOwner(t)
	var parsed []string
	dir := session.DirCache[bool]{Path: "/root", Parse: func(name string) bool { parsed = append(parsed, name); return true }}
	o.refresh = func(r session.Round) error { return dir.Refresh(t.Context(), r) }
	o.Put("/root/a", "")
	o.Put("/root/b", "")
	o.await("a and b", func() bool { return len(dir.Children) == 2 })
	o.Remove("/root/a")
	o.Put("/root/c", "")
	o.await("c", func() bool { return dir.Children["c"] })
	slices.Sort(parsed)
	if !slices.Equal(parsed, []string{"a", "b", "c"}) || len(dir.Children) != 2 {
		t.Errorf("parsed %v, kept %v", parsed, dir.Children)
	}
}

func TestNodeCacheKeepsTheLastGoodValue(t *testing.T) {
	o := newCacheOwner(t)
	node := session.NodeCache[int]{Path: "/root/n", Parse: func(data []byte) (int, error) { return strconv.Atoi(string(data)) }}
	o.refresh = func(r session.Round) error { return node.Refresh(t.Context(), r) }
	o.await("it is missing", node.Current)
	o.Put("/root/n", "1")
	o.await("1", func() bool { return node.Value == 1 })
	o.Put("/root/n", "one")
	o.await("a problem", func() bool { return node.Problem != nil })

	o.relay.Fail(zktest.OpGetData, 1, -199)
	if err := o.round(true); err == nil || node.Value != 1 || node.Current() {
		t.Errorf("a failed read gave %v and %d", err, node.Value)
	}
	must(o.Conn.SetACL(o.Chroot+"/root/n", zk.WorldACL(zk.PermAll&^zk.PermRead), -1))
	if err := o.round(false); err != nil || node.Value != 1 || !errors.Is(node.Problem, session.ErrNoAuth) {
		t.Errorf("a forbidden read gave %v, %d and %v", err, node.Value, node.Problem)
	}
	must(0, o.Conn.Delete(o.Chroot+"/root/n", -1))
	if err := o.round(false); err != nil || node.Value != 0 || node.Problem != nil || node.Exists() {
		t.Errorf("a missing node gave %v, %d and %v", err, node.Value, node.Problem)
	}
}

func TestPeriodicRoundFindsALostEventAndOtherwiseListsNothing(t *testing.T) {
	o := newCacheOwner(t)
	dir := session.DirCache[struct{}]{Path: "/root"}
	o.refresh = func(r session.Round) error { return dir.Refresh(t.Context(), r) }
	o.await("a listing", dir.Current)
	before := o.relay.Traffic().Requests[zktest.OpChildren]
	if err := o.round(true); err != nil || o.relay.Traffic().Requests[zktest.OpChildren] != before {
		t.Errorf("an unchanged directory was listed: %v", err)
	}
	o.relay.DropEvents(true)
	o.Put("/root/a", "")
	zktest.Eventually(t, "the child is found", func() bool { return o.round(true) == nil && len(dir.Children) == 1 })
}
