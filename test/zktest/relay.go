package zktest

import (
	"net"
	"sync"
	"testing"
)

// Relay forwards TCP connections to one address, and injects faults on request.
type Relay struct {
	// Addr is where clients connect.
	Addr string

	target string
	// framed says that the traffic is ZooKeeper's, and is read frame by frame.
	framed bool

	mu      sync.Mutex
	resumed *sync.Cond // signalled when stalled is cleared
	stalled bool
	refuse  bool
	conns   map[net.Conn]struct{}
	wire    wire
}

// NewRelay relays to a ZooKeeper server's plain client port until the test ends.
func NewRelay(t testing.TB, target string) *Relay { return NewRelayAt(t, anyPort, target) }

// NewRelayAt is NewRelay on a given address.
func NewRelayAt(t testing.TB, listen, target string) *Relay { return newRelay(t, listen, target, true) }

// NewRawRelay relays any protocol. It can only cut, refuse and stall.
func NewRawRelay(t testing.TB, target string) *Relay { return newRelay(t, anyPort, target, false) }

const anyPort = "127.0.0.1:0"

func newRelay(t testing.TB, listen, target string, framed bool) *Relay {
	t.Helper()
	listener, err := net.Listen("tcp", listen)
	if err != nil {
		t.Fatal(err)
	}
	r := &Relay{Addr: listener.Addr().String(), target: target, framed: framed, conns: map[net.Conn]struct{}{}}
	r.resumed = sync.NewCond(&r.mu)
	var running sync.WaitGroup
	running.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			running.Go(func() { r.serve(client) })
		}
	})
	t.Cleanup(func() {
		listener.Close()
		r.Refuse()
		running.Wait()
	})
	return r
}

// Cut closes the open connections. New ones work.
func (r *Relay) Cut() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for conn := range r.conns {
		conn.Close()
	}
}

// Refuse closes the open connections, and each new one at once, until Heal.
func (r *Relay) Refuse() {
	r.set(false, true)
	r.Cut()
}

// Stall delays every byte and every close until Heal, like a partition.
func (r *Relay) Stall() { r.set(true, false) }

// Heal undoes Refuse and Stall.
func (r *Relay) Heal() { r.set(false, false) }

func (r *Relay) set(stalled, refuse bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.stalled, r.refuse = stalled, refuse
	r.resumed.Broadcast()
}

// flowing waits until a stall ends, and reports whether bytes may pass.
func (r *Relay) flowing() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	for r.stalled {
		r.resumed.Wait()
	}
	return !r.refuse
}

func (r *Relay) track(conn net.Conn) (untrack func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.conns[conn] = struct{}{}
	return func() {
		conn.Close()
		r.mu.Lock()
		defer r.mu.Unlock()
		delete(r.conns, conn)
	}
}

func (r *Relay) serve(client net.Conn) {
	defer r.track(client)()
	if !r.flowing() {
		return
	}
	server, err := net.Dial("tcp", r.target)
	if err != nil {
		return
	}
	defer r.track(server)()
	requests, replies := readBytes, readBytes
	if r.framed {
		frames := &frameReader{wire: &r.wire}
		requests, replies = frames.readRequest, frames.readReply
	}
	var both sync.WaitGroup
	both.Go(func() { r.forward(server, client, requests) })
	r.forward(client, server, replies)
	both.Wait()
}

func (r *Relay) forward(to, from net.Conn, read func(net.Conn) ([]byte, error)) {
	defer from.Close()
	defer to.Close()
	for {
		data, err := read(from)
		if !r.flowing() || err != nil {
			return
		}
		if _, err := to.Write(data); err != nil {
			return
		}
	}
}

func readBytes(conn net.Conn) ([]byte, error) {
	buf := make([]byte, 16<<10)
	n, err := conn.Read(buf)
	return buf[:n], err
}
