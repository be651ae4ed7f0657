// Package dockertest is a mock container engine on a Unix socket.
package dockertest

import (
	"encoding/json"
	"maps"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/api/types/container"
	"github.com/moby/moby/api/types/events"
	"github.com/moby/moby/api/types/network"
)

// Container returns a running container on the default bridge, whose ID is its name. Each label is KEY=VALUE.
func Container(name, ip string, labels ...string) container.InspectResponse {
	c := container.InspectResponse{
		ID:         name,
		Name:       "/" + name,
		State:      &container.State{Running: true, StartedAt: "2026-01-01T00:00:00Z"},
		Config:     &container.Config{Labels: map[string]string{}},
		HostConfig: &container.HostConfig{NetworkMode: "default"},
		NetworkSettings: &container.NetworkSettings{
			Ports:    network.PortMap{},
			Networks: map[string]*network.EndpointSettings{"bridge": {IPAddress: netip.MustParseAddr(ip)}},
		},
	}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		c.Config.Labels[key] = value
	}
	return c
}

// Engine answers the calls that a sidecar makes.
type Engine struct {
	// Host is the value for DOCKER_HOST.
	Host string

	t        testing.TB
	server   *http.Server
	listener net.Listener

	mu          sync.Mutex
	containers  map[string]json.RawMessage
	hanging     map[string]bool
	subscribers map[chan events.Message]bool
}

// New returns an Engine that has not been started, and ends with the test.
func New(t testing.TB) *Engine {
	dir, err := os.MkdirTemp("", "engine") // the path of t.TempDir can be too long for a socket
	if err != nil {
		t.Fatal(err)
	}
	e := &Engine{
		Host:        "unix://" + filepath.Join(dir, "socket"),
		t:           t,
		server:      &http.Server{},
		containers:  map[string]json.RawMessage{},
		hanging:     map[string]bool{},
		subscribers: map[chan events.Message]bool{},
	}
	t.Cleanup(func() {
		e.Stop()
		os.RemoveAll(dir)
	})
	return e
}

// Start begins to answer.
func (e *Engine) Start() {
	listener, err := net.Listen("unix", strings.TrimPrefix(e.Host, "unix://"))
	if err != nil {
		e.t.Fatal(err)
	}
	mux := http.NewServeMux()
	mux.HandleFunc("/_ping", func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Api-Version", "1.41") })
	mux.HandleFunc("GET /v1.41/events", e.stream)
	mux.HandleFunc("GET /v1.41/containers/json", e.list)
	mux.HandleFunc("GET /v1.41/containers/{id}/json", e.inspect)
	server := &http.Server{Handler: mux}
	e.server = server
	e.listener = listener
	go func() { _ = server.Serve(listener) }() // always an error
}

// Stop closes every connection. The containers stay.
func (e *Engine) Stop() { e.server.Close() }

// StopAccepting keeps the open connections, as an engine does while it shuts down.
func (e *Engine) StopAccepting() { e.listener.Close() }

// Set stores a container, and reports an event for it. attributes are pairs of keys and values.
func (e *Engine) Set(action events.Action, c container.InspectResponse, attributes ...string) {
	data, err := json.Marshal(c)
	if err != nil {
		e.t.Fatal(err)
	}
	event := events.Message{Type: events.ContainerEventType, Action: action, Actor: events.Actor{ID: c.ID, Attributes: map[string]string{}}}
	if action == events.ActionConnect || action == events.ActionDisconnect {
		event.Type = events.NetworkEventType
		event.Actor = events.Actor{ID: "network", Attributes: map[string]string{"container": c.ID}}
	} else {
		maps.Copy(event.Actor.Attributes, c.Config.Labels)
	}
	for pair := range slices.Chunk(attributes, 2) {
		event.Actor.Attributes[pair[0]] = pair[1]
	}
	e.mu.Lock()
	defer e.mu.Unlock()
	e.containers[c.ID] = data
	if action == events.ActionDie {
		delete(e.containers, c.ID)
	}
	if action == NoEvent {
		return
	}
	for subscriber := range e.subscribers {
		subscriber <- event
	}
}

// NoEvent makes Set lose its event.
const NoEvent events.Action = ""

// Hang makes the engine never answer a call for one container.
func (e *Engine) Hang(id string) {
	e.mu.Lock()
	defer e.mu.Unlock()
	e.hanging[id] = true
}

func (e *Engine) stream(w http.ResponseWriter, r *http.Request) {
	subscriber := make(chan events.Message, 1024)
	e.mu.Lock()
	e.subscribers[subscriber] = true
	e.mu.Unlock()
	defer func() {
		e.mu.Lock()
		defer e.mu.Unlock()
		delete(e.subscribers, subscriber)
	}()
	for http.NewResponseController(w).Flush() == nil {
		select {
		case event := <-subscriber:
			reply(w, event)
		case <-r.Context().Done():
			return
		}
	}
}

func (e *Engine) list(w http.ResponseWriter, _ *http.Request) {
	e.mu.Lock()
	defer e.mu.Unlock()
	var list []container.Summary
	for id, data := range e.containers {
		var c container.InspectResponse
		_ = json.Unmarshal(data, &c) // Set has encoded it
		list = append(list, container.Summary{ID: id, Labels: c.Config.Labels})
	}
	reply(w, list)
}

func (e *Engine) inspect(w http.ResponseWriter, r *http.Request) {
	e.mu.Lock()
	data, hangs := e.containers[r.PathValue("id")], e.hanging[r.PathValue("id")]
	e.mu.Unlock()
	switch {
	case hangs:
		<-r.Context().Done()
	case data == nil:
		http.NotFound(w, r)
	default:
		reply(w, data)
	}
}

func reply(w http.ResponseWriter, body any) {
	_ = json.NewEncoder(w).Encode(body) // fails only if the caller has left
}
