package http1

import (
	"errors"
	"net"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

func TestIdleTimeoutCountsFromTheEndOfTheLastRequest(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	silent, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
	if err != nil {
		t.Fatal(err)
	}
	c := NewClientConn(socket.New(silent))
	defer c.Close()

	const left = 50 * time.Millisecond
	began := time.Now()
	c.Finish(began.Add(left - message.IdleTimeout))
	c.wakeNow() // as the deadline from an earlier request would
	if _, err := c.ReadRequest(); !errors.Is(err, errIdle) || time.Since(began) < left {
		t.Errorf("error %v after %v", err, time.Since(began))
	}
}
