package balancer

import (
	"cmp"
	"errors"
	"net/http"
	"net/netip"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/grpc"
	"github.com/zksidecar/zksidecar/balancer/internal/http1"
	"github.com/zksidecar/zksidecar/balancer/internal/http2"
	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/balancer/internal/socket"
	"github.com/zksidecar/zksidecar/balancer/internal/translate"
	"github.com/zksidecar/zksidecar/balancer/internal/upstream"
)

// maxPasses is how often a request may come through this process. Services that copy
// incoming headers to their own calls bring it back a second time without any loop.
const maxPasses = 3

// exchange carries a request to an instance and its response back, in any version of
// HTTP. An HTTP/1 connection uses one for all its requests.
type exchange struct {
	port     *port
	client   message.Client
	peer     netip.AddrPort
	peerIP   string
	logins   logins
	watchdog watchdog

	request
}

// request is the part of an exchange that is new for each request.
type request struct {
	req      *message.Request
	route    route
	call     call
	upload   upload
	interim  interimResponses
	lease    upstream.Lease // of the current try
	pool     *upstream.Pool // that the lease is from
	login    *login         // nil unless the connection is or may be logged in as this client
	res      message.Response
	outcome  outcome
	hedge    *hedge            // set by the watchdog while the try waits
	encoded  translate.Encoded // nil unless the request has been translated
	memory   *limit.Account    // nil unless the translator applies
	tracked  bool              // the try is in its cluster's openStreams
	reserved int64             // bytes, for the response
	// trackedByNamed has a tracked try too, if that goes to a fallback.
	trackedByNamed *openStreams
}

// Serve answers one request.
func (x *exchange) Serve(req *message.Request) {
	x.begin(req)
	defer x.end()
	if err := x.find(); err != nil {
		x.fail(err)
		return
	}
	x.applyPolicy()
	if req.Method == http.MethodConnect {
		x.serveConnect()
		return
	}
	x.rewriteRequest()
	x.resumeLogin()
	if err := x.run(); x.hedge != nil {
		x.adoptHedge()
	} else if err != nil {
		x.fail(err)
		return
	}
	if err := x.admitResponse(); err != nil {
		x.release()
		x.fail(err)
		return
	}
	defer x.unreserve()
	defer x.release()
	x.res.TakesRest = x.instanceTakesRest()
	x.setCookie()
	x.rewriteResponse()
	if x.res.Status == http.StatusSwitchingProtocols {
		x.switchProtocols()
	} else {
		x.relay()
	}
}

// run makes the tries, until one has the head of a response.
func (x *exchange) run() error {
	usage := x.call.cluster().usage
	usage.Unanswered.Add(1)
	defer usage.Unanswered.Add(-1)
	if x.call.span != nil {
		x.call.span.path = spanText(pathOf(x.req.Target))
	}
	if x.call.candidates.hasTranslator {
		return x.runWithTranslator()
	}
	return x.call.run(x.try)
}

func (x *exchange) begin(req *message.Request) {
	b := x.port.b
	x.req = req
	x.call = call{b: b, opts: b.opts.Load(), began: time.Now(), replayable: isReplayable(req)}
	x.upload = upload{client: x.client, watchdog: &x.watchdog, mayPause: req.Length != 0 && grpc.IsCall(req), workers: b.server.Workers}
	x.outcome = outcome{client: x.peer, method: req.Method, host: req.Host, target: req.Target}
	x.outcome.traceparent = req.Header.Named(traceparent)
	x.outcome.requestID = req.Header.Named("X-Request-Id")
	if x.call.opts.Tracer != nil {
		x.startSpan()
	}
	x.watchdog.start(&x.call)
}

func (x *exchange) end() {
	x.watchdog.stop()
	x.keepLogin()
	x.upload.charge(0)
	x.memory.Close()
	x.outcome.instanceStatus = x.res.Status
	x.call.record(&x.outcome)
	x.request = request{} // an idle connection keeps no snapshot alive
}

func isReplayable(req *message.Request) bool {
	return req.Length == 0 && (req.Method == http.MethodGet || req.Method == http.MethodHead || req.Method == http.MethodOptions)
}

