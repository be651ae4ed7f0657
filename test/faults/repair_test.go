//go:build faults

package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestRepair(t *testing.T) {
	t.Parallel()
	w := newCluster(t, scaledTimers)
	w.everySessionExpired()
	w.createReplyLost(w.instances[0])
	w.nodeDeleted(w.instances[1])
	w.parentDeleted()
	w.quickRestartThenDrain(w.instances[0])
	w.ensembleWiped()
	w.ensembleRestored()
}

func (w *cluster) everySessionExpired() {
	w.expire(w.hosts()...)
	w.repaired(time.Now(), "every session expired")
}

func (w *cluster) createReplyLost(in *instance) {
	w.command(in.host, "drain")
	before := in.Status().Session.ID
	lost := in.relays[in.server()].LoseReply(zktest.OpMulti) // the node is created with the deletion of the mark
	w.command(in.host, "resume")
	select {
	case <-lost:
	case <-time.After(30 * time.Second):
		w.t.Fatal("no create came")
	}
	since := time.Now()
	in.AwaitPhase(api.Registered)
	w.repaired(since, "reply lost")
	if in.Status().Session.ID != before {
		w.t.Error("a lost reply cost the session")
	}
}

func (w *cluster) nodeDeleted(in *instance) {
	o := zktest.Observe(w.t, w.zk.ConnectString())
	defer o.Conn.Close()
	_, port, _ := strings.Cut(in.service.Addr, ":")
	children := o.Children(providers)
	o.Remove(providers + "/" + children[slices.IndexFunc(children, func(c string) bool { return strings.Contains(c, "%3A"+port) })])
	w.repaired(time.Now(), "node deleted")
}

// parentDeleted runs without load: an operator who empties a service takes effect.
func (w *cluster) parentDeleted() {
	o := zktest.Observe(w.t, w.zk.ConnectString())
	defer o.Conn.Close()
	w.load.without(func() {
		o.Remove("/dubbo")
		w.repaired(time.Now(), "parent deleted")
	})
}

func (w *cluster) quickRestartThenDrain(in *instance) {
	o := zktest.Observe(w.t, w.zk.ConnectString())
	defer o.Conn.Close()
	// The old session must outlast all of this, or its end would hide a fault.
	in.Stop()
	in.Args = append(in.Args, "--session-timeout", "60s")
	in.Start()
	w.settled()
	in.Kill()
	in.Args = in.Args[:len(in.Args)-2]
	in.Start()
	zktest.Eventually(w.t, "it has registered again", func() bool {
		if !w.sees()() {
			w.t.Fatal("the restart left a gap")
		}
		return in.Status().Services[0].Phase == api.Registered
	})
	w.command(in.host, "drain")
	if got := w.listed(o); !slices.Equal(got, w.addrs(in)) {
		w.t.Errorf("after the drain ZooKeeper lists %v", got)
	}
	w.command(in.host, "resume")
	w.repaired(time.Now(), "quick restart")
}

func (w *cluster) ensembleWiped() {
	w.zk.Kill()
	for _, server := range w.zk.Servers {
		w.must(os.RemoveAll(server.DataDir()))
	}
	w.must(w.zk.Start())
	w.repaired(time.Now(), "ensemble wiped")
}

// ensembleRestored goes back to a copy in which one instance had no node and
// another had an older one. The copy has the sessions too, and they resume.
func (w *cluster) ensembleRestored() {
	missing, renewed := w.instances[0], w.instances[1]
	// Sessions that outlast three restarts of the servers, on a busy machine too.
	for _, h := range w.hosts() {
		w.load.without(func() {
			h.Stop()
			h.Args = slices.Insert(h.Args, 2+len(w.flags()), "--session-timeout", "3m")
			h.Start()
			w.settled()
		})
	}
	sessions := w.sessionIDs()
	w.command(missing.host, "drain")
	backup := w.t.TempDir()
	w.zk.Kill()
	for i, server := range w.zk.Servers {
		w.must(os.CopyFS(filepath.Join(backup, strconv.Itoa(i)), os.DirFS(server.DataDir())))
	}
	w.must(w.zk.Start())
	w.command(missing.host, "resume")
	w.command(renewed.host, "drain")
	w.command(renewed.host, "resume")
	w.settled()

	// The consumer comes back first, to a listing that has gone back in time.
	w.zk.Kill()
	for _, h := range w.hosts() {
		h.each((*zktest.Relay).Refuse)
	}
	for i, server := range w.zk.Servers {
		w.must(os.RemoveAll(server.DataDir()))
		w.must(os.CopyFS(server.DataDir(), os.DirFS(filepath.Join(backup, strconv.Itoa(i)))))
	}
	w.must(w.zk.Start())
	// A second election puts the ensemble's zxid past any that a client has seen.
	w.zk.Kill()
	w.must(w.zk.Start())
	w.consumer.each((*zktest.Relay).Heal)
	zktest.Eventually(w.t, "the consumer is back", func() bool { return !w.consumer.orders().Stale })
	w.throughout(time.Second, "the missing instance is held", w.sees())

	for _, in := range w.instances {
		in.each((*zktest.Relay).Heal)
	}
	w.repaired(time.Now(), "ensemble restored")
	if got := w.sessionIDs(); !slices.Equal(got, sessions) {
		w.t.Errorf("the sessions should have resumed: %v, then %v", sessions, got)
	}
}

func (w *cluster) sessionIDs() (ids []string) {
	for _, h := range w.hosts() {
		ids = append(ids, h.Status().Session.ID)
	}
	return ids
}
