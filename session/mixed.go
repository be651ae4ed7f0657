package session

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"
)

const (
	// compareTimeout is how long one server gets in a comparison.
	compareTimeout = 5 * time.Second
	// A comparison costs the ensemble five transactions for each other server. The first comes at a
	// random time within firstSpread. A later session uses laterSpread, because a whole fleet may
	// have lost its sessions together.
	firstSpread = 5 * time.Second
	laterSpread = 5 * time.Minute
	// A server that was not found to be in our ensemble is asked again, after pauses between these.
	shortestRecheck = 10 * time.Second
	longestRecheck  = 10 * time.Minute
)

// member is one address of one server in the connect string.
type member struct {
	server string
	addr   netip.Addr
}

func (m member) String() string {
	if strings.Contains(m.server, m.addr.String()) {
		return m.server
	}
	return fmt.Sprintf("%s (%s)", m.server, m.addr)
}

// comparison says which servers are not known to share an ensemble with a session's own.
type comparison struct {
	own             member
	foreign, silent []member
}

// problem is empty if no server is foreign.
func (c comparison) problem() string {
	if len(c.foreign) == 0 {
		return ""
	}
	var names []string
	for _, m := range c.foreign {
		names = append(names, m.String())
	}
	return fmt.Sprintf("%s does not share its data with %s", c.own, strings.Join(names, ", "))
}

// FindMixedServers names the servers of the connect string that belong to another ensemble than
// the session's, in a sentence. It is empty if none of those that answer does. It changes no node.
func (s *Session) FindMixedServers(ctx context.Context) string {
	members, _ := s.members(ctx)
	return s.compare(ctx, members).problem()
}

// WatchServers keeps Status.Mixed current until ctx ends. In one session, it asks a server no more
// once that has been found to be in the same ensemble.
func (c *Client) WatchServers(ctx context.Context) {
	var reported comparison
	for spread := firstSpread; ctx.Err() == nil; spread = laterSpread {
		s, err := c.Session(ctx)
		if err != nil {
			return
		}
		var same []member
		for pause := rand.N(spread); s.sleep(ctx, pause); pause = min(max(2*pause, shortestRecheck), longestRecheck) {
			members, complete := s.members(ctx)
			members = slices.DeleteFunc(members, func(m member) bool { return slices.Contains(same, m) })
			found := s.compare(ctx, members)
			// The silence of a server that has been reported does not end the report.
			wasReported := func(m member) bool { return m == reported.own || slices.Contains(reported.foreign, m) }
			if len(found.foreign) > 0 || (complete && !slices.ContainsFunc(found.silent, wasReported)) {
				reported = found
				c.setMixed(found.problem())
			}
			open := slices.Concat(found.foreign, found.silent)
			if complete && len(open) == 0 {
				s.sleep(ctx, math.MaxInt64)
			}
			same = append(same, slices.DeleteFunc(members, func(m member) bool { return slices.Contains(open, m) })...)
		}
	}
}

// sleep reports whether the time has passed before ctx and the session ended.
func (s *Session) sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return true
	case <-ctx.Done():
	case <-s.Done():
	}
	return false
}

func (c *Client) setMixed(problem string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch problem {
	case c.status.Mixed:
	case "":
		c.log.Info("the servers in --zk now belong to one ensemble")
	default:
		c.log.Warn("--zk names servers of different ensembles, and each session picks one by chance; list the servers of only one", "cause", problem)
	}
	c.status.Mixed = problem
}

// members resolves the connect string. complete says that every name has an address.
func (s *Session) members(ctx context.Context) (members []member, complete bool) {
	complete = true
	for _, server := range s.opts.Ensemble.Servers {
		host, _, _ := net.SplitHostPort(server) // ParseEnsemble has checked it
		lookup, cancel := context.WithTimeout(ctx, compareTimeout)
		addrs, err := lookupAddrs(lookup, s.opts.Resolver, host)
		cancel()
		complete = complete && err == nil
		for _, addr := range addrs {
			members = append(members, member{server, addr})
		}
	}
	return members, complete
}

func (s *Session) compare(ctx context.Context, members []member) (found comparison) {
	s.client.mu.Lock()
	found.own = member{s.socket.server, s.socket.RemoteAddr().(*net.TCPAddr).AddrPort().Addr().Unmap()}
	s.client.mu.Unlock()
	for _, m := range members {
		if m == found.own {
			continue
		}
		switch same, err := s.sharesEnsemble(ctx, m); {
		case err != nil:
			found.silent = append(found.silent, m)
		case !same:
			found.foreign = append(found.foreign, m)
		}
	}
	return found
}

// sharesEnsemble makes three transactions in turn: here, through the other server, and here again.
// One ensemble numbers its transactions in order, however far a server lags and whoever leads. Two
// ensembles pass only if the other's count happens to lie between our two, even if one began as a
// copy of the other. A server that is down, read-only or without a quorum gives an error.
func (s *Session) sharesEnsemble(ctx context.Context, m member) (bool, error) {
	var running sync.WaitGroup
	defer running.Wait()
	ctx, cancel := context.WithTimeout(ctx, compareTimeout)
	defer cancel()

	opts := *s.opts
	opts.Ensemble.Servers = []string{m.server}
	opts.onlyAddr = m.addr
	client := New(opts, slog.New(slog.DiscardHandler))
	client.onProblem = cancel
	running.Go(func() { client.keepSession(ctx) })
	other, err := client.Session(ctx)
	if err != nil {
		return false, err
	}
	var zxids [3]int64
	for i, session := range []*Session{s, other, s} {
		zxids[i], err = session.emptyTransaction(ctx)
		if err != nil {
			return false, err
		}
	}
	return zxids[0] < zxids[1] && zxids[1] < zxids[2], nil
}

// emptyTransaction makes a transaction that fails, and returns its zxid or a later one that has been
// committed. A failed transaction needs no right, but the quorum agrees on it like any other.
func (s *Session) emptyTransaction(ctx context.Context) (int64, error) {
	_, err := s.Multi(ctx, CheckOp("/", math.MaxInt32))
	if Inconclusive(err) && !errors.Is(err, ErrBadVersion) {
		return 0, err
	}
	return s.lastZxid.Load(), nil
}
