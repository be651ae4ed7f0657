package dnsserver

import (
	"context"
	"errors"
	"sync/atomic"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// maxWaiting bounds the queries that wait for one reason. More get SERVFAIL at once.
const maxWaiting = 1024

// pendingQueries counts the queries that were postponed for one reason.
type pendingQueries struct {
	count    atomic.Int64
	rejected atomic.Uint64
}

// postponedReply is a reply that has to wait for something. It must be called, once,
// and not on a goroutine that reads queries.
type postponedReply func(context.Context) []byte

// handlePacket is handle for a packet that is yet to be parsed. It gives neither
// result for a packet that needs no reply.
func (s *Server) handlePacket(buf, packet []byte, from caller) ([]byte, postponedReply) {
	if !isRequest(packet) {
		s.counters.ignored.Add(1)
		return nil, nil
	}
	q, rcode := unpackQuery(packet)
	if rcode != dns.RcodeSuccess {
		return s.reject(buf, q, from, rcode), nil
	}
	return s.handle(buf, q, from)
}

// handle gives either the reply to q, written in buf's storage if it fits, or the
// means to get it. It never blocks.
func (s *Server) handle(buf []byte, q *query, from caller) ([]byte, postponedReply) {
	z, name := s.zoneOf(q.name)
	switch {
	case q.qtype == dns.TypeAXFR || q.qtype == dns.TypeIXFR:
		return s.reject(buf, q, from, dns.RcodeRefused), nil
	case z == nil && s.forwardsFor(from):
		return s.postpone(&s.forUpstream, s.forward, buf, q, from)
	case z == nil || q.qclass != dns.ClassINET && q.qclass != dns.ClassANY:
		return s.reject(buf, q, from, dns.RcodeRefused), nil
	case q.edns.version != 0:
		return s.reject(buf, q, from, dns.RcodeBadVers), nil
	}
	found, err := z.find(q, name, from, s.resolve)
	if errors.Is(err, catalog.ErrPending) {
		return s.postpone(&s.forRegistry, s.awaitListing, buf, q, from)
	}
	return s.answer(buf, q, from, z, found, err), nil
}

func (s *Server) resolve(name string) (*catalog.Selection, error) {
	return s.catalog.Resolve(name, catalog.Request{})
}

// zoneOf returns the zone that holds a name, if any, and the name within it.
func (s *Server) zoneOf(name string) (*zone, string) {
	for _, z := range s.zones {
		if inner, ok := cutDomain(name, z.domain); ok {
			return z, inner
		}
	}
	return nil, ""
}

func (s *Server) forwardsFor(from caller) bool {
	return len(s.forwarder.upstreams.current()) > 0 && from.isPrivate()
}

func (s *Server) postpone(pending *pendingQueries, work func(context.Context, *query, caller) []byte,
	buf []byte, q *query, from caller,
) ([]byte, postponedReply) {
	if pending.count.Add(1) > maxWaiting {
		pending.count.Add(-1)
		pending.rejected.Add(1)
		return s.reject(buf, q, from, dns.RcodeServerFailure), nil
	}
	kept := q.clone()
	return nil, func(ctx context.Context) []byte {
		defer pending.count.Add(-1)
		return work(ctx, kept, from)
	}
}

func (s *Server) awaitListing(ctx context.Context, q *query, from caller) []byte {
	ctx, cancel := context.WithTimeout(ctx, catalog.FirstLookupWait) // one name may take several lookups
	defer cancel()
	z, name := s.zoneOf(q.name)
	found, err := z.find(q, name, from, func(name string) (*catalog.Selection, error) {
		return s.catalog.AwaitResolve(ctx, name, catalog.Request{})
	})
	return s.answer(nil, q, from, z, found, err)
}

func (s *Server) forward(ctx context.Context, q *query, from caller) []byte {
	response, err := s.forwarder.forward(ctx, q, from)
	if errors.Is(err, errBusy) {
		s.forUpstream.rejected.Add(1)
	}
	if err != nil {
		return s.reject(nil, q, from, dns.RcodeServerFailure)
	}
	s.counters.count(upstreamSource, q.qtype, rcodeOf(response))
	return response
}

// answer turns the outcome of a lookup into a reply.
func (s *Server) answer(buf []byte, q *query, from caller, z *zone, found node, err error) []byte {
	r := newReply(buf, q, from)
	rcode := dns.RcodeSuccess
	switch {
	case err == nil:
		z.write(&r, found)
	case errors.Is(err, catalog.ErrParent):
	case isMissing(err):
		rcode = dns.RcodeNameError
	default:
		return s.finish(&r, from, dns.RcodeServerFailure)
	}
	r.flags |= flagAuthoritative
	if r.answers == 0 {
		z.writeSOA(&r)
		r.authorities++
	}
	return s.finish(&r, from, rcode)
}

// reject makes a reply that has a code and no records.
func (s *Server) reject(buf []byte, q *query, from caller, rcode int) []byte {
	r := newReply(buf, q, from)
	return s.finish(&r, from, rcode)
}

func (s *Server) finish(r *reply, from caller, rcode int) []byte {
	if s.forwardsFor(from) {
		r.flags |= flagRecursionAvailable
	}
	if r.flags&flagTruncated != 0 {
		s.counters.truncated.Add(1)
	}
	s.counters.count(sidecarSource, r.query.qtype, rcode)
	return r.finish(rcode)
}
