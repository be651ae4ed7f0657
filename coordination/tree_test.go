package coordination_test

import (
	"fmt"
	"slices"
	"testing"

	"github.com/go-zookeeper/zk"
	"github.com/google/go-cmp/cmp"

	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// putWideTree fills /t with more directories than a walk lists at once. The last has more
// children than it lists ahead. The paths come in the order of a walk.
func putWideTree(w *fixture) (paths []string) {
	for dir := range 70 {
		paths = append(paths, fmt.Sprintf("/t/%02d", dir))
		for leaf := range 2 + dir/69*1100 {
			paths = append(paths, fmt.Sprintf("/t/%02d/%04d", dir, leaf))
		}
	}
	w.Put("/t", "")
	var creates []any
	for _, path := range paths {
		creates = append(creates, &zk.CreateRequest{Path: w.Chroot + path, Acl: zk.WorldACL(zk.PermAll)})
	}
	must(w.Conn.Multi(creates...))
	return paths
}

func TestAWalkListsABoundedPartAheadAndKeepsTheOrder(t *testing.T) {
	w := newFixture(t)
	want, p := putWideTree(w), w.newClient()
	before := p.Traffic().Requests[zktest.OpChildren]
	var got []string
	var ahead []int
	wantErr(t, coordination.Walk(t.Context(), p.s, "/t", func(path string, err error) error {
		got = append(got, path)
		ahead = append(ahead, p.Traffic().Requests[zktest.OpChildren]-before-1-len(got))
		return err
	}), nil)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Error(diff)
	}
	if most, last := slices.Max(ahead), ahead[len(ahead)-1]; most < 100 || most > 300 || last != 0 {
		t.Errorf("listed up to %d nodes ahead, and %d more than there are", most, last)
	}
}

func TestDeletingAWideTree(t *testing.T) {
	w := newFixture(t)
	putWideTree(w)
	p := w.newClient()
	must(w.Conn.SetACL(w.Chroot+"/t/30", zk.WorldACL(zk.PermAll&^zk.PermDelete), -1))
	wantErr(t, coordination.DeleteTree(t.Context(), p.s, "/t", session.AnyVersion), session.ErrNoAuth)
	if left := w.Children("/t/30"); len(left) != 2 {
		t.Errorf("/t/30 holds %v", left)
	}

	must(w.Conn.SetACL(w.Chroot+"/t/30", zk.WorldACL(zk.PermAll), -1))
	lost := p.LoseReply(zktest.OpDelete)
	wantErr(t, coordination.DeleteTree(t.Context(), p.s, "/t", session.AnyVersion), nil)
	receive(t, lost)
	if exists, _, err := w.Conn.Exists(w.Chroot + "/t"); exists || err != nil {
		t.Errorf("/t is still there: %v", err)
	}
}