// find gives the call its candidates.
func (x *exchange) find() (err error) {
	switch {
	case x.req.Method == http.MethodConnect:
		x.call.need = needTCP
		if x.port.Service != "" || x.req.Version == message.HTTP2 {
			return proxyerr.New(proxyerr.Forbidden, "CONNECT works only on the proxy port, over HTTP/1")
		}
	case x.req.WantsTLS:
		x.call.need = needHTTPS
	}
	x.route, err = x.port.route(x.req, x.call.opts.Domains)
	if err != nil {
		return err
	}
	x.call.request = x.readLane()
	x.showCallToRules()
	if err := x.call.lookup(x.route.name); err != nil {
		return err
	}
	if via := x.req.Header.Merge(message.Via, ", "); via >= 0 && strings.Count(x.req.Header[via].Value, x.port.b.name) >= maxPasses {
		return proxyerr.New(proxyerr.Loop, "the request has come through this proxy %d times; an instance of %q leads back to it", maxPasses, x.route.name)
	}
	return x.admit()
}

// try sends the request to the call's current instance, and waits for the head of its response.
func (x *exchange) try() *failure {
	if x.call.span != nil && x.encoded == nil {
		x.passOnTrySpan()
	}
	for {
		if err := x.watchdog.closedBy(); err != nil {
			return &failure{err: err, final: true}
		}
		if err := x.connect(); err != nil {
			return &failure{err: err}
		}
		err := x.roundTrip()
		err = cmp.Or(x.watchdog.endWait(), err)
		if overtaken := x.endHedge(); overtaken {
			err = errOvertaken
		}
		if err == nil {
			x.call.answer = resultOf(x.res.Status, grpc.StatusOf(x.res.Header, nil))
			return nil
		}
		lease := x.lease
		lease.Abort()
		failed := x.describe(err)
		x.release()
		failed.sent = failed.sent || x.upload.spent
		if !lease.Reused || !errors.Is(failed.err, message.ErrStale) {
			return failed
		}
	}
}

// connect sets the lease. A dial goes on if the client leaves, so that a dead host is ejected
// even when every client gives up before the connect timeout.
func (x *exchange) connect() (err error) {
	c, now := &x.call, x.call.now
	x.pool = x.choosePool()
	if x.encoded != nil && x.encoded.NeedsOwnConnection() {
		x.pool = x.pool.NewPrivate()
		defer x.pool.Close() // the lease keeps its connection until it ends
	}
	x.lease, err = x.pool.Get(c.b.running, upstream.Demand{
		Now: now, Replayable: c.replayable, FromHTTP2: x.req.Version == message.HTTP2, ResponseTimeout: c.responseTimeout(),
	})
	if err != nil {
		return err
	}
	if x.encoded != nil {
		x.lease.Instance = x.encoded.Over(x.lease.Instance, x.memory)
	}
	if !x.lease.Reused {
		now = time.Now()
	}
	x.watchdog.watch(x.lease.Instance, now)
	if closesOnLeave(c.candidates.snapshot) {
		x.track()
	}
	return nil
}

// roundTrip sets res.
func (x *exchange) roundTrip() error {
	if err := x.upload.send(x.req, x.lease); err != nil {
		return err
	}
	if x.upload.isRunning() && x.req.Header.HasToken(message.Expect, "100-continue") {
		stop := x.interim.continueSoon(x.client)
		err := x.receive()
		stop()
		return err
	}
	return x.receive()
}

// receive passes interim responses on as they come.
func (x *exchange) receive() error {
	for {
		res, err := x.lease.Receive()
		if err != nil {
			return err
		}
		x.res = *res
		if !res.Interim() {
			x.upload.answered(res.Status)
			return nil
		}
		x.rewriteResponse()
		if x.interim.send(x.client, &x.res) != nil {
			return errClientGone
		}
	}
}

// describe says how far the current try had come when it failed.
func (x *exchange) describe(err error) *failure {
	failed := &failure{err: err, reused: x.lease.Reused}
	failed.sent, failed.answering = x.lease.Progress()
	if errors.Is(err, message.ErrTooLargeForPeer) {
		err = proxyerr.New(proxyerr.BadRequest, "the request's headers or trailers are larger than instance %s takes", x.call.instance.addr)
		failed.err = err
	}
	_, own := errors.AsType[*proxyerr.Error](err)
	switch {
	case own, errors.Is(err, errClientGone), errors.Is(err, errOvertaken), x.isCancelledGRPC(err):
		failed.final = true
	case errors.Is(err, message.ErrRefused) && !failed.answering:
		failed.sent = false
	case failed.sent && x.lease.HTTP1 != nil && x.watchdog.isHalfClosed() && !isOverdue(err):
		// Many servers take a half-close to mean that the client has left.
		failed.err, failed.final = errClosedAfterHalfClose, true
	}
	return failed
}

