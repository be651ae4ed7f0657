package docker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/client"

	"github.com/zksidecar/zksidecar/base/wait"
)

const (
	// callTimeout bounds each call to the engine.
	callTimeout = 30 * time.Second
	// lastPingTimeout is how long the engine can delay a stop of the sidecar.
	lastPingTimeout = time.Second
	// retryPause follows a failed call.
	retryPause = 500 * time.Millisecond
	// compareInterval is how long a change can go unnoticed. A busy engine may lose an event.
	compareInterval = 30 * time.Second
	// pollInterval is how long a port that a container has closed may still count as its own.
	pollInterval = 500 * time.Millisecond
)

var errNoAnswer = errors.New("it has yet to answer")

// Options is what a Watcher needs from its owner. Neither function may be nil.
type Options struct {
	// Changed is called after each change of Containers, from any goroutine.
	Changed func()
	// Failing names the containers whose checks fail.
	Failing func() []string
}

// Watcher follows the running containers that have labels for the sidecar. While the engine is
// unreachable it keeps those that it knows, because they may well go on running.
type Watcher struct {
	engine *client.Client
	opts   Options
	log    *slog.Logger
	// compareInterval is the constant of that name.
	compareInterval time.Duration
	// working counts the goroutines of Run.
	working sync.WaitGroup
	// allRead is what Read returns, and setAllRead closes it.
	allRead    chan struct{}
	setAllRead func()

	mu         sync.Mutex
	containers map[string]Container // by ID
	// inspections has the latest inspection of each container, until it is over.
	inspections map[string]*inspection
	problem     error
	// problemSince is when the engine stopped answering.
	problemSince time.Time
	cgroups      cgroups
}

// NewWatcher returns a Watcher for the engine that DOCKER_HOST and its related variables name.
func NewWatcher(opts Options, log *slog.Logger) (*Watcher, error) {
	engine, err := client.New(client.FromEnv)
	if err != nil {
		return nil, fmt.Errorf("--docker: %w; check DOCKER_HOST", err)
	}
	w := &Watcher{engine: engine, opts: opts, log: log, containers: map[string]Container{}, inspections: map[string]*inspection{}, problem: errNoAnswer}
	w.compareInterval = compareInterval
	w.cgroups.root = cgroupRoot()
	w.allRead = make(chan struct{})
	w.setAllRead = sync.OnceFunc(func() { close(w.allRead) })
	return w, nil
}

// Inherit goes on from what another process knew. Call it before Run.
func (w *Watcher) Inherit(containers []Container) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, c := range containers {
		w.containers[c.ID] = c
	}
}

// Containers lists them in the order in which they started.
func (w *Watcher) Containers() []Container {
	w.mu.Lock()
	defer w.mu.Unlock()
	return slices.SortedFunc(maps.Values(w.containers), func(a, b Container) int {
		return cmp.Or(cmp.Compare(a.Started, b.Started), cmp.Compare(a.ID, b.ID))
	})
}

// Status says why the engine is unreachable, if it is. upToDate says that no container waits to be read.
func (w *Watcher) Status() (upToDate bool, problem error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	upToDate = w.problem == nil
	for _, each := range w.inspections {
		upToDate = upToDate && each.tried
	}
	return upToDate, w.problem
}

// Read is closed when all the containers have first been read.
func (w *Watcher) Read() <-chan struct{} { return w.allRead }

func (w *Watcher) noteRead() {
	if upToDate, _ := w.Status(); upToDate {
		w.setAllRead()
	}
}

// longestShutdown is how long an engine may take to stop its containers.
const longestShutdown = 30 * time.Second

// EngineHasGone asks the engine once more. One that shuts down closes its API, and then signals all
// containers at once, so a sidecar in one of them may exit before any event.
func (w *Watcher) EngineHasGone() bool {
	w.mu.Lock()
	longAgo := w.problem != nil && !w.problemSince.IsZero() && time.Since(w.problemSince) > longestShutdown
	w.mu.Unlock()
	if longAgo {
		return false // containers that still pass their checks have outlived it
	}
	ctx, cancel := context.WithTimeout(context.Background(), lastPingTimeout)
	defer cancel()
	w.engine.Close() // an idle connection would still be answered
	_, err := w.engine.Ping(ctx, client.PingOptions{})
	if ctx.Err() != nil { // it is busy, or systemd holds its socket; any events have had time to arrive
		_, err = w.Status()
	}
	return err != nil
}

