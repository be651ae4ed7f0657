package socket_test

import (
	"context"
	"io"
	"net"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

const peerVariable = "SOCKET_TEST_PEER"

// A reader whose peer is always ahead must still let the rest of its process use the
// network. It runs in a process of its own, since any other activity there would wake
// the scheduler for it.
func TestFloodDoesNotStarveOtherSockets(t *testing.T) {
	if peer := os.Getenv(peerVariable); peer != "" {
		echoAndReadSlowly(t, peer)
		return
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	defer listener.Close()
	ctx, stop := context.WithTimeout(t.Context(), 20*time.Second)
	context.AfterFunc(ctx, func() { listener.Close() })
	var running sync.WaitGroup
	defer running.Wait()
	defer stop()
	reader := exec.CommandContext(ctx, os.Args[0], "-test.run=^"+t.Name()+"$")
	reader.Env = append(os.Environ(), peerVariable+"="+listener.Addr().String(), "GOMAXPROCS=1")
	must(t, reader.Start())
	running.Go(func() { _ = reader.Wait() }) // it ends by being killed

	accept := func() net.Conn {
		conn, err := listener.Accept()
		must(t, err)
		t.Cleanup(func() { conn.Close() })
		return conn
	}
	echo, flooded := accept(), accept()
	ping := func() {
		_, err := echo.Write([]byte{0})
		must(t, err)
		if _, err := echo.Read([]byte{0}); err != nil {
			t.Fatalf("the other socket was never served: %v", err)
		}
	}
	// The pauses let the reader's process fall asleep, and then get busy. If it has
	// not, the test only proves less.
	ping()
	time.Sleep(200 * time.Millisecond)
	running.Go(func() {
		for block := make([]byte, 1<<20); ; {
			if _, err := flooded.Write(block); err != nil {
				return
			}
		}
	})
	time.Sleep(200 * time.Millisecond)
	ping()
}

func echoAndReadSlowly(t *testing.T, peer string) {
	echo, err := net.Dial("tcp", peer)
	must(t, err)
	flooded, err := net.Dial("tcp", peer)
	must(t, err)
	go func() { _, _ = io.Copy(echo, echo) }()
	for conn, one := socket.New(flooded.(*net.TCPConn)), []byte{0}; err == nil; {
		_, err = conn.Read(one)
	}
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
