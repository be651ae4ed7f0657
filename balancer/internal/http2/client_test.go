package http2

import (
	"bytes"
	"io"
	"net"
	"net/http"
	"testing"
	"time"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

func echo(s *ClientStream) {
	piece, err := s.ReadBody(false)
	if s.Respond(&message.Response{Status: http.StatusOK}, piece) != nil {
		return
	}
	for !piece.Last && err == nil {
		piece, err = s.ReadBody(true)
		if err == nil {
			err = s.WriteBody(piece)
		}
	}
}

// Whatever frames a client sends, the connection ends with its input, and has given back all
// of its window.
func FuzzClientFrames(f *testing.F) {
	var frames, block bytes.Buffer
	for _, field := range [][2]string{{":method", "POST"}, {":scheme", "http"}, {":path", "/"}, {"content-length", "4"}} {
		_ = hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true})
	}
	framer := h2.NewFramer(&frames, nil)
	_ = framer.WriteSettings(h2.Setting{ID: h2.SettingInitialWindowSize, Val: 3})
	for id := uint32(1); id <= 5; id += 2 {
		_ = framer.WriteHeaders(h2.HeadersFrameParam{StreamID: id, BlockFragment: block.Bytes(), EndHeaders: true})
		_ = framer.WriteDataPadded(id, id == 1, []byte("body"), []byte{0})
		f.Add(bytes.Clone(frames.Bytes()))
	}
	_, _, _ = framer.WriteWindowUpdate(1, 9), framer.WriteRSTStream(3, h2.ErrCodeCancel), framer.WriteData(5, true, []byte("surplus"))
	f.Add(frames.Bytes())

	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		f.Fatal(err)
	}
	defer listener.Close()
	f.Fuzz(func(t *testing.T, frames []byte) {
		client, err := net.Dial("tcp", listener.Addr().String())
		if err != nil {
			t.Skip(err) // the host has run out of ports
		}
		defer client.Close()
		server, err := listener.Accept()
		if err != nil {
			t.Fatal(err)
		}
		_ = client.(*net.TCPConn).CloseWrite()
		go func() { _, _ = io.Copy(io.Discard, client) }()
		c := NewClientConn(socket.New(server.(*net.TCPConn)), append([]byte(prefaceEnd), frames...),
			Server{Handle: echo, SetBusy: func() bool { return true }, SetIdle: func(time.Time) {}})
		defer time.AfterFunc(time.Minute, func() { panic("the connection has not ended") }).Stop()
		c.Serve()
		if window := c.receive.available + c.receive.consumed; window != connWindow || len(c.streams) > 0 {
			t.Errorf("%d streams are left, and a window of %d", len(c.streams), window)
		}
	})
}
