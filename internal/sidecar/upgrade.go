package sidecar

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/zksidecar/zksidecar/internal/admin"
	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/handover"
)

// readyTimeout is how long a new process gets from its start until it serves.
const readyTimeout = 45 * time.Second

// successor is the process that has taken over from this one.
type successor struct {
	*handover.Successor
	admin netip.AddrPort
	// services are those that this process looked after, and has stopped.
	services []*hostService
	// session is the ZooKeeper session that may still own their nodes.
	session int64
	// isSettled says that those nodes are no longer needed.
	isSettled atomic.Bool
}

// Upgrade implements admin.Sidecar: the binary that is now at our path takes over. If that
// fails, this process goes on as before. A caller that leaves does not stop it.
func (s *Sidecar) Upgrade(context.Context) (api.Upgraded, error) {
	s.reloading.Lock()
	defer s.reloading.Unlock()
	err := s.checkUpgradable()
	if err == nil {
		s.log.Info("upgrading", "binary", s.path)
		if err = s.handOver(); err != nil {
			err = api.Errorf(http.StatusUnprocessableEntity, "%s did not take over, and the old process still serves: %v", s.path, err)
		}
	}
	if err != nil {
		if !errors.Is(err, admin.ErrHandedOver) {
			s.log.Warn("not upgraded", "cause", err)
		}
		return api.Upgraded{}, err
	}
	next := s.successor.Load()
	return api.Upgraded{PID: next.PID, Version: next.Version, OldPID: os.Getpid(), OldVersion: s.opts.Version}, nil
}

// checkUpgradable refuses where the exit of this process would end the new one, or the service.
func (s *Sidecar) checkUpgradable() error {
	refuse := func(why string) error { return api.Errorf(http.StatusConflict, "%s", why) }
	switch {
	case len(s.opts.Command) > 0:
		return refuse("a sidecar that supervises a command cannot be upgraded by itself; replace it along with its service")
	case os.Getpid() == 1:
		return refuse("a sidecar that is PID 1 cannot be upgraded by itself; replace it along with its service")
	case s.opts.Predecessor == nil && isMainOfContainer():
		return refuse("a sidecar that is its container's main process cannot be upgraded by itself; replace it along with its service")
	case os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()) && os.Getenv("NOTIFY_SOCKET") == "":
		return refuse("systemd would stop the new process with the old one; give the unit Type=notify, and restart it")
	}
	return s.checkChangeable()
}

// isMainOfContainer recognises the small inits that exit with their one child.
func isMainOfContainer() bool {
	name, _ := os.ReadFile("/proc/1/comm") // missing outside Linux
	return os.Getppid() == 1 &&
		slices.Contains([]string{"docker-init", "tini", "tini-static", "dumb-init", "catatonit", "podman-init"}, strings.TrimSpace(string(name)))
}

// handOver takes the old process's part of the protocol in package handover.
func (s *Sidecar) handOver() (err error) {
	ctx, cancel := context.WithTimeoutCause(s.lifetime, readyTimeout, fmt.Errorf("it was not ready within %v", readyTimeout))
	defer cancel()
	next, err := handover.Launch(ctx, s.path)
	if err != nil {
		return err
	}
	keepWaiting := context.AfterFunc(ctx, next.Interrupt)
	defer func() {
		if keepWaiting(); err == nil {
			return
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if errors.Is(err, handover.ErrGone) {
			err = errors.New("it exited before it was ready; the sidecar's log may say why")
		}
		next.Dismiss()
	}()
	offer := handover.Offer{Path: s.path, FileBlank: s.settings().FileBlank, Connected: s.client.Current() != nil, Peers: s.tracker.Knowledge()}
	if err := next.SendOffer(offer, &s.sockets); err != nil && !errors.Is(err, handover.ErrGone) {
		return err // one that has gone may have said why
	}
	ready, err := handover.Receive[handover.Ready](next.Conn)
	if err != nil {
		return err
	}
	if ready.Unreachable != "" && offer.Connected && s.client.Current() != nil {
		return errors.New(ready.Unreachable)
	}
	return s.commit(next)
}

// commit passes on the host services, and stops accepting when the new process serves. No
// command, reload or stop can come between the two.
func (s *Sidecar) commit(next *handover.Successor) error {
	s.configuring.Lock()
	defer s.configuring.Unlock()
	if err := s.checkChangeable(); err != nil {
		return err
	}
	listener, self, err := handover.ListenAsPredecessor()
	if err != nil {
		return err
	}
	s.committing.Lock()
	defer s.committing.Unlock()
	s.controlling.Lock()
	defer s.controlling.Unlock()

	commit := handover.Commit{
		DrainedAll: s.drainedAll, Maintenance: s.maintenance, StateDir: s.cfg.StateDir, Admin: s.hostFlag.Admin,
		Draining: append(s.draining(), self),
	}
	services := s.services()
	for _, h := range services {
		h.cancel()
	}
	for _, h := range services {
		<-h.done
		commit.Services = append(commit.Services, h.State())
	}
	var serving handover.Serving
	if err = handover.Send(next.Conn, commit); err == nil {
		serving, err = handover.Receive[handover.Serving](next.Conn)
	}
	if err != nil {
		listener.Close()
		s.restartServices(services)
		return err
	}

	notifySystemd(fmt.Sprintf("MAINPID=%d", next.PID))
	leases := s.newAdmin(s.settings())
	s.running.Go(func() { leases.ServeLeases(s.lifetime, listener) })
	s.stopAccepting()
	s.successor.Store(&successor{Successor: next, admin: serving.Admin, services: services, session: s.client.Status().ID})
	close(s.handedOver)
	s.log.Info("a new process has taken over; finishing what is open", "pid", next.PID, "version", next.Version, "old_pid", os.Getpid())
	return nil
}

// restartServices goes on with the services of a hand-over that failed. It waits for their
// nodes, since any that the new process has taken will go with its session.
func (s *Sidecar) restartServices(stopped []*hostService) {
	var services []*hostService
	var confirming sync.WaitGroup
	for _, old := range stopped {
		h := s.restarted(old)
		services = append(services, h)
		s.runService(h)
		if len(old.State().Nodes) > 0 && s.client.Current() != nil {
			confirming.Go(func() { s.confirmWithin(h, registerTimeout) })
		}
	}
	s.mu.Lock()
	s.hostServices = services
	s.mu.Unlock()
	confirming.Wait()
}

// restarted returns a service that goes on where a stopped one was.
func (s *Sidecar) restarted(old *hostService) *hostService {
	h := s.newHostService(old.Config())
	h.Restore(old.State())
	h.listedElsewhere = old.listedElsewhere
	return h
}

// successorAdmin is the local API of the process that has taken over, or zero. During a
// commit it waits for the outcome.
func (s *Sidecar) successorAdmin() netip.AddrPort {
	s.committing.RLock()
	defer s.committing.RUnlock()
	if next := s.successor.Load(); next != nil {
		return next.admin
	}
	return netip.AddrPort{}
}
