package tcpprobe

import (
	"errors"
	"net"
	"syscall"
	"testing"
	"time"
)

func TestTheListenerDoesNotSeeProbes(t *testing.T) {
	for _, address := range []string{"127.0.0.1:0", "[::1]:0"} {
		t.Run(address, func(t *testing.T) {
			listener, err := net.Listen("tcp", address)
			if err != nil {
				t.Skip(err)
			}
			defer listener.Close()
			// A probe that the scheduler pauses for 200 ms does complete its handshake.
			paused := 0
			for range 100 {
				began := time.Now()
				if got, err := Probe(t.Context(), nil, listener.Addr().String()); err != nil || got.String() != listener.Addr().String() {
					t.Fatalf("got %v, %v", got, err)
				}
				if time.Since(began) > 100*time.Millisecond {
					paused++
				}
			}
			if seen := connectionsWaiting(t, listener); seen > paused {
				t.Errorf("the listener accepted %d probes", seen)
			}
			listener.Close()
			if _, err := Probe(t.Context(), nil, listener.Addr().String()); !errors.Is(err, syscall.ECONNREFUSED) {
				t.Errorf("a closed port gives %v", err)
			}
		})
	}
}

// connectionsWaiting counts the connections that are accepted before a new one.
func connectionsWaiting(t *testing.T, listener net.Listener) (n int) {
	client, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer client.Close()
	for ; ; n++ {
		conn, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		conn.Close()
		if conn.RemoteAddr().String() == client.LocalAddr().String() {
			return n
		}
	}
}
