package coordination_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"
	"github.com/google/go-cmp/cmp"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
)

func sweep(t *testing.T, s *session.Session, sw coordination.Sweep) (swept []string, progress *coordination.SweepProgress) {
	t.Helper()
	progress = &coordination.SweepProgress{}
	wantErr(t, sw.Run(t.Context(), s, progress, func(path string) { swept = append(swept, path) }), nil)
	return swept, progress
}

func tree(t *testing.T, s *session.Session, path string) (paths []string) {
	t.Helper()
	wantErr(t, coordination.Walk(t.Context(), s, path, func(path string, _ error) error {
		paths = append(paths, path)
		return nil
	}), nil)
	return paths
}

func TestASweepTakesOnlyOldEmptyDirectories(t *testing.T) {
	w := newFixture(t)
	s := w.newClient().s
	w.Put("/l/a/b/c", "")
	w.Put("/l/data", "x")
	w.Put("/l/data/empty", "")
	w.Put("/l/dubbo/orders/providers", "")
	w.Put("/l/held", "")
	must(w.Conn.Create(w.Chroot+"/l/held/lock-1", nil, zk.FlagEphemeral, zk.WorldACL(zk.PermAll)))
	must(w.Conn.Create(w.Chroot+"/l/private", nil, 0, zk.DigestACL(zk.PermAll, "other", "secret")))
	before := tree(t, s, "/l")

	sw := coordination.Sweep{Path: "/l", OlderThan: time.Hour, Delete: true, Exclude: []string{"/l/dubbo"}}
	if swept, _ := sweep(t, s, sw); swept != nil {
		t.Errorf("swept the young %v", swept)
	}
	sw.OlderThan = 0
	want := []string{"/l/a", "/l/a/b", "/l/a/b/c", "/l/data/empty"}
	for _, sw.Delete = range []bool{false, true} {
		if diff := cmp.Diff(before, tree(t, s, "/l")); diff != "" {
			t.Fatalf("the tree has changed:\n%s", diff)
		}
		swept, progress := sweep(t, s, sw)
		if slices.Index(swept, "/l/a/b/c") > slices.Index(swept, "/l/a") || !slices.Equal(slices.Sorted(slices.Values(swept)), want) || progress.Denied.Load() != 1 {
			t.Errorf("swept %v, with %d denied", swept, progress.Denied.Load())
		}
	}
	kept := slices.DeleteFunc(before, func(path string) bool { return slices.Contains(want, path) })
	if diff := cmp.Diff(kept, tree(t, s, "/l")); diff != "" {
		t.Error(diff)
	}
}

func TestASweepKeepsWhatCameIntoUseAfterItWasRead(t *testing.T) {
	w := newFixture(t)
	w.Put("/l/written/leaf", "")
	w.Put("/l/joined/leaf", "")
	// A parent is read before its children go, and deleted after.
	err := coordination.Sweep{Path: "/l", Delete: true}.Run(t.Context(), w.newClient().s, &coordination.SweepProgress{}, func(path string) {
		if strings.HasPrefix(path, "/l/written") {
			w.Put("/l/written", "x")
		} else {
			w.Put("/l/joined/new", "")
		}
	})
	if got := w.Children("/l"); err != nil || len(got) != 2 {
		t.Errorf("/l holds %v: %v", got, err)
	}
}

func TestPathsThatCannotBeSwept(t *testing.T) {
	for _, sw := range []coordination.Sweep{
		{Path: "/"}, {Path: "/", Chroot: "/app"}, {Path: "locks"}, {Path: "/zookeeper/quota"}, {Path: "/quota", Chroot: "/zookeeper"},
		{Path: "/dubbo"}, {Path: "/dubbo/orders"}, {Path: "/orders", Chroot: "/dubbo"}, {Path: "/zksidecar/config"},
	} {
		sw.Exclude = []string{"/dubbo"}
		if sw.Validate() == nil {
			t.Errorf("%+v is allowed", sw)
		}
	}
	wantErr(t, coordination.Sweep{Path: "/dubbo-locks", Exclude: []string{"/dubbo"}}.Validate(), nil)
}

func TestASweepOfAWideTree(t *testing.T) {
	w := newFixture(t)
	const dirs, each = 20, 100
	for dir := range dirs {
		w.Put(fmt.Sprint("/l/", dir), "")
		var creates []any
		for i := range each {
			creates = append(creates, &zk.CreateRequest{Path: fmt.Sprintf("%s/l/%d/%d", w.Chroot, dir, i), Acl: zk.WorldACL(zk.PermAll)})
		}
		must(w.Conn.Multi(creates...))
	}
	swept, _ := sweep(t, w.newClient().s, coordination.Sweep{Path: "/l", Delete: true})
	if len(swept) != dirs*(each+1) || !slices.Equal(tree(t, w.newClient().s, "/"), []string{"/l"}) {
		t.Errorf("swept %d nodes, and left %v", len(swept), w.Children("/l"))
	}
}
