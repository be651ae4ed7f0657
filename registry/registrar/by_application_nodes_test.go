package registrar_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func token(value string) registry.Param { return registry.Param{Key: "token", Value: value} }

// awaitTokens waits until the revisions hold exactly these tokens, in order.
func (f fixture) awaitTokens(want ...string) {
	f.t.Helper()
	zktest.Eventually(f.t, "the revisions have the tokens "+strings.Join(want, " "), func() bool {
		var got []string
		for _, revision := range f.Children(revisionsDir) {
			data, _, _ := f.Conn.Get(f.Chroot + revisionsDir + "/" + revision) // it may have just gone
			_, value, _ := strings.Cut(string(data), `"token":"`)
			value, _, _ = strings.Cut(value, `"`)
			got = append(got, value)
		}
		return slices.Equal(slices.Sorted(slices.Values(got)), want)
	})
}

func TestRevisionGoesWithItsLastInstance(t *testing.T) {
	t.Parallel()
	addr := zktest.Start(t, zktest.Options{JVMFlags: []string{"-Dznode.container.checkIntervalMs=20"}}).ConnectString()
	f := fixture{Observer: zktest.Observe(t, addr), t: t, addr: addr}
	first, _ := f.sidecar(1, token("old"))
	second, _ := f.sidecar(2, token("old"))
	f.awaitTokens("old")

	first.SetDesired(registration(token("new")))
	f.awaitTokens("new", "old")
	second.SetDesired(registration(token("new")))
	f.awaitTokens("new")
	first.Withdraw(registry.CauseDrain)
	f.confirm(first)
	t.Run("a session that ends", func(t *testing.T) {
		f := fixture{Observer: f.Observer, t: t, addr: addr}
		f.sidecar(3, token("other"))
		f.awaitTokens("new", "other")
	})
	f.awaitTokens("new")
	second.Withdraw(registry.CauseDrain)
	f.awaitTokens()
	second.SetDesired(registration(token("new")))
	f.awaitTokens("new")
	f.await("127.0.0.1:2")

	// From here on, the write that follows the revision's is refused.
	f.setACL(ownDir+"/127.0.0.1:2", zk.WorldACL(zk.PermRead))
	f.setACL(ownDir, zk.WorldACL(zk.PermRead|zk.PermDelete))
	for _, next := range []string{"refused", "refused-too"} {
		second.SetDesired(registration(token(next)))
		f.awaitTokens(next)
	}
	second.Withdraw(registry.CauseDrain)
	f.awaitTokens()
}

func TestOpenDirectoryIsNoWayAroundTheProvidersACL(t *testing.T) {
	// The sidecars here have no credentials, and get in by their address.
	private := []zk.ACL{{Scheme: "ip", ID: "127.0.0.1", Perms: zk.PermAll}}
	readable, open := append(zk.WorldACL(zk.PermRead), private...), zk.WorldACL(zk.PermAll)
	for name, c := range map[string]struct {
		providers, services, metadata []zk.ACL
		meta                          []registry.Param
		registers                     bool
	}{
		"all are private":         {private, private, private, []registry.Param{token("t")}, true},
		"all are readable":        {readable, readable, readable, []registry.Param{token("t")}, true},
		"open applications":       {readable, open, readable, nil, false},
		"open metadata":           {readable, readable, open, nil, false},
		"a token would be public": {private, private, readable, []registry.Param{token("t")}, false},
		"nothing is secret":       {private, private, readable, nil, true},
	} {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t)
			for dir, acl := range map[string][]zk.ACL{providersDir: c.providers, "/services": c.services, "/dubbo/metadata": c.metadata} {
				f.Put(dir, "")
				f.setACL(dir, acl)
			}
			f.sidecar(1, c.meta...)
			if written := len(f.Children(ownDir)) + len(f.Children(revisionsDir)) + len(f.Children("/dubbo/mapping")); c.registers && written != 3 || !c.registers && written != 0 {
				t.Errorf("%d of the three nodes were written", written)
			}
		})
	}
}