// Run follows the engine until ctx ends.
func (w *Watcher) Run(ctx context.Context) {
	defer w.engine.Close()
	defer w.working.Wait()
	w.working.Go(func() { w.poll(ctx) })
	for warned := false; ; {
		connected, err := w.follow(ctx)
		if ctx.Err() != nil {
			return
		}
		if connected || !warned {
			w.log.Warn("Docker is unreachable; still trying", "engine", w.engine.DaemonHost(), "cause", err)
			warned = true
		}
		w.mu.Lock()
		if w.problem == nil {
			w.problemSince = time.Now()
		}
		w.problem = err
		w.mu.Unlock()
		if !wait.Sleep(ctx, retryPause) {
			return
		}
	}
}

// follow reads every container, and then each one that an event names, until the connection fails.
func (w *Watcher) follow(ctx context.Context) (connected bool, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	connecting := time.AfterFunc(callTimeout, cancel)
	defer connecting.Stop()
	// An engine that has restarted may be of another version.
	if _, err := w.engine.Ping(ctx, client.PingOptions{NegotiateAPIVersion: true, ForceNegotiate: true}); err != nil {
		return false, err
	}
	// The engine may answer before it has subscribed us, so ask for the events from now on.
	stream := w.engine.Events(ctx, client.EventsListOptions{
		Since: time.Now().Format(time.RFC3339Nano),
		Filters: client.Filters{}.Add("type", "container", "network").
			Add("event", "start", "kill", "die", "destroy", "pause", "unpause", "rename", "health_status", "connect", "disconnect"),
	})
	running, err := w.list(ctx)
	if err != nil {
		return false, err
	}
	connecting.Stop()
	w.log.Info("connected to Docker", "engine", w.engine.DaemonHost(), "containers", len(running))
	w.restart(ctx, running)
	w.opts.Changed()
	for compare := time.Tick(w.compareInterval); ; {
		w.noteRead()
		select {
		case <-compare:
			running, err := w.list(ctx)
			if err != nil {
				return true, err
			}
			w.readAgain(ctx, running)
		case err := <-stream.Err:
			return true, fmt.Errorf("its events have ended: %w", err)
		case event := <-stream.Messages:
			if w.handle(ctx, event) {
				w.opts.Changed()
			}
		}
	}
}

// list gives the IDs of the running containers that are meant to be registered.
func (w *Watcher) list(ctx context.Context) (map[string]bool, error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	list, err := w.engine.ContainerList(ctx, client.ContainerListOptions{})
	running := map[string]bool{}
	for _, item := range list.Items {
		if isMeant(item.Labels) {
			running[item.ID] = true
		}
	}
	return running, err
}

// readAgain reads each running or known container, unless that has already begun.
func (w *Watcher) readAgain(ctx context.Context, running map[string]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, id := range slices.AppendSeq(slices.Collect(maps.Keys(running)), maps.Keys(w.containers)) {
		if w.inspections[id] == nil {
			w.inspect(ctx, id)
		}
	}
}

// restart forgets the containers that no longer run, and reads the others again.
func (w *Watcher) restart(ctx context.Context, running map[string]bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.problem = nil
	maps.DeleteFunc(w.containers, func(id string, _ Container) bool { return !running[id] })
	for id := range running {
		w.inspect(ctx, id)
	}
}

// handle takes a container out at once if the event is enough for that. Otherwise an event means "read again".
func (w *Watcher) handle(ctx context.Context, event events.Message) (changed bool) {
	id := event.Actor.ID
	if event.Type == events.NetworkEventType {
		id = event.Actor.Attributes["container"]
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	c, known := w.containers[id]
	switch {
	case id == "", !known && w.inspections[id] == nil && !isMeant(event.Actor.Attributes):
		return false
	case event.Action == events.ActionDie, event.Action == events.ActionDestroy:
		w.cancelInspection(id)
		delete(w.containers, id)
		return known
	case event.Action == events.ActionKill:
		c = c.afterSignal(event.Actor.Attributes["signal"], time.Now())
	case event.Action == events.ActionPause:
		c.Paused = true
	case event.Action == events.ActionHealthStatusUnhealthy:
		c.Health = container.Unhealthy
	}
	if known {
		w.containers[id] = c
	}
	w.inspect(ctx, id)
	return known
}

// poll finds the changes that the engine does not report.
func (w *Watcher) poll(ctx context.Context) {
	for wait.Sleep(ctx, pollInterval) {
		changed := w.followListeners()
		if _, problem := w.Status(); problem != nil {
			changed = w.doubt(w.opts.Failing()) || changed
		}
		if changed {
			w.opts.Changed()
		}
	}
}

// doubt keeps a container out once its checks have failed while the engine is unreachable.
// An engine that restarts gives out addresses and ports anew, so a later pass may be another's.
func (w *Watcher) doubt(names []string) (changed bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	for id, c := range w.containers {
		if w.problem != nil && !c.Unconfirmed && slices.Contains(names, c.Name) {
			c.Unconfirmed = true
			w.containers[id] = c
			changed = true
		}
	}
	return changed
}
