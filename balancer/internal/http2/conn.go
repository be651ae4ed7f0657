// Package http2 speaks HTTP/2 toward clients (ClientConn) and toward instances
// (InstanceConn), on the frames and the header compression of golang.org/x/net/http2.
//
// A connection has one goroutine that reads, and never waits for an admitted stream. Streams add
// their frames to one output buffer, which goes out in as few writes as possible. One
// mutex guards a connection and all its streams.
package http2

import (
	"bytes"
	"container/list"
	"errors"
	"io"
	"math"
	"runtime"
	"sync"
	"time"

	h2 "golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// The values that hold until SETTINGS change them (RFC 9113, section 6.5.2). We never
// change the size of the frames that we take, so a frame always fits our windows.
const (
	defaultWindow    = 65535
	defaultFrameSize = 16 << 10
	defaultTableSize = 4096
)

const (
	// maxOutput is how much may wait to be written before streams have to wait. With the
	// frames that follow the last data, it fits a buffer of 128 KiB.
	maxOutput = 120 << 10
	// connCost is the memory of a connection: its latest frame, and its tables.
	connCost = defaultFrameSize + 2*defaultTableSize
	// maxQueuedReplies bounds the answers to the frames of a peer that does not read.
	maxQueuedReplies = 20_000
	// closeTimeout is how long a peer has to read our last frames and to close its side.
	closeTimeout = time.Second
)

var errClosed = errors.New("it closed the connection")

// side is the part of the protocol that differs between a client and an instance. Its
// methods are called with the mutex held.
type side interface {
	// onHeaders takes the head of a stream, which s is unless that is not open.
	onHeaders(s *stream, f *h2.MetaHeadersFrame) error
	onGoAway(f *h2.GoAwayFrame)
	onPingAnswer()
	// onStreamError is told of a stream that the peer has used wrongly.
	onStreamError(id uint32)
	// onLastStream is called when the last open stream has closed.
	onLastStream()
}

type conn struct {
	socket socket.Stream
	side   side
	// framer is read by one goroutine without the mutex, and written with it.
	framer *h2.Framer
	input  input
	// started is closed when the peer's first SETTINGS have come.
	started chan struct{}

	mu      sync.Mutex
	streams map[uint32]*stream // those that are open in either direction
	lastID  uint32             // of the latest stream
	err     error              // set once no stream can go on

	encoder *hpack.Encoder
	block   bytes.Buffer // the encoder's output
	output  frameBuffer
	// flushing is true while a goroutine writes the output. closing tells it to end our
	// side afterwards.
	flushing, closing bool
	queuedReplies     int
	flushed           sync.Cond // is signalled when flushing ends
	// These have each *stream that waits for the connection's window, or for room in the output.
	needWindow, needOutput list.List

	waitingBytes int64     // are charged for streams that wait to be admitted
	fewerWaiting sync.Cond // is signalled when they become fewer

	sendWindow int64
	receive    receiveWindow
	// The peer's settings.
	peerStreamWindow int64
	peerMaxStreams   int
	peerMaxFields    int64
}

// frameBuffer is where the framer writes. It holds memory only while it has frames.
type frameBuffer struct{ frames []byte }

func (b *frameBuffer) Write(p []byte) (int, error) {
	if b.frames == nil {
		b.frames = newPooled(minPooled)
	}
	b.frames = appendPooled(b.frames, p)
	return len(p), nil
}

func (b *frameBuffer) size() int { return len(b.frames) }

// init queues our settings. The framer's writes fail only for invalid arguments, so
// their errors are ignored throughout this package.
func (c *conn) init(transport socket.Stream, side side, headerBytes uint32, settings ...h2.Setting) {
	c.socket, c.side = transport, side
	c.input.stream = transport
	c.started = make(chan struct{})
	c.streams = map[uint32]*stream{}
	c.flushed.L = &c.mu
	c.fewerWaiting.L = &c.mu
	c.encoder = hpack.NewEncoder(&c.block)
	c.sendWindow, c.peerStreamWindow, c.peerMaxStreams = defaultWindow, defaultWindow, math.MaxInt32
	c.peerMaxFields = math.MaxInt64
	c.receive = newWindow(connWindow)
	transport.TCP().ResetIfPeerDies()
	transport.TCP().ReadsAtOnce()

	c.framer = h2.NewFramer(&c.output, &c.input)
	c.framer.SetReuseFrames()
	c.framer.SetMaxReadFrameSize(defaultFrameSize)
	c.framer.ReadMetaHeaders = hpack.NewDecoder(defaultTableSize, nil)
	c.framer.MaxHeaderListSize = headerBytes
	// Dubbo's Triple sends more than the default window unless it is told the size.
	window := h2.Setting{ID: h2.SettingInitialWindowSize, Val: defaultWindow}
	_ = c.framer.WriteSettings(append(settings, window, h2.Setting{ID: h2.SettingMaxHeaderListSize, Val: headerBytes})...)
	_ = c.framer.WriteWindowUpdate(0, connWindow-defaultWindow)
}

// run reads frames until the connection ends, and closes it.
func (c *conn) run() {
	usage := c.socket.TCP().Usage()
	usage.Charge(connCost)
	defer usage.Charge(-connCost)
	c.mu.Lock()
	c.flush()
	c.mu.Unlock()
	err := c.readFrames()

	c.mu.Lock()
	code, violation := errors.AsType[h2.ConnectionError](err)
	if violation {
		_ = c.framer.WriteGoAway(c.lastPeerStream(), h2.ErrCode(code), nil)
	}
	c.fail(err)
	c.closeAfterOutput()
	_ = c.socket.TCP().SetWriteDeadline(time.Now().Add(closeTimeout)) // if it is closed, the write fails anyway
	for c.flushing {
		c.flushed.Wait()
	}
	c.mu.Unlock()
	if violation {
		_, _ = io.Copy(io.Discard, c.socket) // until closeTimeout; closing over unread input could lose the GOAWAY
	}
	c.socket.Close()
}

// lastPeerStream is for GOAWAY. Instances open no streams.
func (c *conn) lastPeerStream() uint32 {
	if _, ok := c.side.(*ClientConn); ok {
		return c.lastID
	}
	return 0
}

// fail ends every stream.
func (c *conn) fail(err error) {
	if c.err != nil {
		return
	}
	c.err = err
	if errors.Is(err, io.EOF) {
		c.err = errClosed
	}
	for _, s := range c.streams {
		s.fail(c.err)
	}
	c.wakeNext() // for those that are not open yet
}

// flush has the output written soon.
func (c *conn) flush() {
	if !c.flushing {
		c.flushing = true
		go c.writeOutput()
	}
}

// closeAfterOutput ends our side, and the connection when the peer has ended its own.
func (c *conn) closeAfterOutput() {
	c.closing = true
	c.flush()
}

func (c *conn) writeOutput() {
	runtime.Gosched() // streams that are ready to run add their frames to this write
	c.mu.Lock()
	defer c.mu.Unlock()
	for frames := c.output.frames; frames != nil; frames = c.output.frames {
		c.output.frames = nil
		c.queuedReplies = 0
		c.wakeNext()
		c.mu.Unlock()
		_, err := c.socket.Write(frames)
		releasePooled(frames)
		c.mu.Lock()
		// After a failure the reader ends the streams, once it has read what the peer sent.
		c.closing = c.closing || err != nil
	}
	if c.closing {
		_ = c.socket.TCP().CloseWrite() // if it is closed, the reader has ended
		_ = c.socket.TCP().SetReadDeadline(time.Now().Add(closeTimeout))
	}
	c.flushing = false
	c.flushed.Broadcast()
}
