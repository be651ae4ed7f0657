package dnsserver

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/miekg/dns"
)

const (
	// exchangeTimeout covers all upstreams. It is under the 5 s after which glibc
	// and musl give up, so that the caller gets a reply.
	exchangeTimeout = 4 * time.Second
	// tryTimeout is what an upstream gets while there is another to try.
	tryTimeout = 1500 * time.Millisecond
	// resendInterval makes up for lost datagrams. The caller's own repeats do not,
	// since they join the question that is under way.
	resendInterval = 700 * time.Millisecond
	// demotionTime is how long an upstream that has gone silent is asked last.
	demotionTime = 15 * time.Second
)

var errNoUpstream = errors.New("there is no name server to ask")

// upstreams are name servers in order of preference. They are not rotated: a later
// one is often a public fallback that lacks the first one's private names.
type upstreams []*upstream

type upstream struct {
	addr netip.AddrPort
	log  *slog.Logger

	answered, failed, silent atomic.Uint64
	// loops says that it passes queries back to us.
	loops atomic.Bool

	mu           sync.Mutex
	lastResponse time.Time
	demotedUntil time.Time // zero while it answers
}

// replacedBy returns a list of addrs, each once. Those that are already in this
// list keep their counters and state.
func (list upstreams) replacedBy(addrs []netip.AddrPort, log *slog.Logger) (next upstreams) {
	for i, addr := range addrs {
		switch known := slices.Index(list.addrs(), addr); {
		case slices.Contains(addrs[:i], addr):
		case known >= 0:
			next = append(next, list[known])
		default:
			next = append(next, &upstream{addr: addr, log: log})
		}
	}
	return next
}

func (list upstreams) addrs() []netip.AddrPort {
	addrs := make([]netip.AddrPort, len(list))
	for i, u := range list {
		addrs[i] = u.addr
	}
	return addrs
}

// exchange sends q as it is to one upstream after another, and returns the first
// real answer. Failing that it returns the last SERVFAIL or REFUSED, if any came.
func (list upstreams) exchange(ctx context.Context, q *query, tcp bool) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, exchangeTimeout)
	defer cancel()

	var failure []byte
	err := errNoUpstream
	list = list.inOrder()
	for i, u := range list {
		if ctx.Err() != nil {
			break
		}
		timeout := tryTimeout
		if i == len(list)-1 {
			timeout = exchangeTimeout
		}
		var response []byte
		response, err = u.try(ctx, q, tcp, timeout)
		if err != nil {
			continue
		}
		if !isFailure(response) {
			return response, nil
		}
		failure = response
	}
	if failure != nil {
		return failure, nil
	}
	return nil, err
}

func (list upstreams) inOrder() upstreams {
	var ready, demoted upstreams
	for _, u := range list {
		if u.loops.Load() {
			continue
		}
		u.mu.Lock()
		if time.Now().Before(u.demotedUntil) {
			demoted = append(demoted, u)
		} else {
			ready = append(ready, u)
		}
		u.mu.Unlock()
	}
	return append(ready, demoted...)
}

// try asks one upstream, and counts the result.
func (u *upstream) try(ctx context.Context, q *query, tcp bool, timeout time.Duration) ([]byte, error) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	began := time.Now()
	response, err := roundTrip(ctx, u.addr, q, tcp)
	switch {
	case err == nil:
		u.noteResponse(response)
		return response, nil
	case !errors.Is(ctx.Err(), context.Canceled):
		u.noteTimeout(began, err)
	}
	return nil, fmt.Errorf("name server %s: %w", u.addr, err)
}

func (u *upstream) noteResponse(response []byte) {
	if isFailure(response) {
		u.failed.Add(1)
	} else {
		u.answered.Add(1)
	}
	u.mu.Lock()
	defer u.mu.Unlock()
	if !u.demotedUntil.IsZero() {
		u.log.Info("DNS upstream answers again", "upstream", u.addr)
	}
	u.lastResponse, u.demotedUntil = time.Now(), time.Time{}
}

func (u *upstream) noteTimeout(since time.Time, err error) {
	u.silent.Add(1)
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.lastResponse.After(since) {
		return // the name is slow, not the server
	}
	if u.demotedUntil.IsZero() {
		u.log.Warn("DNS upstream is down, or forwards back to this sidecar", "upstream", u.addr, "error", err)
	}
	u.demotedUntil = time.Now().Add(demotionTime)
}

// roundTrip uses a new socket each time, so that a forger must guess the port.
func roundTrip(ctx context.Context, addr netip.AddrPort, q *query, tcp bool) ([]byte, error) {
	network := "udp"
	if tcp {
		network = "tcp"
	}
	conn, err := new(net.Dialer).DialContext(ctx, network, addr.String())
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()

	// Some servers overrun the size that was offered to them.
	framed := &dns.Conn{Conn: conn, UDPSize: max(q.edns.size, dns.DefaultMsgSize)}
	for {
		if !tcp {
			_ = conn.SetReadDeadline(time.Now().Add(resendInterval))
		}
		var response []byte
		_, err = framed.Write(q.packet)
		if err == nil {
			response, err = readResponse(framed, q)
		}
		// After a pause of the process, the resend timer may fire before the context's.
		if deadline, ok := ctx.Deadline(); ok && err != nil && time.Now().After(deadline) {
			<-ctx.Done()
		}
		switch {
		case err != nil && ctx.Err() != nil:
			return nil, ctx.Err()
		case !errors.Is(err, os.ErrDeadlineExceeded):
			return response, err
		}
	}
}

// readResponse skips whatever does not respond to q.
func readResponse(conn *dns.Conn, q *query) ([]byte, error) {
	for {
		packet, err := conn.ReadMsgHeader(nil)
		switch {
		case errors.Is(err, dns.ErrShortRead):
		case err != nil:
			return nil, err
		case respondsTo(packet, q):
			return bytes.Clone(packet), nil // its buffer is far larger
		}
	}
}

func respondsTo(packet []byte, q *query) bool {
	if isRequest(packet) || be.Uint16(packet) != q.id {
		return false
	}
	if be.Uint16(packet[4:]) == 0 { // a server that could not read the question cannot echo it
		return rcodeOf(packet) == dns.RcodeFormatError || isFailure(packet)
	}
	echo := packet[headerLen:]
	return bytes.EqualFold(echo[:min(len(echo), len(q.question))], q.question)
}

func rcodeOf(response []byte) int { return int(be.Uint16(response[2:]) & maskRcode) }

// isFailure reports whether another server might do better than this response.
func isFailure(response []byte) bool {
	rcode := rcodeOf(response)
	return rcode == dns.RcodeServerFailure || rcode == dns.RcodeRefused || rcode == dns.RcodeNotImplemented
}
