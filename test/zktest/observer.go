package zktest

import (
	"errors"
	"io"
	"log"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
)

// Observer is a second, plain client, through which a test sees and changes
// ZooKeeper without the code under test. Its helpers fail the test on an error.
type Observer struct {
	// Conn knows nothing of Chroot; the helpers add it.
	Conn   *zk.Conn
	Chroot string
	t      testing.TB
}

// Observe connects an Observer to "host:port,host:port[/chroot]".
func Observe(t testing.TB, connect string) *Observer {
	t.Helper()
	servers, chroot, found := strings.Cut(connect, "/")
	if found {
		chroot = "/" + chroot
	}
	conn, _, err := zk.Connect(strings.Split(servers, ","), 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(conn.Close)
	Eventually(t, "the observer has a session", func() bool { return conn.State() == zk.StateHasSession })
	return &Observer{Conn: conn, Chroot: chroot, t: t}
}

// Put creates or replaces a persistent node, with its parents.
func (o *Observer) Put(path, data string) {
	o.t.Helper()
	path = o.Chroot + path
	for i := 1; i < len(path); i++ {
		if path[i] == '/' {
			_, _ = o.Conn.Create(path[:i], nil, 0, zk.WorldACL(zk.PermAll)) // a real failure shows below
		}
	}
	_, err := o.Conn.Create(path, []byte(data), 0, zk.WorldACL(zk.PermAll))
	if errors.Is(err, zk.ErrNodeExists) {
		_, err = o.Conn.Set(path, []byte(data), -1)
	}
	o.must("put", path, err)
}

// Get returns a node's data.
func (o *Observer) Get(path string) string {
	o.t.Helper()
	data, _, err := o.Conn.Get(o.Chroot + path)
	o.must("get", path, err)
	return string(data)
}

// Children lists a node's children, sorted. A missing node has none.
func (o *Observer) Children(path string) []string {
	o.t.Helper()
	children, _, err := o.Conn.Children(o.Chroot + path)
	if errors.Is(err, zk.ErrNoNode) {
		return nil
	}
	o.must("list", path, err)
	slices.Sort(children)
	return children
}

// Remove deletes a node and all below it, in one transaction, so that nobody
// can put a child back half-way.
func (o *Observer) Remove(path string) {
	o.t.Helper()
	_, err := o.Conn.Multi(o.deletions(path)...)
	o.must("remove", path, err)
}

func (o *Observer) deletions(path string) (ops []any) {
	for _, child := range o.Children(path) {
		ops = append(ops, o.deletions(path+"/"+child)...)
	}
	return append(ops, &zk.DeleteRequest{Path: o.Chroot + path, Version: -1})
}

func (o *Observer) must(verb, path string, err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatalf("observer: %s %s: %v", verb, path, err)
	}
}