// release ends the current try's use of its connection.
func (x *exchange) release() {
	x.upload.stop(x.lease.Instance)
	x.untrack()
	x.watchdog.unwatch()
	x.pool.Put(x.lease, x.call.now)
	x.lease = upstream.Lease{}
}

// relay passes on the response. If the instance breaks it off, the client gets all that
// came, because one that gets nothing may send its request again.
func (x *exchange) relay() {
	x.outcome.status = x.res.Status
	piece, readErr := x.lease.ReadBody(false)
	if !piece.Last && x.res.Length == message.UnknownLength {
		x.track() // a stream may last until a policy is set
	}
	removeForbiddenTrailers(&piece)
	writeErr := x.client.Respond(&x.res, piece)
	x.outcome.bytes = int64(len(piece.Data))
	for !piece.Last && readErr == nil && writeErr == nil {
		x.watchdog.progress()
		n, spliced, err := http1.Splice(x.client, x.lease.Instance, nil)
		switch {
		case !spliced:
			piece, readErr = x.lease.ReadBody(true)
			removeForbiddenTrailers(&piece)
			n, writeErr = len(piece.Data), x.client.WriteBody(piece)
		case errors.Is(err, socket.ErrWrite):
			writeErr = err
		default:
			readErr = err
		}
		x.outcome.bytes += int64(n)
		x.call.now = time.Now()
	}
	x.outcome.grpcStatus = grpc.StatusOf(x.res.Header, piece.Trailer)
	if readErr != nil || writeErr != nil {
		x.outcome.cut = writeErr == nil && x.watchdog.explain(nil) == nil && !x.watchdog.isHalfClosed() && !x.isCancelledGRPC(readErr) && !isShortage(readErr)
		x.breakResponse(readErr)
	} else if x.res.TakesRest {
		x.upload.finish(x.lease.Instance)
	}
}

// breakResponse tells the client that the response is not whole. A gRPC client gets the status
// that it would give itself if its own connection to the instance had ended.
func (x *exchange) breakResponse(cause error) {
	_, reset := errors.AsType[*http2.ResetError](cause)
	if x.outcome.cut && !reset && grpc.IsCall(x.req) && x.res.Length == message.UnknownLength {
		status := grpc.StatusFields(grpc.Unavailable, "zksidecar: the instance broke off its response")
		if x.client.WriteBody(message.Piece{Last: true, Trailer: status}) == nil {
			return
		}
	}
	x.client.Break(cause)
}

// instanceTakesRest reports whether an HTTP/1 instance still wants a body that it has answered
// early. It has accepted the request, or challenged a login, and keeps its connection.
func (x *exchange) instanceTakesRest() bool {
	if !x.upload.isRunning() || x.lease.HTTP1 == nil || x.res.Close || x.req.Header.Has(message.Expect) && !x.interim.continued {
		return false
	}
	return x.res.Status < http.StatusMultipleChoices || x.res.Status == http.StatusUnauthorized && x.login != nil
}

// fail answers a request for which no instance's response can be passed on.
func (x *exchange) fail(err error) {
	own, ok := errors.AsType[*proxyerr.Error](err)
	if !ok || errors.Is(x.watchdog.closedBy(), errClientGone) {
		x.client.Break(err)
		return
	}
	x.upload.dropArrived()
	res, body := own.Response(x.req)
	res.Close = x.port.IsDraining() || own.Reason == proxyerr.Overloaded // an idle client holds a descriptor too
	if x.client.Respond(res, message.Piece{Data: body, Last: true}) != nil {
		x.client.Break(err)
	}
	if !own.ClientLeft {
		x.outcome.err = own
		x.outcome.status = own.Status()
		x.outcome.bytes = int64(len(body))
	}
}

// isCancelledGRPC reports whether the instance has cancelled a gRPC call, as it does when
// the client's deadline has passed. The client gets the same reset.
func (x *exchange) isCancelledGRPC(err error) bool {
	reset, ok := errors.AsType[*http2.ResetError](err)
	return ok && reset.Cancelled() && grpc.IsCall(x.req)
}
