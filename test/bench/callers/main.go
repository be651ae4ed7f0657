// Command callers runs the session and discovery code of many sidecars in one process, for the
// benchmark. Its arguments are the ensemble and the session timeout in milliseconds.
//
// It prints "ready". Each line of input is a number of callers and the services that they follow.
// It ends the earlier callers, prints "stopped", and starts these. Whenever the last caller comes
// to see as many instances of the first service as the others, it prints that number and the time,
// in microseconds since 1970.
package main

import (
	"bufio"
	"context"
	"fmt"
	"log"
	"log/slog"
	"net"
	"os"
	"runtime/debug"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// startAtOnce keeps the callers' first listings from delaying the others' pings.
const startAtOnce = 8

// memoryLimit keeps the garbage of thousands of callers from filling the machine.
const memoryLimit = 14 << 30

func main() {
	opts := session.Options{
		Ensemble: session.Ensemble{Servers: strings.Split(os.Args[1], ",")},
		Timeout:  time.Duration(number(os.Args[2])) * time.Millisecond,
	}
	debug.SetMemoryLimit(memoryLimit)
	fmt.Println("ready")
	stop := func() {}
	for input := bufio.NewScanner(os.Stdin); input.Scan(); {
		stop()
		fmt.Println("stopped")
		words := strings.Fields(input.Text())
		stop = start(opts, number(words[0]), words[1:])
	}
}

func number(digits string) int {
	n, err := strconv.Atoi(digits)
	if err != nil {
		log.Fatal(err)
	}
	return n
}

func start(opts session.Options, callers int, names []string) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	quiet := slog.New(slog.DiscardHandler)
	all := &agreement{callers: callers, seeing: map[int]int{0: callers}}
	starting := make(chan struct{}, startAtOnce)
	var running sync.WaitGroup
	for range callers {
		starting <- struct{}{}
		client, services := session.New(opts, quiet), catalog.New()
		tracker := discovery.NewTracker(discovery.Options{Layout: registry.DefaultLayout, Watch: names, Resolver: net.DefaultResolver}, client, services, quiet)
		running.Go(func() { client.Run(ctx) })
		running.Go(func() { tracker.Run(ctx) })
		running.Go(func() { all.follow(ctx, services, names[0], sync.OnceFunc(func() { <-starting })) })
	}
	return func() {
		cancel()
		running.Wait()
	}
}

// agreement counts the callers by the number of instances that they see.
type agreement struct {
	callers int
	mu      sync.Mutex
	seeing  map[int]int
}

// follow looks a service up after each change, as the Java peers do. A stale list counts as none.
func (a *agreement) follow(ctx context.Context, services *catalog.Catalog, name string, started func()) {
	for seen := 0; ctx.Err() == nil; {
		changed, instances := services.Changed(), 0
		if found, err := services.Peek(name); err == nil && !found.Snapshot.Stale() {
			instances = len(found.Endpoints)
			started()
		}
		if instances != seen {
			a.move(seen, instances)
			seen = instances
		}
		select {
		case <-changed:
		case <-ctx.Done():
		}
	}
}

func (a *agreement) move(from, to int) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seeing[from]--
	a.seeing[to]++
	if a.seeing[to] == a.callers {
		fmt.Println(to, time.Now().UnixMicro())
	}
}
