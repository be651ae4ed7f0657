// Package session keeps a ZooKeeper session, and makes the next when it is lost.
//
// It uses go-zookeeper/zk for the wire format and replaces its connection life
// cycle. A Client lasts as long as the program. A Session is one ZooKeeper
// session, so a call meant for one can never run in the next.
package session

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/session/sasl"
)

// Options configures a Client.
type Options struct {
	Ensemble Ensemble
	// Timeout is asked for. Timers use the value that the server grants.
	Timeout time.Duration
	// Auth is "user:password" for the digest scheme, or empty.
	Auth string
	// SASL, if not nil, logs in on every connection.
	SASL sasl.Mechanism
	// ACL, if not empty, is given to every new node.
	ACL []ACL
	// TLS, if not nil, is used for every connection.
	TLS *tls.Config
	// RootCAs, if not nil, gives the authorities for each new connection, in place of those in TLS.
	RootCAs func() *x509.CertPool
	// Resolver looks up the servers' names at each dial. Nil is the system's.
	Resolver *net.Resolver

	// onlyAddr, if valid, is used in place of the addresses of the server's name.
	onlyAddr netip.Addr
}

// State is the state of a Client's connection and session.
type State string

// The states of a Client.
const (
	// Connecting: there has been no session yet.
	Connecting State = "connecting"
	// Connected: calls go through.
	Connected State = "connected"
	// Suspended: the connection is down and the session may still be alive.
	Suspended State = "suspended"
	// Lost: the session is over, and the next is not there yet.
	Lost State = "lost"
)

// Status describes a Client at one moment.
type Status struct {
	State State
	Since time.Time
	// Problem is why the last attempt to connect failed. It is nil while Connected.
	Problem error
	// Mixed says which servers belong to different ensembles, if WatchServers has found any.
	Mixed string
	// Sessions counts the sessions so far, and Connections the connections.
	Sessions, Connections int

	// The rest describes the latest session and connection.
	ID        int64
	Timeout   time.Duration
	Server    string
	LocalAddr netip.Addr
	// Watches is empty until a cache has followed a directory.
	Watches WatchMode
}

// Client keeps a session open for as long as it runs.
type Client struct {
	opts  Options
	log   *slog.Logger
	roots *roots
	// onProblem, if not nil, is called when an attempt to connect fails.
	onProblem func()

	mu       sync.Mutex // guards the rest, and the connection state of every Session
	status   Status
	current  *Session      // the latest session that became usable
	changed  chan struct{} // closed and replaced when the state changes
	watchers map[*Watcher]struct{}
	warned   bool // the present outage has been logged

	throttleWarned time.Time
}

// New returns a Client that does nothing until Run.
func New(opts Options, log *slog.Logger) *Client {
	return &Client{
		opts:     opts,
		log:      log,
		roots:    newRoots(),
		status:   Status{State: Connecting, Since: time.Now(), Timeout: opts.Timeout},
		changed:  make(chan struct{}),
		watchers: map[*Watcher]struct{}{},
	}
}

// Run keeps a session until ctx ends, and then closes it. Closing removes the
// session's ephemeral nodes only if ZooKeeper can be reached.
func (c *Client) Run(ctx context.Context) {
	var background sync.WaitGroup
	defer background.Wait()
	if c.opts.SASL != nil {
		background.Go(func() { c.renewCredentials(ctx) })
	}
	c.keepSession(ctx)
}

func (c *Client) keepSession(ctx context.Context) {
	dialer := newDialer(&c.opts)
	var background sync.WaitGroup
	defer background.Wait()
	for ctx.Err() == nil {
		s := openSession(c, dialer)
		s.monitor(ctx)
		// With no server to tell, closing takes a second that the next session
		// should not wait for.
		background.Go(s.close)
	}
}

// Status describes the client now.
func (c *Client) Status() Status {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.status
}

// Current returns the session if the client is Connected, and otherwise nil.
func (c *Client) Current() *Session {
	s, _ := c.peek()
	return s
}

// Session waits until the client is Connected. If ctx ends first, the error says
// why ZooKeeper could not be reached.
func (c *Client) Session(ctx context.Context) (*Session, error) {
	for {
		s, changed := c.peek()
		if s != nil {
			return s, nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, &unreachableError{c.opts.Ensemble, c.Status().Problem, ctx.Err()}
		}
	}
}

func (c *Client) peek() (connected *Session, changed <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status.State == Connected {
		connected = c.current
	}
	return connected, c.changed
}

// enter moves to a state and tells every watcher. The caller holds mu.
func (c *Client) enter(state State) {
	c.status.State, c.status.Since = state, time.Now()
	close(c.changed)
	c.changed = make(chan struct{})
	for w := range c.watchers {
		w.reset()
	}
}

// noteProblem records why a connection failed, and logs it once per outage.
// triedAll says that every server has now been tried.
func (c *Client) noteProblem(err error, triedAll bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.status.State == Connected {
		return
	}
	c.status.Problem = err
	if c.onProblem != nil {
		c.onProblem()
	}
	if triedAll && !c.warned {
		c.warned = true
		c.log.Warn("ZooKeeper is unreachable; still trying", "zk", c.opts.Ensemble.String(), "cause", err)
	}
}

type unreachableError struct {
	ensemble Ensemble
	problem  error
	ctxErr   error
}

func (e *unreachableError) Error() string {
	if e.problem == nil {
		return fmt.Sprintf("ZooKeeper at %s did not answer in time", e.ensemble)
	}
	return fmt.Sprintf("cannot reach ZooKeeper at %s: %v", e.ensemble, e.problem)
}

func (e *unreachableError) Unwrap() error { return e.ctxErr }
