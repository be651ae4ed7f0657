package session

import (
	"cmp"
	"context"
	"crypto/tls"
	"math/rand/v2"
	"net"
	"slices"
	"sync"
	"time"
)

// stableAfter is how long a connection must last for the next dial to have no
// pause. Without it, a request that breaks its connection would loop.
const stableAfter = time.Second

// dialer picks servers in turn and paces the attempts. It outlives sessions, so
// a new session does not start again on the server that just failed.
type dialer struct {
	opts    *Options
	servers []string

	mu       sync.Mutex
	turn     int
	addrs    map[string]*serverAddrs // by server
	attempts int                     // since the last steady connection
	pauses   Backoff
	upSince  time.Time // when the latest attempt got a session; zero if it did not
	// refusals counts, by address, the signs that a server has no persistent watches.
	refusals map[string]int
}

func newDialer(opts *Options) *dialer {
	servers := slices.Clone(opts.Ensemble.Servers)
	rand.Shuffle(len(servers), func(i, j int) { servers[i], servers[j] = servers[j], servers[i] })
	d := &dialer{opts: opts, servers: servers, addrs: map[string]*serverAddrs{}, refusals: map[string]int{}}
	for _, server := range servers {
		d.addrs[server] = &serverAddrs{members: 1}
	}
	return d
}

// members counts the servers behind all names, as far as is known. The caller holds mu.
func (d *dialer) members() (count int) {
	for _, server := range d.servers {
		count += d.addrs[server].members
	}
	return count
}

// deadline limits one attempt. A frozen server must leave time to try the others
// within the session.
func (d *dialer) deadline(began time.Time, sessionTimeout time.Duration) time.Time {
	d.mu.Lock()
	defer d.mu.Unlock()
	return began.Add(sessionTimeout / time.Duration(d.members()))
}

func (d *dialer) next() string {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.turn++
	return d.servers[d.turn%len(d.servers)]
}

func (d *dialer) connected() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.upSince = time.Now()
}

// attempt counts one more attempt, and returns the pause to make first. The first
// round has no pauses.
func (d *dialer) attempt(sessionTimeout time.Duration) time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	if !d.upSince.IsZero() && time.Since(d.upSince) > stableAfter {
		d.attempts = 0
		d.pauses.Reset()
	}
	d.upSince = time.Time{}
	d.attempts++
	if d.attempts > d.members() {
		d.pauses.Limit = retryPauses(sessionTimeout).Limit
		return d.pauses.Next()
	}
	return 0
}

// triedAll reports whether every server has been tried since the last steady connection.
func (d *dialer) triedAll() bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.attempts >= d.members()
}

// open connects to the address of server whose turn it is. It also returns the
// time by which ZooKeeper's handshake must be done.
func (d *dialer) open(s *Session, server string) (net.Conn, time.Time, error) {
	host, port, _ := net.SplitHostPort(server) // ParseEnsemble has checked it
	name := host
	if d.opts.onlyAddr.IsValid() {
		name = d.opts.onlyAddr.String()
	}
	lookup, cancel := context.WithDeadline(s.ctx, d.deadline(time.Now(), s.Timeout()))
	defer cancel()
	addrs, err := lookupAddrs(lookup, d.opts.Resolver, name)
	if err != nil {
		return nil, time.Time{}, err
	}
	d.mu.Lock()
	addrs = d.addrs[server].inTurn(addrs)
	d.mu.Unlock()

	deadline := d.deadline(time.Now(), s.Timeout())
	ctx, cancel := context.WithDeadline(s.ctx, deadline)
	defer cancel()
	conn, addr, err := connectFirst(ctx, addrs, port)
	if err != nil {
		return nil, deadline, err
	}
	d.mu.Lock()
	d.addrs[server].last = addr
	d.mu.Unlock()
	if d.opts.TLS == nil {
		return conn, deadline, nil
	}
	config := d.opts.TLS.Clone()
	if d.opts.RootCAs != nil {
		config.RootCAs = d.opts.RootCAs()
	}
	config.ServerName = cmp.Or(config.ServerName, host)
	secure := tls.Client(conn, config)
	if err := secure.HandshakeContext(ctx); err != nil {
		conn.Close()
		return nil, deadline, err
	}
	return secure, deadline, nil
}

func (d *dialer) dial(s *Session, server string) (net.Conn, error) {
	select {
	case <-time.After(d.attempt(s.Timeout())):
	case <-s.ctx.Done():
		return nil, ErrLost
	}
	failed := func(err error) {
		if s.ctx.Err() == nil {
			s.client.noteProblem(explain(server, d.opts.TLS != nil, err), d.triedAll())
		}
	}
	login, err := d.prepareLogin(s, server)
	if err != nil {
		failed(err)
		return nil, err
	}
	conn, deadline, err := d.open(s, server)
	if err != nil {
		failed(err)
		return nil, err
	}

	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	if s.ctx.Err() != nil {
		conn.Close()
		return nil, ErrLost
	}
	s.socket = &serverConn{
		Conn: conn, session: s, dialer: d, server: server, handshakeBy: deadline, login: login, failed: failed,
		closed: make(chan struct{}), preparing: make(chan struct{}, 1),
		requests: map[uint32]*ownRequest{}, watches: map[string]*persistentWatch{},
	}
	return s.socket, nil
}

// hostProvider hands the library server names unresolved, so that each dial
// looks them up afresh and TLS can verify them.
type hostProvider struct {
	session context.Context
	dialer  *dialer
}

func (*hostProvider) Init([]string) error { return nil }
func (p *hostProvider) Len() int          { return len(p.dialer.servers) }
func (p *hostProvider) Connected()        { p.dialer.connected() }

// Next asks for a "retry start" only when the session is over. That costs a
// fixed second, where the dialer's own pauses are shorter and jittered, but it
// is also the only moment at which the library notices that it was closed.
func (p *hostProvider) Next() (server string, retryStart bool) {
	if p.session.Err() != nil {
		return "", true
	}
	return p.dialer.next(), false
}
