package session_test

import (
	"errors"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// followData follows /root, and keeps the data of each child.
func (o *cacheOwner) followData() *session.DirCache[*string] {
	dir := &session.DirCache[*string]{Path: "/root", HasData: true, Parse: func(string) *string { return new("") }}
	o.refresh = func(r session.Round) error {
		return errors.Join(dir.Refresh(o.t.Context(), r),
			dir.RefreshData(o.t.Context(), r, nil, func(child *string, got session.Node, _ error) { *child = string(got.Data) }))
	}
	return dir
}

func (o *cacheOwner) awaitData(dir *session.DirCache[*string], name, want string) {
	o.t.Helper()
	o.await(name+" is "+want, func() bool { return dir.Children[name] != nil && *dir.Children[name] == want })
}

func (o *cacheOwner) requests(op zktest.Op) int { return o.relay.Traffic().Requests[op] }

// needPersistentWatches comes after the first Refresh.
func (o *cacheOwner) needPersistentWatches() {
	if o.client.Status().Watches == session.PersistentWatches {
		return
	}
	if os.Getenv("ZKTEST_SERVER") == "" {
		o.t.Fatal("the installed server should have persistent watches")
	}
	o.t.Skip("this server has no persistent watches")
}

func TestChangeCostsNoListing(t *testing.T) {
	o := newCacheOwner(t)
	dir := o.followData()
	o.await("a listing", dir.Current)
	o.needPersistentWatches()
	o.Put("/root/a", "1")
	o.Put("/root/a/below", "")
	o.awaitData(dir, "a", "1")
	o.Put("/root/a", "2")
	o.awaitData(dir, "a", "2")
	o.Remove("/root/a")
	o.await("no child", func() bool { return len(dir.Children) == 0 })
	if err := o.round(true); err != nil || o.requests(zktest.OpChildren) != 1 {
		t.Errorf("%d listings, and the error %v", o.requests(zktest.OpChildren), err)
	}
}

func TestNoPartOfATransactionIsShown(t *testing.T) {
	o := newCacheOwner(t)
	o.Put("/root/0", "")
	dir := session.DirCache[struct{}]{Path: "/root"}
	o.refresh = func(r session.Round) error {
		err := dir.Refresh(t.Context(), r)
		if err == nil && len(dir.Children) != 1 {
			t.Errorf("the children are %q", dir.Names())
		}
		return err
	}
	o.await("a listing", dir.Current)
	o.relay.SpaceEvents(10 * time.Millisecond)
	for n := range 6 {
		ops := []any{
			&zk.DeleteRequest{Path: fmt.Sprint(o.Chroot, "/root/", n), Version: -1},
			&zk.CreateRequest{Path: fmt.Sprint(o.Chroot, "/root/", n+1), Acl: zk.WorldACL(zk.PermAll)},
		}
		must(o.Conn.Multi(ops[n%2], ops[1-n%2]))
		o.await("the next child", func() bool { _, found := dir.Children[fmt.Sprint(n+1)]; return found })
	}
}

func TestClosingRemovesThePersistentWatch(t *testing.T) {
	o := newCacheOwner(t)
	dir := o.followData()
	o.await("a listing", dir.Current)
	o.needPersistentWatches()
	addr, _ := zktest.Shared(t)
	watched := func() bool { return strings.Contains((&zktest.Server{Addr: addr}).Ask("wchp"), o.Chroot+"/root\n") }
	zktest.Eventually(t, "the server has the watch", watched)
	o.watcher.Close()
	zktest.Eventually(t, "the watch is gone", func() bool { return !watched() })
}

func TestThrottledWatchIsAddedAgain(t *testing.T) {
	o := newCacheOwner(t)
	dir := o.followData()
	o.await("a listing", dir.Current)
	dir.Close()
	o.relay.Throttle(zktest.OpAddWatch, 3)
	must(0, o.round(false))
	for _, text := range []string{"created", "changed"} {
		o.Put("/root/a", text)
		o.awaitData(dir, "a", text)
	}
}

// Before 3.9, a recursive watch replaces the session's watch on the children, and does not give its event.
func TestOneTimeWatchOnChildrenFiresBesideAPersistentOne(t *testing.T) {
	o := newCacheOwner(t)
	other := o.client.NewWatcher()
	defer other.Close()
	// watchOnce does as the registrar does, which watches again when it is signalled.
	var listed []string
	watchOnce := func() {
		other.Take()
		listed = must(connected(t, o.client).WatchChildren(t.Context(), "/root", other)).Children
	}
	watchOnce()
	dir := o.followData()
	o.await("a listing", dir.Current)
	for n := range 3 {
		if len(other.C) > 0 {
			watchOnce()
		}
		name := fmt.Sprint(n)
		o.Put("/root/"+name, "new")
		o.awaitData(dir, name, "new")
		zktest.Eventually(t, "the one-time watch has told of "+name, func() bool {
			if len(other.C) > 0 {
				watchOnce()
			}
			return len(listed) == n+1
		})
	}
}

func TestChildWithoutEventsIsFollowed(t *testing.T) {
	o := newCacheOwner(t)
	o.relay.HideEvents(o.Chroot + "/root/hidden")
	dir := o.followData()
	o.await("a listing", dir.Current)
	o.Put("/root/hidden", "first")
	o.awaitData(dir, "hidden", "first")

	// Before 3.9, a change uses up the watch that would tell of the next.
	o.Put("/root/a", "")
	o.awaitData(dir, "a", "")
	o.Remove("/root/hidden")
	o.await("it is gone", func() bool { return dir.Children["hidden"] == nil })
}
