//go:build faults

package faults

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/test/rig"
)

const (
	// requestInterval is the time between two requests of each kind. They do not wait for
	// each other, so one that hangs does not lower the rate.
	requestInterval = 10 * time.Millisecond
	// leastRate is the successes a second, of each kind, below which a run proves nothing.
	leastRate = 30
	kindDNS   = "DNS"
)

// load sends GET, POST and DNS through the consumer, and checks what came back.
type load struct {
	w *cluster
	// paused is locked for writing during a step in which nothing is promised.
	paused    sync.RWMutex
	pausedFor time.Duration

	mu        sync.Mutex
	succeeded map[string]int
	posted    []string // IDs of the POSTs that were answered
	failures  []failure
	crashes   []span
}

type span struct{ from, to time.Time }

type failure struct {
	span
	kind string
	err  error
}

func startLoad(w *cluster) *load {
	l := &load{w: w, succeeded: map[string]int{}}
	ctx, stop := context.WithCancel(context.Background())
	began := time.Now()
	var requests sync.WaitGroup
	requests.Go(func() {
		ticker := time.NewTicker(requestInterval)
		defer ticker.Stop()
		for n := 0; ctx.Err() == nil; n++ {
			<-ticker.C
			for _, kind := range []string{http.MethodGet, http.MethodPost, kindDNS} {
				if l.paused.TryRLock() {
					requests.Go(func() {
						defer l.paused.RUnlock()
						l.send(kind, n)
					})
				}
			}
		}
	})
	w.t.Cleanup(func() {
		stop()
		// The ticker skips requests while the machine delays this process.
		length := time.Since(began) - l.pausedFor - w.lag.since(began)
		requests.Wait()
		l.check(length)
	})
	return l
}

func (l *load) send(kind string, n int) {
	id, began := kind+strconv.Itoa(n), time.Now()
	var err error
	if kind == kindDNS {
		err = l.resolve()
	} else {
		// Some requests are in flight at any moment, and a few outlast the drain delay.
		sleep := 30 * time.Millisecond
		if n%50 == 0 {
			sleep = 2 * scaledTimers.drainDelay
		}
		err = l.request(kind, id, sleep)
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if err != nil {
		l.failures = append(l.failures, failure{span{began, time.Now()}, kind, err})
		return
	}
	l.succeeded[kind]++
	if kind == http.MethodPost {
		l.posted = append(l.posted, id)
	}
}

func (l *load) request(method, id string, sleep time.Duration) error {
	var body io.Reader
	if method == http.MethodPost {
		body = strings.NewReader("one order")
	}
	req, err := http.NewRequest(method, fmt.Sprintf("http://%s/orders/?sleep=%v", l.w.consumer.Proxy, sleep), body)
	if err != nil {
		return err
	}
	req.Header.Set("X-Request-Id", id)
	resp, err := rig.Client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if err == nil && (resp.StatusCode != http.StatusOK || !slices.Contains(l.w.addrs(), string(answer))) {
		return fmt.Errorf("%s: %s", resp.Status, answer)
	}
	return err
}

func (l *load) resolve() error {
	reply, err := l.w.consumer.Query("udp", "orders.zk.local", dns.TypeA)
	if err == nil && len(reply.Answer) == 0 {
		return errors.New("no address: " + dns.RcodeToString[reply.Rcode])
	}
	return err
}

// crash calls kill, which must return only when its target is dead. A POST that
// was in flight during it may fail. One that began afterwards may not.
func (l *load) crash(kill func()) {
	from := time.Now()
	kill()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.crashes = append(l.crashes, span{from, time.Now()})
}

// without stops the load while do runs.
func (l *load) without(do func()) {
	l.paused.Lock()
	defer l.paused.Unlock()
	defer func(began time.Time) { l.pausedFor += time.Since(began) - l.w.lag.since(began) }(time.Now())
	do()
}

func (l *load) check(length time.Duration) {
	t := l.w.t
	unexpected := slices.DeleteFunc(slices.Clone(l.failures), func(f failure) bool {
		return f.kind == http.MethodPost &&
			slices.ContainsFunc(l.crashes, func(c span) bool { return f.from.Before(c.to) && f.to.After(c.from) })
	})
	for _, f := range unexpected[:min(len(unexpected), 5)] {
		t.Errorf("a %s from %s to %s failed: %v", f.kind, f.from.Format(time.StampMilli), f.to.Format(time.StampMilli), f.err)
	}

	deliveries := map[string]int{}
	for _, in := range l.w.instances {
		for _, id := range in.service.RequestIDs() {
			deliveries[id]++
			if deliveries[id] == 2 && strings.HasPrefix(id, http.MethodPost) {
				t.Errorf("%s was delivered twice", id)
			}
		}
	}
	if i := slices.IndexFunc(l.posted, func(id string) bool { return deliveries[id] == 0 }); i >= 0 {
		t.Errorf("%s was answered and no service recorded it", l.posted[i])
	}
	for _, kind := range []string{http.MethodGet, http.MethodPost, kindDNS} {
		if least := max(100, int(leastRate*length.Seconds())); l.succeeded[kind] < least {
			t.Errorf("too little load: %d of %s in %v, and %d are needed", l.succeeded[kind], kind, length, least)
		}
	}
	t.Logf("load: %v succeeded, %d failed, and %d POSTs were in flight in a crash", l.succeeded, len(unexpected), len(l.failures)-len(unexpected))
}
