package balancer

import (
	"bufio"
	"context"
	"log/slog"
	"net"
	"net/http"
	"net/http/httputil"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/socket"
)

// flushDelay is the longest that part of a response of known length waits for the
// rest. Streams are flushed at once.
const flushDelay = 5 * time.Millisecond

// A gRPC client has one connection for all its calls, so it may open many streams,
// and a few uploads that stall must not use up the window of the rest.
var http2Limits = http.HTTP2Config{
	MaxConcurrentStreams:          10_000,
	MaxReceiveBufferPerStream:     256 << 10,
	MaxReceiveBufferPerConnection: 4<<20 - 1,
}

func (b *Balancer) newServer() *http.Server {
	protocols := new(http.Protocols)
	protocols.SetHTTP1(true)
	protocols.SetUnencryptedHTTP2(true)
	return &http.Server{
		Handler:                      http.HandlerFunc(b.serveHTTP),
		Protocols:                    protocols,
		HTTP2:                        &http2Limits,
		MaxHeaderBytes:               maxHeaderBytes,
		ReadHeaderTimeout:            headerTimeout,
		IdleTimeout:                  clientIdleTimeout,
		DisableGeneralOptionsHandler: true,
		ErrorLog:                     slog.NewLogLogger(b.log.Handler(), slog.LevelDebug),
		ConnState:                    func(c net.Conn, state http.ConnState) { c.(*handedConn).setState(state) },
		ConnContext: func(ctx context.Context, c net.Conn) context.Context {
			return context.WithValue(ctx, handedConnKey{}, c)
		},
	}
}

func (b *Balancer) newReverseProxy() *httputil.ReverseProxy {
	return &httputil.ReverseProxy{
		Rewrite:       rewrite,
		Transport:     transport{},
		FlushInterval: flushDelay,
		BufferPool:    bufferPool{},
		ErrorLog:      slog.NewLogLogger(b.log.Handler(), slog.LevelDebug),
		ErrorHandler: func(_ http.ResponseWriter, r *http.Request, err error) {
			if r.Context().Err() != nil {
				panic(http.ErrAbortHandler) // the client has gone
			}
			exchangeOf(r).refuse(refusalOf(err))
		},
	}
}

// exchange is one request and its response on the net/http path.
type exchange struct {
	http.ResponseWriter
	call
	request *http.Request
	conn    *handedConn
	route   route
	upload  upload
	outcome outcome
	empty   bool // the instance's response has no body
	// stopCutting undoes the hold that the balancer's end has on a hijacked connection.
	stopCutting func() bool
}

type exchangeKey struct{}

func exchangeOf(r *http.Request) *exchange { return r.Context().Value(exchangeKey{}).(*exchange) }

func (b *Balancer) serveHTTP(w http.ResponseWriter, r *http.Request) {
	b.handlers.add()
	defer b.handlers.done()
	x := &exchange{ResponseWriter: w, request: r, conn: connOf(r)}
	x.call = call{b: b, began: time.Now(), tunnel: r.Method == http.MethodConnect, replayable: isReplayable(r.Method, r.ContentLength != 0)}
	x.outcome = outcome{client: x.conn.RemoteAddr(), method: r.Method, host: r.Host, target: originForm(r)}
	x.upload.request = r
	x.upload.complete.Store(r.ContentLength == 0)

	first, returned := !x.conn.used.Swap(true), false
	defer func() {
		// A plain close is how HTTP/1.0 ends a whole response, and net/http would put
		// it off until the client had sent its body.
		if !returned && (!r.ProtoAtLeast(1, 1) || x.midBody()) {
			x.conn.Reset()
		}
		x.conn.midBody.Store(x.midBody())
		if x.stopCutting != nil {
			x.stopCutting()
		}
		x.record(&x.outcome)
	}()
	switch refused := x.find(); {
	case refused != nil:
		x.refuse(refused)
	case x.tunnel:
		x.serveConnect()
	default:
		if r.ContentLength != 0 {
			_ = http.NewResponseController(w).EnableFullDuplex() // both versions of HTTP have it
		}
		b.proxy.ServeHTTP(x, r.WithContext(context.WithValue(r.Context(), exchangeKey{}, x)))
		if first && x.mayHandBack() {
			x.handBack()
		}
	}
	returned = true
}

// midBody reports whether an HTTP/1 client has more of its request to send.
func (x *exchange) midBody() bool { return x.request.ProtoMajor == 1 && !x.upload.complete.Load() }

func (x *exchange) find() (refused *refusal) {
	r, ctx := x.request, x.request.Context()
	if x.tunnel {
		if x.conn.port.service != "" || r.ProtoMajor != 1 {
			return refuse(forbidden, "CONNECT works only on the proxy port, over HTTP/1")
		}
		ctx = x.conn.ctx // net/http takes an early half-close for the client's end
	}
	if x.route, refused = x.conn.port.route(r.Host, x.outcome.target, x.tunnel || r.URL.IsAbs()); refused != nil {
		return refused
	}
	return x.admit(ctx, x.route.name, strings.Join(r.Header["Via"], ","))
}

func (x *exchange) refuse(r *refusal) {
	if x.stopCutting == nil { // or else the connection is no longer HTTP
		x.outcome.refusal = r
		r.write(x)
	}
}

// WriteHeader keeps net/http from adding headers that the instance did not send.
func (x *exchange) WriteHeader(status int) {
	if status >= http.StatusOK {
		x.outcome.status = status
		header := x.Header()
		for _, name := range []string{"Content-Type", "Date"} {
			if header[name] == nil {
				header[name] = nil
			}
		}
		// After these, what the client sends next may not be the start of a request.
		unframed := x.midBody() || x.tunnel && x.request.ProtoMajor == 1
		if unframed || x.b.draining.Load() {
			header.Set("Connection", "close")
		}
	} else if !x.request.ProtoAtLeast(1, 1) {
		return // HTTP/1.0 has no interim responses
	}
	x.ResponseWriter.WriteHeader(status)
}

func (x *exchange) Write(p []byte) (int, error) {
	n, err := x.ResponseWriter.Write(p)
	x.outcome.bytes += int64(n)
	return n, err
}

// FlushError holds back the head of an empty response until the handler ends. A gRPC
// error is such a response, and must end its stream in the same frame.
func (x *exchange) FlushError() error {
	if x.empty {
		return nil
	}
	return http.NewResponseController(x.ResponseWriter).Flush()
}

func (x *exchange) Unwrap() http.ResponseWriter { return x.ResponseWriter }

// Hijack keeps what the client sent early, which ReverseProxy would lose.
func (x *exchange) Hijack() (net.Conn, *bufio.ReadWriter, error) {
	buffered, err := x.conn.reclaim(x.ResponseWriter)
	if err != nil {
		return nil, nil, err
	}
	x.outcome.status = http.StatusSwitchingProtocols
	x.conn.upgraded.Store(true)
	x.stopCutting = context.AfterFunc(x.conn.ctx, x.conn.Reset)
	return x.conn, buffered, nil
}

type bufferPool struct{}

func (bufferPool) Get() []byte  { return socket.NewBuffer()[:] }
func (bufferPool) Put(b []byte) { (*socket.Buffer)(b).Release() }
