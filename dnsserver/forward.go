package dnsserver

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	// maxFlights bounds the questions that are out with upstreams, and so the
	// sockets that forwarding holds.
	maxFlights = 256
	// failureCacheTime is how long a question that failed, and may have gone round a
	// loop, is not asked again. maxCachedFailures bounds those questions.
	failureCacheTime  = time.Second
	maxCachedFailures = 1024
)

var errBusy = errors.New("too many questions are being forwarded")

// forwarder passes queries to the upstreams, each question once at a time.
//
// That also ends any forwarding loop that findLoops has missed, without marking the
// query: a question that comes back to us waits for its own first copy, which
// times out and moves to the next upstream. If the other hop retries after our
// SERVFAIL, it gets the cached failure.
type forwarder struct {
	upstreams *nameServers
	probe     atomic.Pointer[loopProbe] // the latest

	mu      sync.Mutex
	flights map[flightKey]*flight // under way, or lately failed
	active  int                   // those under way
}

// flightKey is all that decides an upstream's answer. EDNS options other than the
// subnet are left out, because a hop may vary them without end.
type flightKey struct {
	name, subnet         string
	qtype, qclass, flags uint16
	edns                 edns
	tcp                  bool
}

// flight is a question that has been sent upstream, and its result.
type flight struct {
	done     chan struct{} // closed once response and err are set
	response []byte
	err      error

	// joined is true of every flight that has looped. forwarder.mu guards it.
	joined bool
}

func newForwarder(upstreams *nameServers) *forwarder {
	return &forwarder{upstreams: upstreams, flights: map[flightKey]*flight{}}
}

// forward returns an upstream's response to q. It keeps q.name.
func (f *forwarder) forward(ctx context.Context, q *query, from caller) ([]byte, error) {
	if f.isProbe(q) {
		return nil, errLoop
	}
	key := flightKey{q.name, q.subnet, q.qtype, q.qclass, q.flags, q.edns, from.tcp}
	flight, first, err := f.joinFlight(key)
	if err != nil {
		return nil, err
	}
	if first {
		flight.response, flight.err = f.upstreams.current().exchange(ctx, q, from.tcp)
		f.finishFlight(key, flight)
	}
	<-flight.done
	limit := from.sizeLimit(q)
	if flight.err != nil || first && len(flight.response) <= limit {
		return flight.response, flight.err
	}
	return adaptResponse(flight.response, q, limit)
}

// joinFlight returns the flight for a question, and whether the caller must send it.
func (f *forwarder) joinFlight(key flightKey) (_ *flight, first bool, _ error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if known := f.flights[key]; known != nil {
		known.joined = true
		return known, false, nil
	}
	if f.active >= maxFlights {
		return nil, false, errBusy
	}
	f.active++
	f.flights[key] = &flight{done: make(chan struct{})}
	return f.flights[key], true, nil
}

func (f *forwarder) finishFlight(key flightKey, flight *flight) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.active--
	failed := flight.err != nil || isFailure(flight.response)
	if failed && flight.joined && len(f.flights)-f.active <= maxCachedFailures {
		time.AfterFunc(failureCacheTime, func() {
			f.mu.Lock()
			defer f.mu.Unlock()
			delete(f.flights, key)
		})
	} else {
		delete(f.flights, key)
	}
	close(flight.done)
}

// adaptResponse turns a response that is too large, or was made for another caller of the
// same question, into one for q.
func adaptResponse(response []byte, q *query, limit int) ([]byte, error) {
	var msg, request dns.Msg
	if err := errors.Join(msg.Unpack(response), request.Unpack(q.packet)); err != nil {
		return nil, err
	}
	msg.Id, msg.Question = request.Id, request.Question
	if opt := msg.IsEdns0(); opt != nil {
		// A cookie, for one, is a caller's own.
		opt.Option = slices.DeleteFunc(opt.Option, func(o dns.EDNS0) bool { return !isSubnet(o) })
	}
	msg.Truncate(limit)
	msg.Compress = true
	return msg.Pack()
}
