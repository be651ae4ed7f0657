package discovery

import (
	"context"
	"net"
	"os"
	"syscall"
	"testing"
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
