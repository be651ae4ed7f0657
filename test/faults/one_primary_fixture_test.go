//go:build faults

package faults

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/zktest"
)

// redisPool is a client that keeps its connections for as long as they work, and writes on
// each of them all the time.
type redisPool struct {
	stop func()

	mu     sync.Mutex
	conns  []*pooledConn
	writes []time.Time // when each was answered
	broken int         // connections that had worked
}

// pooledConn was certainly open to its server from opened to lastUsed.
type pooledConn struct {
	server           string // the port
	opened, lastUsed time.Time
}

const poolSize = 4

func startRedisPool(t *testing.T, addr string) *redisPool {
	p := &redisPool{}
	ctx, cancel := context.WithCancel(t.Context())
	var running sync.WaitGroup
	for range poolSize {
		running.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(5 * time.Millisecond) {
				p.use(ctx, addr)
			}
		})
	}
	p.stop = func() {
		cancel()
		running.Wait()
	}
	t.Cleanup(p.stop)
	return p
}

// use writes on one connection until that fails.
func (p *redisPool) use(ctx context.Context, addr string) {
	conn, err := net.Dial("tcp", addr)
	if err != nil {
		return
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	replies := bufio.NewReader(conn)
	ask := func(command string, lines int) (last string, err error) {
		_, err = fmt.Fprintf(conn, "%s\r\n", command)
		for ; err == nil && lines > 0; lines-- {
			last, err = replies.ReadString('\n')
		}
		return strings.TrimSpace(last), err
	}
	port, err := ask("CONFIG GET port", 5)
	if err != nil {
		return
	}
	record := &pooledConn{port, time.Now(), time.Now()}
	p.mu.Lock()
	p.conns = append(p.conns, record)
	p.mu.Unlock()
	for ; err == nil; time.Sleep(5 * time.Millisecond) {
		sent := time.Now()
		_, err = ask("INCR writes", 1)
		p.mu.Lock()
		if err == nil {
			record.lastUsed, p.writes = sent, append(p.writes, time.Now())
		} else {
			p.broken++
		}
		p.mu.Unlock()
	}
}

// awaitWritesTo waits until every connection of the pool has written to the server.
func (p *redisPool) awaitWritesTo(t *testing.T, addr string) {
	t.Helper()
	_, port, _ := net.SplitHostPort(addr)
	since := time.Now()
	zktest.Eventually(t, "the whole pool writes to "+addr, func() bool {
		p.mu.Lock()
		defer p.mu.Unlock()
		return len(slices.DeleteFunc(slices.Clone(p.conns), func(c *pooledConn) bool { return c.server != port || c.lastUsed.Before(since) })) >= poolSize
	})
}

// takeCounts returns the broken connections and the longest time without a write, since the last call.
func (p *redisPool) takeCounts() (broken int, gap time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := 1; i < len(p.writes); i++ {
		gap = max(gap, p.writes[i].Sub(p.writes[i-1]))
	}
	broken, p.broken, p.writes = p.broken, 0, p.writes[len(p.writes)-1:]
	return broken, gap.Round(time.Millisecond)
}

// checkOneServerAtATime fails if connections to two servers were in use at the same time.
func (p *redisPool) checkOneServerAtATime(t *testing.T) {
	t.Helper()
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, a := range p.conns {
		for _, b := range p.conns[i+1:] {
			if a.server != b.server && b.opened.Before(a.lastUsed) && a.opened.Before(b.lastUsed) {
				t.Fatalf("port %s took a write %v after a tunnel to port %s had opened", a.server, a.lastUsed.Sub(b.opened), b.server)
			}
		}
	}
}

// watchForTwoNodes fails the test if a directory is ever seen with more than one node.
func watchForTwoNodes(t *testing.T, o *zktest.Observer, dir string) {
	watchCount(t, o, dir, func(nodes int) bool { return nodes <= 1 })
}
