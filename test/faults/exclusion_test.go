//go:build faults

package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const statusLost = 125

func TestExclusion(t *testing.T) {
	q := startQuorum(t)
	for _, scenario := range []struct {
		name string
		run  func(*lockCase)
	}{
		{"the checker sees an overlap", (*lockCase).separateLocks},
		{"partition", (*lockCase).partition},
		{"partition of an elected leader", (*lockCase).leaderPartitioned},
		{"follower cut from its leader", (*lockCase).followerCutOff},
		{"lease on a follower cut from its leader", (*lockCase).leaseOnCutOffFollower},
		{"wrapper paused", (*lockCase).wrapperPaused},
		{"wrapper killed", (*lockCase).wrapperKilled},
		{"lost replies", (*lockCase).lostReplies},
		{"ZooKeeper elects a leader", (*lockCase).ensembleLeaderKilled},
	} {
		t.Run(scenario.name, func(t *testing.T) { scenario.run(q.newLockCase(t)) })
	}
}

func (c *lockCase) separateLocks() {
	c.start("lock", c.zk.ConnectString())
	c.path += "-other"
	c.start("lock", c.zk.ConnectString())
	zktest.Eventually(c.t, "the work overlaps", func() bool { return !slices.IsSorted(c.work()) })
}

// handOver starts a holder and a waiter, and expects the fault to pass the lock on.
func (c *lockCase) handOver(recipe, holderZK string, fault func(holder *rig.Process)) (holder, waiter *rig.Process) {
	holder = c.start(recipe, holderZK)
	c.awaitHolders(1)
	waiter = c.start(recipe, leaderOf(c.t, c.zk).Addr)
	c.awaitQueue(2)
	fault(holder)
	c.awaitHolders(2)
	return holder, waiter
}

func (c *lockCase) expectStopped(holder *rig.Process) {
	if status := holder.Wait(); status != statusLost || !strings.Contains(holder.Output(), "told to stop") {
		c.t.Errorf("the holder exited with %d", status)
	}
}

func (c *lockCase) partition() {
	relay := zktest.NewRelay(c.t, c.zk.Servers[c.follower()].Addr)
	holder, _ := c.handOver("lock", relay.Addr, func(*rig.Process) { relay.Stall() })
	c.expectStopped(holder)
}

func (c *lockCase) leaderPartitioned() {
	relay := zktest.NewRelay(c.t, c.zk.Servers[c.follower()].Addr)
	_, waiter := c.handOver("elect", relay.Addr, func(*rig.Process) { relay.Stall() })
	relay.Heal()
	c.awaitQueue(2)
	waiter.Signal(syscall.SIGINT)
	c.awaitHolders(3)
}

func (c *lockCase) followerCutOff() {
	follower := c.follower()
	holder, _ := c.handOver("lock", c.zk.Servers[follower].Addr, func(*rig.Process) { c.isolate(follower) })
	if mode := c.zk.Servers[follower].Mode(); mode != "follower" {
		c.t.Errorf("the follower had given up by then (mode %q), so this proved nothing", mode)
	}
	c.expectStopped(holder)
}

func (c *lockCase) leaseOnCutOffFollower() {
	follower := c.follower()
	sidecar := rig.StartSidecar(c.t, c.zk.Servers[follower].Addr, "--session-timeout", c.timeout.String())
	var (
		lease    api.Lease
		promised time.Time
	)
	ask := func(method, query string) (status int) {
		asked := time.Now()
		status, body := rig.Fetch(c.t, method, "http://"+sidecar.Admin+"/v1/locks/job?"+query)
		if status == http.StatusOK && json.Unmarshal([]byte(body), &lease) == nil {
			promised = asked.Add(time.Duration(lease.TTLMillis) * time.Millisecond)
		}
		return status
	}
	zktest.Eventually(c.t, "the lease is granted", func() bool { return ask(http.MethodPost, "ttl=1h") == http.StatusOK })
	c.path = "/zksidecar/locks/job"
	c.start("lock", leaderOf(c.t, c.zk).Addr)
	c.awaitQueue(2)
	c.isolate(follower)
	zktest.Eventually(c.t, "the waiter runs, and a renewal is refused", func() bool {
		status, running := ask(http.MethodPut, "lease="+lease.ID), len(c.work()) > 0
		if running && time.Now().Before(promised) {
			c.t.Fatalf("the waiter runs, and the lease has %v to go", time.Until(promised))
		}
		return running && status == http.StatusGone
	})
}

func (c *lockCase) wrapperPaused() {
	holder, _ := c.handOver("lock", c.zk.ConnectString(), func(holder *rig.Process) { holder.Signal(syscall.SIGSTOP) })
	holder.Signal(syscall.SIGCONT)
	if status := holder.Wait(); status != statusLost {
		c.t.Errorf("the holder exited with %d", status)
	}
}

func (c *lockCase) wrapperKilled() {
	c.handOver("lock", c.zk.ConnectString(), (*rig.Process).Kill)
}

// lostReplies has short jobs take turns, each losing the reply to one of its writes.
func (c *lockCase) lostReplies() {
	const rounds = 3
	const job = `for i in 1 2 3 4 5; do echo $ZKSIDECAR_FENCE >> "$0"; sleep 0.01; done`
	ops := []zktest.Op{zktest.OpCreate, zktest.OpMulti, zktest.OpDelete}
	var running sync.WaitGroup
	for i, op := range ops {
		relay := zktest.NewRelay(c.t, c.zk.Servers[i].Addr)
		losing := func(op zktest.Op, args ...string) {
			lost := relay.LoseReply(op)
			result := rig.Run(c.t, append([]string{"--zk", relay.Addr}, args...)...)
			select {
			case <-lost:
			default:
				c.t.Errorf("%v lost no reply", args)
			}
			if result.Status != 0 {
				c.t.Errorf("%v: %+v", args, result)
			}
		}
		running.Go(func() {
			for range rounds {
				losing(op, "lock", c.path, "--", "sh", "-c", job, c.log)
				losing(zktest.OpMulti, "counter", "add", c.path+"-count")
			}
		})
	}
	running.Wait()
	c.awaitHolders(rounds * len(ops))
	c.awaitQueue(0)
	if got := rig.Run(c.t, "counter", "get", "--zk", c.zk.ConnectString(), c.path+"-count").Stdout; got != fmt.Sprintln(rounds*len(ops)) {
		c.t.Errorf("the count is %s", got)
	}
}

// ensembleLeaderKilled runs with the default timeout, which an election must fit in.
func (c *lockCase) ensembleLeaderKilled() {
	c.timeout = defaultTimers.session
	// Relays would prolong the election: they take connections for a leader that does not listen yet.
	c.quorum = &quorum{zk: zktest.Start(c.t, zktest.Options{Servers: 3})}
	holder := c.start("lock", c.zk.ConnectString())
	c.awaitHolders(1)
	c.start("lock", c.zk.ConnectString())
	c.awaitQueue(2)
	leaderOf(c.t, c.zk).Kill()
	time.Sleep(c.timeout) // nothing is to happen, and by now it would have
	if holders := slices.Compact(c.work()); !holder.Running() || len(holders) != 1 || holder.Output() != "" {
		c.t.Fatalf("the holder did not keep the lock through the election; the fences are %v", holders)
	}
	holder.Signal(syscall.SIGINT)
	c.awaitHolders(2)
}
