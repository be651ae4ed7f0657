package registrar_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/registrar"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const ordersDir = "/dubbo/orders/providers"

// runRegistrar starts one, with a session of its own, for 127.0.0.1:80.
func runRegistrar(t *testing.T, addr, chroot string) *registrar.Registrar {
	log := slog.New(slog.NewTextHandler(t.Output(), nil))
	client := registrar.RunClient(t, addr, chroot, log)
	r := registrar.New(client, registry.Layout{Dubbo: "/dubbo", Curator: "/services"}, "orders", registry.AddressOf(netip.MustParseAddrPort("127.0.0.1:80")), log)
	var running sync.WaitGroup
	running.Go(func() { r.Run(t.Context()) })
	t.Cleanup(running.Wait)
	return r
}

func orders(weight int, formats ...registry.Format) *registry.Registration {
	return &registry.Registration{Service: registry.Service{Name: "orders", Protocol: registry.HTTP, Weight: weight, Formats: formats}, Started: time.UnixMilli(1767225600000)}
}

func setAndConfirm(t *testing.T, r *registrar.Registrar, want *registry.Registration) {
	t.Helper()
	if want == nil {
		r.Withdraw(registry.CauseDrain)
	} else {
		r.SetDesired(want)
	}
	ctx, cancel := context.WithTimeout(t.Context(), 30*time.Second)
	defer cancel()
	if _, err := r.AwaitConfirmed(ctx); err != nil {
		t.Fatal(err)
	}
}

func TestNodesFollowTheDesiredState(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	r, o := runRegistrar(t, addr, chroot), zktest.Observe(t, addr+chroot)
	setAndConfirm(t, r, nil)
	if got := o.Children(""); !slices.Equal(got, []string{"zksidecar"}) {
		t.Errorf("an unhealthy service created %v", got)
	}

	setAndConfirm(t, r, orders(100, registry.FormatDubbo))
	_, marks, _ := o.Conn.Exists(chroot + registry.DefaultLayout.Marks("orders"))
	want := url.QueryEscape("http://127.0.0.1:80/orders?application=orders&group=zksidecar&interface=orders&side=provider" +
		"&timestamp=1767225600000&warmup=0&weight=100&zksidecar_marks=" + registry.MarksID(*marks) + "&seq=0000000000")
	if got := o.Children(ordersDir); !slices.Equal(got, []string{want}) {
		t.Errorf("got %v, want %s", got, want)
	}

	// Nodes that are not sequential, or have another port, are somebody else's.
	others := []string{url.QueryEscape("http://127.0.0.1:80/orders?a=b"), url.QueryEscape("http://127.0.0.1:8080/orders?seq=0000000007")}
	for _, other := range others {
		o.Put(ordersDir+"/"+other, "")
	}
	for _, step := range []struct {
		want           *registry.Registration
		dubbo, curator int
	}{
		{orders(200, registry.FormatDubbo, registry.FormatCurator), 1, 1}, {orders(300, registry.FormatCurator), 0, 1}, {orders(300, registry.FormatDubbo), 1, 0}, {nil, 0, 0},
	} {
		setAndConfirm(t, r, step.want)
		if d, c := o.Children(ordersDir), o.Children("/services/orders"); len(d) != step.dubbo+len(others) || len(c) != step.curator {
			t.Errorf("%+v: %v and %v", step.want, d, c)
		}
	}
}

func TestChangeLeavesNoGap(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	r, o := runRegistrar(t, addr, chroot), zktest.Observe(t, addr+chroot)
	setAndConfirm(t, r, orders(100, registry.FormatDubbo))
	setAndConfirm(t, r, orders(200, registry.FormatDubbo))
	_, dir, _ := o.Conn.Exists(chroot + ordersDir)
	_, node, _ := o.Conn.Exists(chroot + ordersDir + "/" + o.Children(ordersDir)[0])
	if dir.NumChildren != 1 || dir.Pzxid <= node.Czxid {
		t.Errorf("the old node must go after the new one is made: %+v, %+v", dir, node)
	}
}

func TestTwoSidecarsOnOneAddressReportItAndDoNotKeepDeletingEachOther(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	first, second, o := runRegistrar(t, addr, chroot), runRegistrar(t, addr, chroot), zktest.Observe(t, addr+chroot)
	setAndConfirm(t, first, orders(100, registry.FormatDubbo))
	setAndConfirm(t, second, orders(100, registry.FormatDubbo))
	zktest.Eventually(t, "both see the conflict", func() bool {
		return errors.Is(first.Status().Problem, registrar.ErrConflict) && errors.Is(second.Status().Problem, registrar.ErrConflict)
	})
	if _, dir, _ := o.Conn.Exists(chroot + ordersDir); dir.NumChildren != 2 || dir.Cversion != 4 {
		t.Errorf("want three creates and one delete: %+v", dir)
	}
}

