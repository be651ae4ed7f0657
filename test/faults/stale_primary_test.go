//go:build faults

package faults

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// copyOfData is a database server and its sidecar.
type copyOfData struct {
	engine
	sidecar relayed
}

func (c copyOfData) addr() string { return "127.0.0.1:" + c.port() }

// pair is a primary a with a replica b, and a client that writes through a caller all the time.
type pair struct {
	t                 *testing.T
	connect, upstream string
	a, b              copyOfData
	caller            relayed

	writing      sync.Mutex // held during a write, and guards acknowledged
	acknowledged []string
}

// shortSession lets a test wait for sessions to expire.
const shortSession = 4 * time.Second

func startPair(t *testing.T, connect string, newEngine func(*testing.T) engine) *pair {
	p := &pair{t: t, connect: connect, upstream: strconv.Itoa(zktest.Port(t))}
	p.a.engine, p.b.engine = newEngine(t), newEngine(t)
	p.b.replicate(p.a)
	timeout := fmt.Sprint("--session-timeout=", shortSession)
	for _, c := range []*copyOfData{&p.a, &p.b} {
		c.sidecar = newRelayed(t, connect, timeout, "--service=db", "--protocol=tcp", "--exclusive", "--port", c.port(), "--check", c.writableCheck(),
			"--check-interval=300ms", "--check-timeout=5s", "--drain-delay=100ms")
		c.sidecar.Start()
	}
	p.caller = newRelayed(t, connect, timeout, "--upstream", "db=tcp://127.0.0.1:"+p.upstream)
	p.caller.Start()
	p.await(p.a, "")
	p.await(p.b, registry.CauseReplica)
	var running sync.WaitGroup
	running.Go(func() {
		for n := 0; t.Context().Err() == nil; n++ {
			p.writing.Lock()
			if p.a.write(p.upstream, n) {
				p.acknowledged = append(p.acknowledged, strconv.Itoa(n))
			}
			p.writing.Unlock()
			time.Sleep(100 * time.Millisecond)
		}
	})
	t.Cleanup(running.Wait)
	p.serves(p.a)
	return p
}

func (p *pair) await(c copyOfData, cause registry.Cause) {
	p.t.Helper()
	zktest.Eventually(p.t, fmt.Sprintf("%s has the cause %q", c.addr(), cause), func() bool { return c.sidecar.Status().Services[0].Cause == cause })
}

func (p *pair) writes() int {
	p.writing.Lock()
	defer p.writing.Unlock()
	return len(p.acknowledged)
}

// serves waits for more writes to c, and checks that it has every write that was ever acknowledged.
func (p *pair) serves(c copyOfData) {
	p.t.Helper()
	p.caller.AwaitInstances("db", c.addr())
	before := p.writes()
	zktest.Eventually(p.t, "there are more writes", func() bool { return p.writes() >= before+3 })
	p.writing.Lock()
	defer p.writing.Unlock()
	if missing := p.missingAt(c); len(missing) > 0 {
		p.t.Fatalf("%s lacks %d of %d acknowledged writes", c.addr(), len(missing), len(p.acknowledged))
	}
}

func (p *pair) missingAt(c copyOfData) []string {
	has := c.numbers()
	return slices.DeleteFunc(slices.Clone(p.acknowledged), func(n string) bool { return slices.Contains(has, n) })
}

// whenCopied acts while the replica has all writes. One that replication loses is not the sidecar's fault.
func (p *pair) whenCopied(replica copyOfData, act func()) {
	p.writing.Lock()
	defer p.writing.Unlock()
	zktest.Eventually(p.t, "the replica has caught up", func() bool { return len(p.missingAt(replica)) == 0 })
	act()
}

func (p *pair) failOver(from, to copyOfData) {
	p.whenCopied(to, from.kill)
	to.promote()
	p.serves(to)
}

// staysFenced checks for a while that c does not take over although there is no primary.
func (p *pair) staysFenced(c copyOfData) {
	p.t.Helper()
	p.await(c, registry.CauseFenced)
	p.caller.AwaitInstances("db")
	for range 10 {
		time.Sleep(100 * time.Millisecond)
		if listed := p.caller.Instances("db"); len(listed) > 0 || c.sidecar.phase() != api.Fenced {
			p.t.Fatalf("%v is listed, and %s is %s", listed, c.addr(), c.sidecar.phase())
		}
	}
}

// sideBySide runs parts that mostly wait for timers at once, whatever -parallel says.
func sideBySide(t *testing.T, tests map[string]func(*testing.T, string)) {
	t.Parallel()
	var parts sync.WaitGroup
	for name, test := range tests {
		parts.Go(func() {
			t.Run(name, func(t *testing.T) {
				addr, chroot := zktest.Shared(t)
				test(t, addr+chroot)
			})
		})
	}
	parts.Wait()
}

