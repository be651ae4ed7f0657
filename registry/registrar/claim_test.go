package registrar_test

import (
	"errors"
	"log/slog"
	"net/netip"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/registrar"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// runRivals starts registrars with a session each. They have one address if external.
func runRivals(t *testing.T, addr, chroot string, n int, external bool) (rivals []*registrar.Registrar) {
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	for i := range n {
		at := registry.AddressOf(netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(80+i)))
		if external {
			at, _ = registry.ParseAddress("db.example.com:5432")
		}
		log := slog.New(slog.DiscardHandler)
		client := registrar.RunClient(t, addr, chroot, log)
		r := registrar.New(client, bothRoots, "orders", at, log)
		r.Describe(registry.Service{}, external)
		running.Go(func() { r.Run(t.Context()) })
		rivals = append(rivals, r)
	}
	return rivals
}

// race withdraws all the rivals, lets them claim at once, and counts those that won.
func race(t *testing.T, rivals []*registrar.Registrar, want func(i int) *registry.Registration) (holders int) {
	for _, r := range rivals {
		setAndConfirm(t, r, nil)
	}
	for i, r := range rivals {
		r.SetDesired(want(i))
	}
	for i, r := range rivals {
		setAndConfirm(t, r, want(i))
		if r.Status().Role == "" {
			holders++
		}
		if problem := r.Status().Problem; problem != nil {
			t.Fatal(problem)
		}
	}
	return holders
}

func TestOnlyOneOfRacingClaimsCreatesANode(t *testing.T) {
	t.Parallel()
	for name, external := range map[string]bool{"exclusive": false, "external": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			addr, chroot := zktest.Shared(t)
			rivals, o := runRivals(t, addr, chroot, 4, external), zktest.Observe(t, addr+chroot)
			// The rivals write different formats, and must still see each other.
			want := func(i int) *registry.Registration {
				want := orders(100, []registry.Format{registry.FormatDubbo, registry.FormatCurator}[i%2])
				want.Service.Exclusive = !external
				return want
			}
			for round := range 5 {
				holders := race(t, rivals, want)
				if dubbo, curator := o.Children(ordersDir), o.Children("/services/orders"); holders != 1 || len(dubbo)+len(curator) != 1 {
					t.Fatalf("round %d has %d holders, with %v and %v", round, holders, dubbo, curator)
				}
			}
		})
	}
}

func TestExclusiveIsNotRegisteredWithoutItsLock(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o := zktest.Observe(t, addr+chroot)
	o.Put(registry.DefaultLayout.Claim("orders"), "")
	if _, err := o.Conn.SetACL(chroot+registry.DefaultLayout.Claim("orders"), zk.WorldACL(zk.PermRead), -1); err != nil {
		t.Fatal(err)
	}
	r, want := runRivals(t, addr, chroot, 1, false)[0], orders(100, registry.FormatDubbo)
	want.Service.Exclusive = true
	r.SetDesired(want)
	zktest.Eventually(t, "the refusal is reported", func() bool { return errors.Is(r.Status().Problem, session.ErrNoAuth) })
	if nodes, problem := o.Children(ordersDir), r.Status().Problem; len(nodes) > 0 || !strings.Contains(problem.Error(), registry.DefaultLayout.Claim("orders")) {
		t.Errorf("the nodes are %v, and the problem is: %v", nodes, problem)
	}
}

func TestOnlyAPrimaryKeepsItsPlaceBesideAnInstanceThatIgnoresTheLock(t *testing.T) {
	t.Parallel()
	for _, kind := range []registry.Format{registry.FormatDubbo, registry.FormatCurator} {
		addr, chroot := zktest.Shared(t)
		rivals := runRivals(t, addr, chroot, 3, false)
		exclusive := func(weight int) *registry.Registration {
			want := orders(weight, kind)
			want.Service.Exclusive = true
			return want
		}
		setAndConfirm(t, rivals[0], exclusive(100))
		setAndConfirm(t, rivals[1], orders(100, kind))
		setAndConfirm(t, rivals[2], orders(100, kind))
		setAndConfirm(t, rivals[0], exclusive(7))
		if got := rivals[0].Status(); got.Role != "" || len(got.Nodes) != 1 || !errors.Is(got.Problem, registrar.ErrNotExclusive) {
			t.Errorf("%s: after a change of its weight, the primary has %+v", kind, got)
		}
		setAndConfirm(t, rivals[1], exclusive(100))
		if got := rivals[1].Status(); got.Role != registrar.RoleStandby || len(got.Nodes) != 0 {
			t.Errorf("%s: a listed instance that became exclusive has %+v", kind, got)
		}
	}
}

func TestAClaimNeedsNoRightToWriteTheCuratorDirectory(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o := zktest.Observe(t, addr+chroot)
	o.Put("/services/orders", "")
	if _, err := o.Conn.SetACL(chroot+"/services/orders", zk.WorldACL(zk.PermAll&^zk.PermWrite), -1); err != nil {
		t.Fatal(err)
	}
	r, want := runRivals(t, addr, chroot, 1, false)[0], orders(100, registry.FormatCurator)
	want.Service.Exclusive = true
	setAndConfirm(t, r, want)
	if got := r.Status(); len(got.Nodes) != 1 || got.Problem != nil {
		t.Errorf("the status is %+v", got)
	}
}

func TestAnExternalPrimaryStaysWhileAnotherSidecarVouchesForIt(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	o, standby := zktest.Observe(t, addr+chroot), runRivals(t, addr, chroot, 1, false)[0]
	holder := runRivals(t, addr, chroot, 1, true)[0]
	want := orders(100, registry.FormatDubbo)
	want.Service.Exclusive = true
	holder.Describe(want.Service, true)
	standby.Describe(want.Service, false)
	setAndConfirm(t, holder, want)
	setAndConfirm(t, standby, want)
	// This is the mark of a second sidecar, which is slower than the standby.
	mark := registry.DefaultLayout.Marks("orders") + "/db.example.com:5432,vouching,0000000099"
	o.Put(mark, "{}")

	setAndConfirm(t, holder, nil)
	time.Sleep(500 * time.Millisecond)
	if nodes := o.Children(ordersDir); len(nodes) > 0 {
		t.Fatalf("the standby has taken over: %v", nodes)
	}
	o.Remove(mark)
	zktest.Eventually(t, "the standby takes over", func() bool { return len(standby.Status().Nodes) == 1 })
}
