package balancer_test

import (
	"bytes"
	"io"
	"math"
	"testing"

	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

func nextFrame[F http2.Frame](t *testing.T, from *http2.Framer) F {
	t.Helper()
	for {
		frame, err := from.ReadFrame()
		must(t, err)
		if wanted, ok := frame.(F); ok {
			return wanted
		}
	}
}

func TestARequestThatCrossesGoAwayIsServed(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serve(t, saying("served")).Endpoint)
	conn := r.dial()
	_, err := io.WriteString(conn, http2.ClientPreface)
	must(t, err)
	client := http2.NewFramer(conn, conn.in)
	must(t, client.WriteSettings())
	nextFrame[*http2.SettingsFrame](t, client)
	var block bytes.Buffer
	for _, field := range [][2]string{{":method", "GET"}, {":scheme", "http"}, {":authority", "localhost"}, {":path", "/orders"}} {
		must(t, hpack.NewEncoder(&block).WriteField(hpack.HeaderField{Name: field[0], Value: field[1], Sensitive: true}))
	}

	r.Retire()
	if last := nextFrame[*http2.GoAwayFrame](t, client).LastStreamID; last != math.MaxInt32 {
		t.Fatalf("the first GOAWAY refuses the streams after %d", last)
	}
	must(t, client.WriteHeaders(http2.HeadersFrameParam{StreamID: 1, BlockFragment: block.Bytes(), EndHeaders: true, EndStream: true}))
	must(t, client.WritePing(true, nextFrame[*http2.PingFrame](t, client).Data))

	var body string
	var last uint32
	for frame, err := client.ReadFrame(); err == nil; frame, err = client.ReadFrame() {
		switch frame := frame.(type) {
		case *http2.DataFrame:
			body += string(frame.Data())
		case *http2.GoAwayFrame:
			last = frame.LastStreamID
		}
	}
	if body != "served" || last != 1 {
		t.Errorf("got %q, and the second GOAWAY names stream %d", body, last)
	}
}