func TestRefusalIsReportedAndRetried(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o := zktest.Observe(t, addr+chroot)
	if _, err := o.Conn.Create(chroot+"/dubbo", nil, 0, zk.WorldACL(zk.PermRead|zk.PermAdmin)); err != nil {
		t.Fatal(err)
	}
	r := runRegistrar(t, addr, chroot)
	r.SetDesired(orders(100, registry.FormatDubbo))
	zktest.Eventually(t, "it is refused", func() bool { return r.Status().Problem != nil })
	if problem := r.Status().Problem.Error(); !strings.Contains(problem, ordersDir) || !strings.Contains(problem, "--zk-auth-file") {
		t.Error(problem)
	}
	if _, err := o.Conn.SetACL(chroot+"/dubbo", zk.WorldACL(zk.PermAll), -1); err != nil {
		t.Fatal(err)
	}
	setAndConfirm(t, r, orders(100, registry.FormatDubbo))
}

func TestStatusIsTrueWhileRequestsAreRefused(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	r, o := runRegistrar(t, addr, chroot), zktest.Observe(t, addr+chroot)
	setAndConfirm(t, r, orders(100, registry.FormatDubbo))
	if _, err := o.Conn.SetACL(chroot+ordersDir, zk.WorldACL(zk.PermAll&^zk.PermCreate), -1); err != nil {
		t.Fatal(err)
	}
	r.SetDesired(orders(200, registry.FormatDubbo))
	zktest.Eventually(t, "the new node is refused", func() bool { return r.Status().Problem != nil })
	if nodes := r.Status().Nodes; len(nodes) != 1 {
		t.Errorf("the old node is still there, and the status has %v", nodes)
	}
	o.Remove(ordersDir + "/" + o.Children(ordersDir)[0])
	zktest.Eventually(t, "the status has no node", func() bool { return len(r.Status().Nodes) == 0 })
}

func TestOneRootRefusingLeavesOneNodeInEach(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	r, o := runRegistrar(t, addr, chroot), zktest.Observe(t, addr+chroot)
	setAndConfirm(t, r, orders(100, registry.FormatDubbo, registry.FormatCurator))
	if _, err := o.Conn.SetACL(chroot+"/services/orders", zk.WorldACL(zk.PermAll&^zk.PermCreate), -1); err != nil {
		t.Fatal(err)
	}
	changed := orders(200, registry.FormatDubbo, registry.FormatCurator)
	changed.Started = changed.Started.Add(time.Second)
	r.SetDesired(changed)
	zktest.Eventually(t, "the Curator node is refused", func() bool { return r.Status().Problem != nil })
	if d, c := o.Children(ordersDir), o.Children("/services/orders"); len(d) != 1 || !strings.Contains(d[0], "weight%3D200") || len(c) != 1 {
		t.Errorf("got %v and %v", d, c)
	}
}

func TestTwoSidecarsDoNotKeepDeletingEachOtherWhileOneRootRefuses(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o := zktest.Observe(t, addr+chroot)
	if _, err := o.Conn.Create(chroot+"/services", nil, 0, zk.WorldACL(zk.PermRead)); err != nil {
		t.Fatal(err)
	}
	for range 2 {
		r := runRegistrar(t, addr, chroot)
		r.SetDesired(orders(100, registry.FormatDubbo, registry.FormatCurator))
		zktest.Eventually(t, "the Curator node is refused", func() bool { return r.Status().Problem != nil })
	}
	zktest.Eventually(t, "the first is back", func() bool { return len(o.Children(ordersDir)) == 2 })
	time.Sleep(registrar.RetryRefusal + 200*time.Millisecond)
	if _, dir, _ := o.Conn.Exists(chroot + ordersDir); dir.Cversion != 4 {
		t.Errorf("want three creates and one delete: %+v", dir)
	}
}

func TestFailedReadOfARuleIsRetriedAndEnablesNothing(t *testing.T) {
	for _, code := range []int32{-127, -199} { // throttled, and a code that no release has
		t.Run(fmt.Sprint(code), func(t *testing.T) {
			t.Parallel()
			addr, chroot := zktest.Shared(t)
			relay, o := zktest.NewRelay(t, addr), zktest.Observe(t, addr+chroot)
			r := runRegistrar(t, relay.Addr, chroot)
			o.Put(applicationRule, disableAll)
			for _, op := range []zktest.Op{zktest.OpGetData, zktest.OpCreate} {
				relay.Fail(op, 2, code)
			}
			setAndConfirm(t, r, orders(100, registry.FormatDubbo))
			if nodes := o.Children(ordersDir); len(nodes) != 1 || !strings.Contains(nodes[0], "disabled%3Dtrue") || !strings.HasSuffix(nodes[0], "0000000000") {
				t.Errorf("want a first node that is disabled, got %q", nodes)
			}
		})
	}
}
