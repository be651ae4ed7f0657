//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// startLonePrimary starts one exclusive Redis server with no standby, whose check fails while a file exists.
func startLonePrimary(t *testing.T, connect string) (f *failover, sick string) {
	f = &failover{cluster: &cluster{t: t}, connect: connect, upstream: zktest.Addr(t), primary: newDatabase(t, connect)}
	sick = filepath.Join(t.TempDir(), "sick")
	timeout := fmt.Sprint("--session-timeout=", shortSession)
	f.primary.Args = append(f.primary.Args, timeout, "--check=exec:test ! -e "+sick, "--check-interval=200ms", "--drain-delay=100ms")
	f.primary.Start()
	f.caller = newRelayed(t, connect, timeout, "--upstream", "db=tcp://"+f.upstream)
	f.caller.Start()
	f.startPool()
	return f, sick
}

func (f *failover) awaitCut() {
	f.t.Helper()
	zktest.Eventually(f.t, "every connection is cut", func() bool {
		f.pool.mu.Lock()
		defer f.pool.mu.Unlock()
		return f.pool.broken >= poolSize
	})
}

func TestAPrimaryWithoutASuccessorKeepsServing(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T, string){
		"it fails its checks": func(t *testing.T, connect string) {
			f, sick := startLonePrimary(t, connect)
			fail := func() {
				f.must(os.WriteFile(sick, nil, 0o600))
				f.caller.AwaitInstances("db")
				f.pool.awaitWritesTo(t, f.primary.addr)
			}
			f.stays("a failed check", func() {
				fail()
				f.must(os.Remove(sick))
			})
			fail()
			f.command("drain")(f.primary)
			f.awaitCut()
		},
		"its sidecar loses ZooKeeper": func(t *testing.T, connect string) {
			f, _ := startLonePrimary(t, connect)
			lose := func() {
				f.primary.relay.Refuse()
				zktest.Eventually(t, "it is held", func() bool {
					db, _ := f.caller.Service("db") // a failure shows as no instances
					return len(db.Instances) == 1 && db.Instances[0].Held
				})
				if text, _ := output("redis-cli", "-u", "redis://"+f.upstream, "ping"); text != "PONG" {
					t.Errorf("a new connection gives %q", text)
				}
			}
			f.stays("a lost session", func() {
				lose()
				f.primary.relay.Heal()
			})
			lose()
			successor := newDatabase(t, connect)
			successor.Start()
			f.pool.awaitWritesTo(t, successor.addr)
			f.pool.checkOneServerAtATime(t)
		},
	})
}

func redisWrites(db *database) string {
	text, _ := output("redis-cli", "-u", "redis://"+db.addr, "get", "writes")
	return text
}

func TestOnePrimaryExtended(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T, string){
		"a caller that is cut off": func(t *testing.T, connect string) {
			f, _ := startLonePrimary(t, connect)
			f.caller.relay.Stall()
			time.Sleep(shortSession) // the bound of the promise
			before := redisWrites(f.primary)
			f.awaitCut()
			f.caller.AwaitInstances("db")
			if status := f.caller.Command("status").Stdout; !strings.Contains(status, "lost ZooKeeper") || redisWrites(f.primary) != before {
				t.Errorf("the writes went from %s to %s, and status prints:\n%s", before, redisWrites(f.primary), status)
			}
			f.caller.relay.Heal()
			f.pool.awaitWritesTo(t, f.primary.addr)
		},
		"a caller that wakes from a pause": func(t *testing.T, connect string) {
			f, _ := startLonePrimary(t, connect)
			successor := newDatabase(t, connect)
			successor.Start()
			f.caller.Signal(syscall.SIGSTOP)
			time.Sleep(shortSession)
			f.command("drain")(f.primary)
			before := redisWrites(f.primary)
			f.caller.Signal(syscall.SIGCONT)
			f.pool.awaitWritesTo(t, successor.addr)
			if after := redisWrites(f.primary); after != before {
				t.Errorf("the old primary's writes went from %s to %s", before, after)
			}
		},
		"an election of ZooKeeper's leader": func(t *testing.T, _ string) {
			zk := zktest.Start(t, zktest.Options{Servers: 3})
			db, upstream := newDatabase(t, zk.Servers[0].Addr+"/unused"), zktest.Addr(t)
			db.Args = append(db.Args, "--zk", zk.ConnectString())
			db.Start()
			caller := rig.StartSidecar(t, zk.ConnectString(), "--upstream", "db=tcp://"+upstream)
			f := &failover{cluster: &cluster{t: t}, upstream: upstream, primary: db}
			f.startPool()
			f.stays("an election", func() {
				before := caller.Status().Session
				leaderOf(t, zk).Kill()
				time.Sleep(before.Timeout() + time.Second) // by then a lease that was not renewed has ended
				if after := caller.Status().Session; after.Connections == before.Connections {
					t.Error("the caller did not notice the election")
				}
			})
		},
	})
}

func TestAServiceThatWasNeverHealthyIsUnavailableWithTheCause(t *testing.T) {
	zk := rig.Parallel(t)
	caller := rig.StartSidecar(t, zk)
	for _, format := range []string{"dubbo", "curator"} {
		dead := rig.NewService(t, rig.Loopback(11))
		rig.StartSidecar(t, zk, dead.Flags("in-"+format, "--check-interval=100ms", "--drain-delay=0s", "--format="+format)...)
		zktest.Eventually(t, "the cause is given", func() bool {
			status, body := caller.Get("/in-" + format + "/")
			return status == http.StatusServiceUnavailable && strings.Contains(body, dead.Addr+" is sick (has yet to pass its checks)")
		})
	}
	if status, _ := caller.Get("/nothing/"); status != http.StatusNotFound {
		t.Errorf("an unknown service gives %d", status)
	}
}
