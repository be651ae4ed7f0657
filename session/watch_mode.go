package session

import (
	"context"
	"errors"
	"fmt"
)

// WatchMode says how the caches follow a directory on one connection.
type WatchMode string

// The modes.
const (
	// PersistentWatches: an event names the child that came or went.
	PersistentWatches WatchMode = "persistent"
	// ChildWatches: each change calls for a listing.
	ChildWatches WatchMode = "child"
)

// configNode is on every server since 3.5, whatever the chroot.
const configNode = "/zookeeper/config"

// enoughRefusals is how many connections to one server may break during the question for its mode.
const enoughRefusals = 2

// connection waits for a connection, and makes it ready for the caches. Each is asked for its
// mode, because the servers of an ensemble differ while it is upgraded.
func (s *Session) connection(ctx context.Context) (*serverConn, error) {
	if err := s.awaitConnection(ctx); err != nil {
		return nil, err
	}
	s.client.mu.Lock()
	c := s.socket
	s.client.mu.Unlock()
	select {
	case c.preparing <- struct{}{}:
		defer func() { <-c.preparing }()
	case <-ctx.Done():
		return nil, ctx.Err()
	}
	if c.mode != "" {
		return c, nil
	}
	// The library does not know how far our own requests and the events have got, so it may have
	// chosen a server that is behind them. It also sends the credentials before this request.
	if c != s.prepared {
		if err := s.Sync(ctx); err != nil {
			return nil, err
		}
	}
	mode, err := c.findMode(ctx)
	if err != nil {
		return nil, fmt.Errorf("ask for persistent watches: %w", err)
	}
	c.mode = mode
	s.client.mu.Lock()
	defer s.client.mu.Unlock()
	s.client.status.Watches = mode
	return c, nil
}

// findMode tries a persistent watch. A server before 3.6 answers that it does not know the request
// and closes the connection, so the next connection goes to the same server and does not ask.
func (c *serverConn) findMode(ctx context.Context) (WatchMode, error) {
	switch _, err := c.ask(ctx, opExists, readRequest(configNode, false), nil); {
	case errors.Is(err, ErrNoNode):
		return ChildWatches, nil
	case Inconclusive(err):
		return "", err
	}
	addr := c.RemoteAddr().String()
	if c.dialer.takeRefusal(addr) {
		return ChildWatches, nil
	}
	_, err := c.ask(ctx, opAddWatch, watchRequest(configNode, modeRecursive), nil)
	switch {
	case ctx.Err() != nil:
		return "", ctx.Err()
	case hasCode(err, codeUnimplemented):
		c.dialer.noteRefusals(addr, c.server, enoughRefusals)
		c.Close()
		return "", ErrInterrupted
	case Transient(err):
		c.dialer.noteRefusals(addr, c.server, 1) // a proxy may close the connection without a reply
		return "", err
	case err != nil:
		return ChildWatches, nil //nolint:nilerr // WatchManagerOptimized refuses, and keeps the connection
	}
	c.dialer.forgetRefusals()
	c.sending.Lock()
	defer c.sending.Unlock()
	c.start(opRemoveWatches, watchRequest(configNode, anyWatch), nil)
	return PersistentWatches, nil
}

// noteRefusals also gives the next attempt to the same server, unless that has begun.
func (d *dialer) noteRefusals(addr, server string, count int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.refusals[addr] += count
	if d.refusals[addr] >= enoughRefusals && d.servers[d.turn%len(d.servers)] == server {
		d.turn--
	}
}

// takeRefusal reports whether the server has just refused persistent watches. That counts for one
// connection, since the server may have been upgraded before the next.
func (d *dialer) takeRefusal(addr string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	refused := d.refusals[addr] >= enoughRefusals
	if refused {
		clear(d.refusals)
	}
	return refused
}

func (d *dialer) forgetRefusals() {
	d.mu.Lock()
	defer d.mu.Unlock()
	clear(d.refusals)
}
