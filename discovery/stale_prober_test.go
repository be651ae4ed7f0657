package discovery

import (
	"context"
	"net"
	"net/netip"
	"os"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestAProbeThatFailsOnThisHostSaysNothingOfThePort(t *testing.T) {
	for _, errno := range []syscall.Errno{syscall.EADDRNOTAVAIL, syscall.ENOBUFS, syscall.EPERM, syscall.ENETUNREACH, syscall.EHOSTUNREACH} {
		err := &net.OpError{Op: "dial", Err: os.NewSyscallError("connect", errno)}
		if got := isSilence(err); got != (errno == syscall.EHOSTUNREACH) {
			t.Errorf("%v: got %v", errno, got)
		}
	}
	ctx, cancel := context.WithTimeout(t.Context(), 0)
	defer cancel()
	if _, err := new(net.Dialer).DialContext(ctx, "tcp", "127.0.0.1:1"); !isSilence(err) {
		t.Errorf("%v is not silence", err)
	}
}

func TestNothingIsProbedOnceTheOutageIsOver(t *testing.T) {
	closed := make(chan netip.AddrPort, 1)
	rounds, stale := probeRounds{closed: closed}, []netip.AddrPort{netip.MustParseAddrPort(zktest.Addr(t))}
	rounds.follow(t.Context(), stale, time.Minute)
	rounds.follow(t.Context(), nil, time.Minute)
	rounds.running.Wait()
	if len(closed) > 0 {
		t.Fatalf("%v was probed", <-closed)
	}
	rounds.follow(t.Context(), stale, 5*time.Second)
	if round := <-rounds.done; len(round) != 1 || len(closed) != 1 {
		t.Errorf("the next outage's round gives %v, and %d closed ports", round, len(closed))
	}
}
