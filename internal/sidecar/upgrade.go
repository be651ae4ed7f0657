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
	// session is the ZooKeeper session that may still own the nodes of our services.
	session   int64
	isOnTrial bool
	// isSettled says that those nodes are no longer needed.
	isSettled atomic.Bool
}

// Upgrade implements admin.Sidecar: the binary that is now at our path takes over. If that
// fails, this process goes on as before. A caller that leaves does not stop it.
func (s *Sidecar) Upgrade(_ context.Context, force bool) (api.Upgraded, error) {
	s.life.changing.Lock()
	defer s.life.changing.Unlock()
	s.endTrial()
	err := s.checkUpgradable()
	if err == nil {
		s.log.Info("upgrading", "binary", s.path)
		err = s.handOver(force)
		if err != nil {
			err = api.Errorf(http.StatusUnprocessableEntity, "%s did not take over, and the old process still serves: %v", s.path, err)
		}
	}
	if err != nil {
		if !errors.Is(err, admin.ErrHandedOver) {
			s.log.Warn("not upgraded", "cause", err)
		}
		return api.Upgraded{}, err
	}
	next := s.life.next()
	return api.Upgraded{PID: next.PID, Version: next.Version, OldPID: os.Getpid(), OldVersion: s.opts.Version, Binary: s.path}, nil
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
	case restartsChild(os.Getppid()):
		return refuse("the sidecar's supervisor would start a second one when this process ends; restart it through the supervisor")
	case os.Getenv("SYSTEMD_EXEC_PID") == strconv.Itoa(os.Getpid()) && !isUnderSystemd():
		return refuse("systemd would stop the new process with the old one; give the unit Type=notify, and restart it")
	}
	return s.life.whileServing(func() error { return nil })
}

// isMainOfContainer recognises the small inits that exit with their one child.
func isMainOfContainer() bool {
	name, _ := os.ReadFile("/proc/1/comm") // missing outside Linux
	return os.Getppid() == 1 &&
		slices.Contains([]string{"docker-init", "tini", "tini-static", "dumb-init", "catatonit", "podman-init"}, strings.TrimSpace(string(name)))
}

// restartsChild recognises the supervisors that cannot follow a new process ID.
func restartsChild(pid int) bool {
	name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", pid)) // missing outside Linux
	return slices.Contains([]string{"runsv", "supervisord", "s6-supervise", "supervise"}, strings.TrimSpace(string(name)))
}

// handOver takes the old process's part of the protocol in package handover.
func (s *Sidecar) handOver(force bool) (err error) {
	ctx, cancel := context.WithTimeoutCause(s.life.ctx, readyTimeout, fmt.Errorf("it was not ready within %v", readyTimeout))
	defer cancel()
	next, err := handover.Launch(ctx, s.path)
	if err != nil {
		return err
	}
	keepWaiting := context.AfterFunc(ctx, next.Interrupt)
	defer func() {
		keepWaiting()
		if err == nil {
			return
		}
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		} else if errors.Is(err, handover.ErrGone) {
			err = errors.New("it exited before it was ready; the sidecar's log may say why")
		}
		next.Dismiss()
	}()
	offer := handover.Offer{
		Path: s.path, FileBlank: s.ports.settings().FileBlank, Connected: s.client.Current() != nil, Peers: s.peersOf(s.ensembles.home()),
		Registry: s.ensembles.home().Registry, Registered: s.registered(), Further: s.offerFurther(),
	}
	if err := next.SendOffer(offer, &s.ports.sockets); err != nil && !errors.Is(err, handover.ErrGone) {
		return err // one that has gone may have said why
	}
	ready, err := handover.Receive[handover.Ready](next.Conn)
	if err != nil {
		return err
	}
	if ready.Unreachable != "" && offer.Connected && s.client.Current() != nil {
		return errors.New(ready.Unreachable)
	}
	if err := s.checkLoss(ctx, ready, force); err != nil {
		return err
	}
	return s.life.handOver(func() (*successor, error) { return s.commit(next) })
}

// commit passes on the host services, and stops accepting when the new process serves.
func (s *Sidecar) commit(next *handover.Successor) (*successor, error) {
	listener, self, err := handover.ListenAsPredecessor()
	if err != nil {
		return nil, err
	}
	commit := handover.Commit{Draining: append(s.predecessors.running(), self), State: s.host.Pause(), NeverRead: !s.hasReadRegistry()}
	commit.Trial = !isUnderSystemd() // which ends this process when the new one dies, and restarts the unit
	commit.Balancer = s.balancer.Save()
	if s.containers != nil {
		commit.Containers = s.containers.Containers()
		commit.ContainersReady = s.containers.ready.Load()
	}
	var answer handover.Serving
	err = handover.Send(next.Conn, commit)
	if err == nil {
		answer, err = handover.Receive[handover.Serving](next.Conn)
	}
	if err != nil {
		listener.Close()
		// Any nodes that the new process has taken will go with its session, so wait for our own.
		awaitServices := s.applyServices()
		awaitServices()
		return nil, err
	}

	notifySystemd(fmt.Sprintf("MAINPID=%d", next.PID))
	leases := s.newAdmin(s.ports.settings())
	s.life.running.Go(func() { leases.ServeLeases(s.life.ctx, listener) })
	s.ports.sockets.Keep(answer.Ports)
	s.ports.retire()
	s.log.Info("a new process has taken over; finishing what is open", "pid", next.PID, "version", next.Version, "old_pid", os.Getpid())
	return &successor{Successor: next, admin: answer.Admin, session: s.client.Status().ID, isOnTrial: answer.Trial}, nil
}
