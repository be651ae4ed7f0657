// Package kerberos logs in to ZooKeeper with the SASL mechanism GSSAPI.
//
// It uses the messages, cryptography and file formats of jcmturner/gokrb5, but not that
// library's client, which cannot be cancelled and resolves names through the system. On a
// host whose name server is the sidecar, our own lookups must not do that.
package kerberos

import (
	"context"
	"errors"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/zksidecar/zksidecar/session/sasl"
)

const (
	// fetchPause is the least time between two fetches for one server. Connections are
	// retried far more often than a KDC should be asked by a whole fleet.
	fetchPause = 2 * time.Second
	// renewTimeout limits a fetch that no connection is waiting for.
	renewTimeout = 30 * time.Second
	// renewPause is the time between Renew's tries for a server that has no valid ticket.
	renewPause = time.Minute
)

// Options says who we are, and who the servers are.
type Options struct {
	// Keytab is the path of our keys. Without one, the cache that kinit writes is used.
	Keytab string
	// Principal may be empty if the keytab has only one, or with a cache.
	Principal string
	// ServerPrincipal is each server's, with _HOST for its name.
	ServerPrincipal string
	// Getenv gives KRB5_CONFIG and KRB5CCNAME.
	Getenv func(string) string
}

// Client implements sasl.Mechanism. It reads krb5.conf and the keytab or cache again for
// each ticket, so they may be replaced while it runs.
type Client struct {
	opts Options

	mu      sync.Mutex // guards the rest. It is never held while a KDC is asked
	servers map[string]serverState
	lastKDC string // the latest that answered
}

// serverState is the outcome of the fetches for one ZooKeeper server.
type serverState struct {
	ticket    ticket // the latest; the zero value has expired
	refused   bool   // the server did not take it
	fetchedAt time.Time
	err       error // of the latest fetch
}

// New checks the settings and the files. A cache may be missing or expired: whatever
// writes it may start after us.
func New(opts Options) (*Client, error) {
	c := &Client{opts: opts, servers: map[string]serverState{}}
	conf, err := loadConf(opts.Getenv("KRB5_CONFIG"))
	if err != nil {
		return nil, err
	}
	if opts.Keytab == "" {
		_, err = cachePath(opts.Getenv("KRB5CCNAME"), conf)
	} else {
		_, err = readKeytab(opts.Keytab, opts.Principal, conf)
	}
	return c, err
}

// Check implements sasl.Mechanism.
func (c *Client) Check() error {
	_, _, err := c.readFiles()
	return err
}

// Prepare implements sasl.Mechanism. It asks a KDC only if it has no usable ticket.
func (c *Client) Prepare(ctx context.Context, resolver *net.Resolver, host string) (sasl.Login, error) {
	state := c.state(host)
	if (state.refused || state.ticket.expired()) && time.Since(state.fetchedAt) > fetchPause {
		state = c.fetch(ctx, resolver, host)
	}
	if state.ticket.expired() && state.err != nil {
		return nil, state.err
	}
	return func(exchange sasl.Exchange) error {
		err := login(state.ticket, exchange)
		if errors.As(err, new(ticketRefusedError)) {
			// The server may have a new key, for which a new ticket will be right.
			c.update(host, func(s *serverState) { s.refused = true })
		}
		return err
	}, nil
}

// Renew implements sasl.Mechanism. It replaces each server's ticket when half of its life
// is left, so that a move to any server works while the KDC is away.
func (c *Client) Renew(ctx context.Context, resolver *net.Resolver, hosts []string, log *slog.Logger) {
	var running sync.WaitGroup
	for _, host := range hosts {
		running.Go(func() { c.renew(ctx, resolver, host, log) })
	}
	running.Wait()
}

func (c *Client) renew(ctx context.Context, resolver *net.Resolver, host string, log *slog.Logger) {
	warned := false
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(c.state(host).renewIn()):
		}
		fetching, cancel := context.WithTimeout(ctx, renewTimeout)
		err := c.fetch(fetching, resolver, host).err
		cancel()
		switch {
		case ctx.Err() != nil:
			return
		case err != nil && !warned:
			log.Warn("cannot renew a Kerberos ticket; an open connection to ZooKeeper is not affected", "server", host, "cause", err)
		case err == nil && warned:
			log.Info("renewed the Kerberos ticket", "server", host)
		}
		warned = err != nil
	}
}

func (s serverState) renewIn() time.Duration {
	switch {
	case s.fetchedAt.IsZero():
		return 0
	case s.ticket.expired():
		return renewPause
	default:
		return max(time.Until(s.ticket.end)/2, fetchPause)
	}
}

// fetch gets a new ticket for host. If it fails, the old one is kept.
func (c *Client) fetch(ctx context.Context, resolver *net.Resolver, host string) serverState {
	fresh, err := c.serviceTicket(ctx, resolver, host)
	return c.update(host, func(s *serverState) {
		s.fetchedAt = time.Now()
		s.err = err
		if err == nil {
			s.ticket, s.refused = fresh, false
		}
	})
}

func (c *Client) serviceTicket(ctx context.Context, resolver *net.Resolver, host string) (ticket, error) {
	conf, credentials, err := c.readFiles()
	if err != nil {
		return ticket{}, err
	}
	c.mu.Lock()
	kdcs := &kdcClient{conf: conf, resolver: resolver, preferred: c.lastKDC}
	c.mu.Unlock()
	defer func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.lastKDC = kdcs.preferred
	}()
	tgt, err := credentials.grantingTicket(ctx, kdcs)
	if err != nil {
		return ticket{}, err
	}
	return kdcs.serviceTicket(ctx, tgt, serverPrincipal(c.opts.ServerPrincipal, host, tgt.client.realm, conf))
}

// credentialSource is a keytab or a cache.
type credentialSource interface {
	// grantingTicket gives the ticket with which all others are asked for, the TGT.
	grantingTicket(context.Context, *kdcClient) (ticket, error)
}

func (c *Client) readFiles() (*krb5Conf, credentialSource, error) {
	conf, err := loadConf(c.opts.Getenv("KRB5_CONFIG"))
	if err != nil {
		return nil, nil, err
	}
	if c.opts.Keytab != "" {
		keys, err := readKeytab(c.opts.Keytab, c.opts.Principal, conf)
		return conf, keys, err
	}
	path, err := cachePath(c.opts.Getenv("KRB5CCNAME"), conf)
	if err != nil {
		return nil, nil, err
	}
	cached, err := readCache(path, c.opts.Principal)
	return conf, cached, err
}

func (c *Client) state(host string) serverState { return c.update(host, func(*serverState) {}) }

func (c *Client) update(host string, change func(*serverState)) serverState {
	c.mu.Lock()
	defer c.mu.Unlock()
	state := c.servers[host]
	change(&state)
	c.servers[host] = state
	return state
}
