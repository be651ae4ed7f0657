package socket_test

import (
	"errors"
	"io"
	"math"
	"net"
	"syscall"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// Some clients send a byte of urgent data to test a connection. It is no part of the
// stream, and what follows it must arrive.
func TestCopyGoesOnAfterUrgentData(t *testing.T) {
	for name, closing := range map[string]bool{"open": false, "closed": true} {
		t.Run(name, func(t *testing.T) {
			sender, src := connected(t)
			dst, receiver := connected(t)
			raw, err := sender.SyscallConn()
			must(t, err)
			must(t, raw.Control(func(fd uintptr) { must(t, syscall.Sendmsg(int(fd), []byte("!"), nil, nil, syscall.MSG_OOB)) }))
			const text = "the rest"
			_, err = io.WriteString(sender, text)
			must(t, err)
			limit := int64(len(text))
			if closing {
				limit = math.MaxInt64
				must(t, sender.CloseWrite())
			}

			if _, err = socket.CopyN(socket.New(dst), socket.New(src), limit); !errors.Is(err, io.EOF) {
				must(t, err)
			}
			must(t, dst.CloseWrite())
			if got, err := io.ReadAll(receiver); string(got) != text {
				t.Errorf("received %q (error %v), want %q", got, err, text)
			}
		})
	}
}

func connected(t *testing.T) (a, b *net.TCPConn) {
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	must(t, err)
	defer listener.Close()
	a, err = net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	must(t, err)
	b, err = listener.AcceptTCP()
	must(t, err)
	for _, conn := range []*net.TCPConn{a, b} {
		t.Cleanup(func() { conn.Close() })
		must(t, conn.SetDeadline(time.Now().Add(10*time.Second)))
	}
	return a, b
}
