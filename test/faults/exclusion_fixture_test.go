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

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// workScript is the worst command to guard. It outlasts SIGTERM, and the work is
// done by a grandchild, which logs the fence for as long as the log is there.
const workScript = `
trap 'echo told to stop' TERM
trap 'kill -KILL $!; exit' INT
(trap '' TERM; while [ -e "$0" ]; do echo $ZKSIDECAR_FENCE >> "$0"; sleep 0.01; done) &
wait; wait`

// leastWork is how many lines show that a holder was really at work.
const leastWork = 5

// quorum is an ensemble whose servers reach each other through relays.
type quorum struct {
	zk       *zktest.Ensemble
	outbound [3][]*zktest.Relay // by the server that dials
	locks    int
}

func startQuorum(t *testing.T) *quorum {
	q := &quorum{}
	q.zk = zktest.Start(t, zktest.Options{
		Servers: len(q.outbound),
		// A follower that is cut off then serves for 30 s, far longer than a session lasts.
		Config: []string{"syncLimit=150"},
		PeerRoute: func(from, _ int, addr string) string {
			relay := zktest.NewRawRelay(t, addr)
			q.outbound[from] = append(q.outbound[from], relay)
			return relay.Addr
		},
	})
	return q
}

// lockCase is one lock, and the log of the work that was done under it.
type lockCase struct {
	*quorum
	t         *testing.T
	path, log string
	timeout   time.Duration
}

func (q *quorum) newLockCase(t *testing.T) *lockCase {
	q.locks++
	c := &lockCase{q, t, "/lockCase" + strconv.Itoa(q.locks), filepath.Join(t.TempDir(), "work"), scaledTimers.session}
	if err := os.WriteFile(c.log, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	return c
}

func (c *lockCase) start(recipe, zk string) *rig.Process {
	p := rig.NewProcess(c.t, rig.Binary(c.t), recipe, "--zk", zk, "--session-timeout", c.timeout.String(), c.path, "--", "sh", "-c", workScript, c.log)
	p.Start()
	return p
}

func (c *lockCase) follower() int { return awaitServer(c.t, c.zk, "follower") }

// isolate cuts a follower from its leader, and not from its clients.
func (c *lockCase) isolate(server int) {
	for _, relay := range c.outbound[server] {
		relay.Stall()
		c.t.Cleanup(relay.Heal)
	}
}

// work returns the fence of each step of work, in the order in which they were done.
func (c *lockCase) work() (fences []int64) {
	text, err := os.ReadFile(c.log)
	if err != nil {
		c.t.Fatal(err)
	}
	for line := range strings.Lines(string(text)) {
		if digits, whole := strings.CutSuffix(line, "\n"); whole {
			fence, err := strconv.ParseInt(digits, 10, 64)
			if err != nil {
				c.t.Fatal(err)
			}
			fences = append(fences, fence)
		}
	}
	return fences
}

// awaitHolders waits until the nth holder is at work, and fails if any has worked
// after a later one began.
func (c *lockCase) awaitHolders(n int) {
	c.t.Helper()
	zktest.Eventually(c.t, "holder "+strconv.Itoa(n)+" is at work", func() bool {
		work := c.work()
		holders := slices.Compact(slices.Clone(work))
		if !slices.IsSorted(work) || len(holders) > n {
			c.t.Fatalf("the work went by turns under the fences %v", holders)
		}
		return len(holders) == n && len(work)-slices.Index(work, holders[n-1]) >= leastWork
	})
}

func (c *lockCase) awaitQueue(n int) {
	c.t.Helper()
	observer := zktest.Observe(c.t, leaderOf(c.t, c.zk).Addr)
	defer observer.Conn.Close()
	zktest.Eventually(c.t, strconv.Itoa(n)+" are in the queue", func() bool { return len(observer.Children(c.path)) == n })
}
