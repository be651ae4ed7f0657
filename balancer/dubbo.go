package balancer

import (
	"errors"
	"mime"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/dubbo"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry"
)

// A POST with JSON can be a call of a Dubbo provider. Its body is read whole. From then on it
// takes the tries of any other POST, with internal/dubbo as the codec toward the instance.

// dubboUse says which HTTP requests to a selection are Dubbo calls.
type dubboUse uint8

const (
	dubboNever dubboUse = iota
	// dubboAlways is for dubbo:// instances, when none speaks HTTP.
	dubboAlways
	// dubboByMethod is for Triple, which also serves HTTP and gRPC by itself.
	dubboByMethod
)

func dubboUseOf(endpoints []catalog.Endpoint) (use dubboUse) {
	for i := range endpoints {
		switch e := &endpoints[i]; {
		case e.Protocol == registry.Triple:
			use = dubboByMethod
		case e.SpeaksHTTP():
			return dubboNever
		case e.Protocol == registry.Dubbo && use == dubboNever:
			use = dubboAlways
		}
	}
	return use
}

// dubboCall is the state of a request that is a Dubbo call.
type dubboCall struct {
	request *dubbo.Request
	// encoded is the call for one instance, that of the latest try.
	encoded  *dubbo.Call
	instance *instance
}

// runDubbo is run for a selection that takes calls. It follows rewriteRequest.
func (x *exchange) runDubbo() error {
	if x.call.candidates.dubboUse == dubboByMethod {
		if isCall, err := x.isTripleCall(); err != nil {
			return err
		} else if !isCall {
			return x.passToTriple()
		}
	}
	if err := x.prepareDubbo(); err != nil {
		return err
	}
	return x.call.run(x.tryDubbo)
}

// takesCalls is false for a port that outsiders reach, through which an upgrade must not expose
// the methods of a service.
func (p *port) takesCalls() bool { return p.loopback || p.service != "" }

// dubboMethod reads the target as that of a call.
func (x *exchange) dubboMethod() (method string, hasQuery bool) {
	path, _, hasQuery := strings.Cut(x.req.Target, "?")
	method, _ = url.PathUnescape(strings.TrimPrefix(path, "/")) // a bad escape gives no method
	return method, hasQuery
}

// providers returns the instances of the call's selection that speak dubbo:// or Triple. A last
// resort for HTTP gives way to listed dubbo:// instances.
func (c *call) providers() *candidates {
	named := c.candidates.named
	if named.IsLastResort() {
		if listed, _ := c.b.catalog.Peek(c.name); hasProvider(listed) {
			named = listed
		}
	}
	return c.b.clusters.candidates[needDubbo].For(named)
}

// prepareDubbo sets x.dubbo and the instance for the first try.
func (x *exchange) prepareDubbo() error {
	c := &x.call
	switch {
	case !x.port.takesCalls():
		return newError(forbidden, "%q speaks only Dubbo, which is called with JSON only on a loopback port or an --upstream port", c.name)
	case x.req.Method != http.MethodPost:
		return c.notPostError()
	}
	c.method, _ = x.dubboMethod()
	c.need, c.candidates = needDubbo, c.providers()
	request, err := x.readDubboRequest(c.method)
	if err != nil {
		return err
	}
	// The draw is from the newest snapshot, because the body may have taken long.
	if c.instance = c.redraw(time.Now()); c.instance == nil {
		return c.noProviderError()
	}
	x.dubbo = &dubboCall{request: request}
	return nil
}

func (c *call) notPostError() error {
	return newError(notPost, "%q speaks Dubbo: send a POST to /METHOD, with a JSON array of the arguments", c.name)
}

func (x *exchange) checkContentType() error {
	contentType := x.req.Header.Get(message.ContentType)
	// A web page can make a browser send a few other types anywhere, without asking first.
	if media, _, _ := mime.ParseMediaType(contentType); media != "application/json" {
		return newError(notJSON, "a Dubbo call needs the Content-Type application/json, not %.100q", contentType)
	}
	return nil
}

func (x *exchange) readDubboRequest(method string) (*dubbo.Request, error) {
	if err := x.checkContentType(); err != nil {
		return nil, err
	}
	if x.req.Length > dubbo.MaxBody {
		return nil, callerError(dubbo.ErrTooLarge)
	}
	if err := x.readBodyUntil(func(start []byte) bool { return len(start) > dubbo.MaxBody }); err != nil {
		return nil, err
	}
	body := x.upload.start.Data
	if len(body) > dubbo.MaxBody {
		return nil, callerError(dubbo.ErrTooLarge)
	}
	x.upload.start = message.Piece{Last: true}
	request, err := dubbo.ParseRequest(method, x.req.Header.Named(dubbo.TypesHeader), body)
	return request, callerError(err)
}

// readBodyUntil adds to upload.start, until the body ends or enough says so.
func (x *exchange) readBodyUntil(enough func(start []byte) bool) error {
	u := &x.upload
	if !u.begun && x.req.Header.HasToken(message.Expect, "100-continue") {
		_ = x.interim.send(x.client, &message.Response{Status: http.StatusContinue, Reason: "Continue"}) // the read notices a client that has gone
	}
	u.begun, u.copied = true, true
	for !enough(u.start.Data) && !u.start.Last {
		piece, err := x.client.ReadBody(true)
		if err != nil {
			return bodyError(err)
		}
		removeForbiddenTrailers(&piece)
		u.start = message.Piece{Data: append(u.start.Data, piece.Data...), Last: piece.Last, Trailer: piece.Trailer}
	}
	return nil
}

// tryDubbo is try, with the group, version, token and types of the current instance.
func (x *exchange) tryDubbo() (failed *failure) {
	c, d := &x.call, x.dubbo
	var err error
	if d.instance != c.instance {
		service, provider := c.candidates.snapshot.Name, &c.candidates.endpoints[slices.Index(c.candidates.instances, c.instance)].Instance
		d.instance = c.instance
		d.encoded, err = d.request.To(service, provider, c.b.catalog.Definition(c.b.running, service, provider))
	}
	if err != nil {
		failed = &failure{err: err}
	} else if failed = x.try(); failed == nil {
		c.judgeDubboReply()
		return nil
	}
	if _, wrong := errors.AsType[*dubbo.CallerError](failed.err); wrong {
		failed.err, failed.final = callerError(failed.err), true
	}
	return failed
}

// callerError turns a *dubbo.CallerError into what the client is told.
func callerError(err error) error {
	wrong, ok := errors.AsType[*dubbo.CallerError](err)
	switch {
	case !ok:
		return err
	case wrong.Status == http.StatusNotFound:
		return newError(unknownMethod, "%v", err)
	case wrong.Status == http.StatusRequestEntityTooLarge:
		return newError(tooLarge, "%v", err)
	default:
		return newError(badRequest, "%v", err)
	}
}
