package registrar_test

import (
	"context"
	"fmt"
	"log/slog"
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

const (
	providersDir = "/dubbo/a.B/providers"
	ownDir       = "/services/a.B@zksidecar"
	revisionsDir = "/dubbo/metadata/a.B@zksidecar"
	mappingNode  = "/dubbo/mapping/a.B"
)

type fixture struct {
	*zktest.Observer
	t             *testing.T
	addr          string
	external      bool
	consumerDelay time.Duration
}

func newFixture(t *testing.T) fixture {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	return fixture{Observer: zktest.Observe(t, addr+chroot), t: t, addr: addr}
}

// sidecar registers 127.0.0.1 with a port. stop ends the Registrar, and not its session.
func (f fixture) sidecar(port int, meta ...registry.Param) (r *registrar.Registrar, stop func()) {
	log := slog.New(slog.NewTextHandler(f.t.Output(), nil))
	client := registrar.RunClient(f.t, f.addr, f.Chroot, log)
	layout := registry.Layout{Dubbo: "/dubbo", Curator: "/services"}
	addr, _ := registry.ParseAddress(fmt.Sprint("127.0.0.1:", port))
	r = registrar.New(client, layout, "a.B", addr, log)
	r.SetConsumerDelay(f.consumerDelay)
	ctx, cancel := context.WithCancel(f.t.Context())
	var registering sync.WaitGroup
	registering.Go(func() { r.Run(ctx) })
	f.t.Cleanup(registering.Wait)
	r.Describe(registration(meta...).Service, f.external)
	r.SetDesired(registration(meta...))
	f.confirm(r)
	return r, func() { cancel(); registering.Wait() }
}

func registration(meta ...registry.Param) *registry.Registration {
	service := registry.Service{Name: "a.B", Protocol: registry.Dubbo, Weight: 100, Meta: meta, Formats: []registry.Format{registry.FormatDubbo}}
	return &registry.Registration{Service: service, Started: time.UnixMilli(1)}
}

func (f fixture) confirm(r *registrar.Registrar) {
	f.t.Helper()
	if _, err := r.AwaitConfirmed(f.t.Context()); err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) setACL(path string, acl []zk.ACL) {
	f.t.Helper()
	if _, err := f.Conn.SetACL(f.Chroot+path, acl, -1); err != nil {
		f.t.Fatal(err)
	}
}

func (f fixture) await(addresses ...string) {
	f.t.Helper()
	zktest.Eventually(f.t, fmt.Sprint("the application has ", addresses), func() bool {
		return slices.Equal(slices.Sorted(slices.Values(f.Children(ownDir))), addresses)
	})
}

func TestNodesFollowTheOtherProviders(t *testing.T) {
	f := newFixture(t)
	f.Put(mappingNode, "shop")
	first, _ := f.sidecar(1)
	f.sidecar(2)
	f.await("127.0.0.1:1", "127.0.0.1:2")
	if got, revisions := f.Get(mappingNode), f.Children(revisionsDir); got != "shop,a.B@zksidecar" || len(revisions) != 1 {
		t.Errorf("the mapping is %q, and the revisions are %q", got, revisions)
	}
	// To the others, this one looks like a sidecar of the first release.
	f.sidecar(3, registry.Param{Key: "register-mode", Value: "interface"})
	f.await()
	f.Put(providersDir+"/"+registry.JavaEscape("dubbo://127.0.0.1:4/a.B?application=shop&release=3.3.6"), "")
	f.Put("/services/shop/127.0.0.1:4", "")
	f.await("127.0.0.1:1", "127.0.0.1:2")

	first.Withdraw(registry.CauseDrain)
	f.confirm(first)
	if len(f.Children(ownDir)) != 1 {
		t.Error("a drain was confirmed while the node was there")
	}
	f.Remove("/services/shop")
	f.await()
}

func TestSidecarThatWaitsForAProviderToReturnIsNotHiddenByANewOne(t *testing.T) {
	f := newFixture(t)
	f.Put(dubbo2Provider, "")
	f.sidecar(1)
	f.Remove(dubbo2Provider)
	f.sidecar(2)
	f.await("127.0.0.1:1", "127.0.0.1:2")
}

func TestExternalAddressStaysWhileOneSidecarVouches(t *testing.T) {
	f := newFixture(t)
	f.external = true
	first, _ := f.sidecar(1)
	second, _ := f.sidecar(1)
	f.await("127.0.0.1:1")
	first.Withdraw(registry.CauseFailed)
	f.confirm(first)
	f.await("127.0.0.1:1")
	second.Withdraw(registry.CauseFailed)
	f.await()
}

func TestSuccessorTakesTheNodeAndRepairsAllThree(t *testing.T) {
	f := newFixture(t)
	_, stop := f.sidecar(1)
	_, before, _ := f.Conn.Exists(f.Chroot + ownDir + "/127.0.0.1:1")
	stop()
	f.sidecar(1)
	if _, after, _ := f.Conn.Exists(f.Chroot + ownDir + "/127.0.0.1:1"); after.EphemeralOwner == 0 || after.EphemeralOwner == before.EphemeralOwner {
		t.Fatalf("the node was %+v, and is %+v", before, after)
	}
	for _, path := range []string{ownDir + "/127.0.0.1:1", "/dubbo/mapping", "/dubbo/metadata"} {
		f.Remove(path)
	}
	zktest.Eventually(t, "the nodes are back", func() bool {
		return len(f.Children(ownDir))+len(f.Children("/dubbo/mapping"))+len(f.Children(revisionsDir)) == 3
	})
}

func TestRefusalStopsNoRegistrationAndIsToldToOtherSidecars(t *testing.T) {
	f := newFixture(t)
	f.Put(mappingNode, "shop")
	f.setACL(mappingNode, zk.WorldACL(zk.PermRead))
	r, _ := f.sidecar(1)
	zktest.Eventually(t, "the provider's node makes no promise", func() bool {
		nodes := f.Children(providersDir)
		return len(nodes) == 1 && !strings.Contains(nodes[0], "by_application")
	})
	f.await()
	r.Withdraw(registry.CauseDrain)
	zktest.Eventually(t, "no revision is in use", func() bool {
		return !slices.ContainsFunc(f.Children(revisionsDir), func(revision string) bool { return len(f.Children(revisionsDir+"/"+revision)) > 0 })
	})
}