func TestNoStalePrimary(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T, string){
		"Redis":      func(t *testing.T, connect string) { noStalePrimary(startPair(t, connect, newRedis)) },
		"PostgreSQL": func(t *testing.T, connect string) { noStalePrimary(startPair(t, connect, newPostgres)) },
	})
}

func noStalePrimary(p *pair) {
	t, a, b := p.t, p.a, p.b
	p.failOver(a, b)

	// The old primary returns, still writable, and all sidecars are restarted.
	a.start()
	p.await(a, registry.CauseFenced)
	if status := a.sidecar.Command("status").Stdout; !strings.Contains(status, "fenced") || !strings.Contains(status, "promote db "+a.addr()) {
		t.Errorf("status prints:\n%s", status)
	}
	b.sidecar.Stop()
	a.sidecar.Stop()
	a.sidecar.Start()
	p.staysFenced(a)
	b.sidecar.Start()
	p.serves(b)

	// Both are down, and the old one starts first.
	a.kill()
	b.kill()
	p.await(b, registry.CauseFailed)
	a.start()
	p.staysFenced(a)
	b.start()
	p.serves(b)

	// Rebuilt as a replica, it may be promoted by the database, again and again.
	for from, to, n := b, a, 0; n < 3; from, to, n = to, from, n+1 {
		to.replicate(from)
		p.await(to, registry.CauseReplica)
		p.whenCopied(to, func() {
			to.promote()
			from.replicate(to)
		})
		p.serves(to)
	}

	// A replica that becomes writable beside the primary has been cut off from it, whatever it was before.
	p.await(b, registry.CauseReplica)
	b.promote()
	p.await(b, registry.CauseFenced)
	a.kill()
	p.staysFenced(b)

	// An operator accepts the loss.
	if result := rig.Run(t, "promote", "db", "127.0.0.1:1", "--zk", p.connect); result.Status != 1 || !strings.Contains(result.Stderr, b.addr()) {
		t.Errorf("for another address: %+v", result)
	}
	p.writing.Lock()
	p.acknowledged = nil
	p.writing.Unlock()
	succeed(t, rig.Run(t, "promote", "db", b.addr(), "--zk", p.connect))
	p.serves(b)
	a.start()
	p.await(a, registry.CauseFenced)
}

// These are the cases in which the sidecar could take a server for a replica, or forget the record.
func TestNoStalePrimaryWhereItCouldGuessWrong(t *testing.T) {
	sideBySide(t, map[string]func(*testing.T, string){
		"a primary at max_connections": func(t *testing.T, connect string) {
			p := startPair(t, connect, newPostgres)
			var release func()
			p.whenCopied(p.b, func() { release = fillPostgres(t, p.a.port()) })
			p.await(p.a, registry.CauseFailed)
			p.b.promote()
			p.serves(p.b)
			p.b.kill()
			p.await(p.b, registry.CauseFailed)
			release()
			p.staysFenced(p.a)
		},
		"an ensemble that loses its data": func(t *testing.T, connect string) {
			p := startPair(t, connect, newRedis)
			p.failOver(p.a, p.b)
			p.a.start()
			p.await(p.a, registry.CauseFenced)
			p.b.sidecar.Stop()
			o := zktest.Observe(t, connect)
			o.Remove("/zksidecar")
			zktest.Eventually(t, "the record is back", func() bool { return len(o.Children(registry.DefaultLayout.Claim("db"))) == 1 })
			p.staysFenced(p.a)
		},
		"a replica that restarts as a primary": func(t *testing.T, connect string) {
			p := startPair(t, connect, newRedis)
			p.failOver(p.a, p.b)
			p.a.start()
			p.a.replicate(p.b)
			p.await(p.a, registry.CauseReplica)
			p.a.kill()
			zktest.Eventually(t, "it is down", func() bool { return p.a.sidecar.phase() == api.Unhealthy })
			p.serves(p.b)
			p.b.kill()
			p.a.start()
			p.staysFenced(p.a)
		},
	})
}

// fillPostgres takes all of a server's connections, until release is called.
func fillPostgres(t *testing.T, port string) (release func()) {
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for range 10 {
		running.Go(func() {
			for ctx.Err() == nil {
				client := exec.CommandContext(ctx, "psql", "-h", "127.0.0.1", "-U", "postgres", "-p", port)
				_, _ = client.StdinPipe() // it then waits for a command
				_ = client.Run()          // it is refused, or killed
				time.Sleep(50 * time.Millisecond)
			}
		})
	}
	t.Cleanup(running.Wait)
	awaitOutput(t, "too many clients", psql(port, "select 1")...)
	return cancel
}
