package balancer

import (
	"bytes"
	"cmp"
	"net/http"
	"slices"

	"github.com/zksidecar/zksidecar/balancer/internal/dubbo"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// Triple also serves gRPC and REST mappings, which the registry does not list. So a request that
// is not clearly a call is passed on, and only Triple's answer shows that it was a wrong call.

// noMapping is in the body of the 404 that Triple gives when no mapping matches a request.
const noMapping = "Invoker not found"

func (x *exchange) isTripleCall() (bool, error) {
	if !x.port.takesCalls() || x.req.Method != http.MethodPost || isGRPC(x.req) {
		return false, nil
	}
	if method, hasQuery := x.dubboMethod(); hasQuery || !x.call.candidates.listMethod(method) && !x.call.providers().listMethod(method) {
		return false, nil
	}
	// A REST mapping may have the method's name too. Its body is seldom an array.
	var array bool
	err := x.readBodyUntil(func(start []byte) (known bool) {
		array, known = dubbo.BeginsArray(start)
		return known || len(start) > maxKept
	})
	return array, err
}

func (c *candidates) listMethod(method string) bool {
	return slices.ContainsFunc(c.endpoints, func(e catalog.Endpoint) bool { return e.HasMethod(method) })
}

// passToTriple is run for a request that is not a call. If that was meant as one, and Triple has
// no mapping for it, the error says what is wrong with it.
func (x *exchange) passToTriple() error {
	if err := x.call.run(x.try); err != nil || x.hedge != nil || x.res.Status != http.StatusNotFound {
		return err
	}
	wrong := x.wrongCallError()
	if wrong == nil {
		return nil
	}
	piece, err := x.lease.ReadBody(true)
	if !bytes.Contains(piece.Data, []byte(noMapping)) {
		x.lease.Instance = &peeked{Instance: x.lease.Instance, piece: &piece, err: err}
		return nil
	}
	x.release()
	return wrong
}

// wrongCallError returns nil for a request that has little in common with a call.
func (x *exchange) wrongCallError() error {
	c, providers := &x.call, x.call.providers()
	method, hasQuery := x.dubboMethod()
	listing := slices.IndexFunc(providers.endpoints, func(e catalog.Endpoint) bool { return e.Methods != "" })
	listed, post := providers.listMethod(method), x.req.Method == http.MethodPost
	switch {
	case !x.port.takesCalls(), isGRPC(x.req), listing < 0, !listed && (!post || !dubbo.IsMethodName(method)):
		return nil
	case !listed:
		return c.unknownMethodError(method, providers.endpoints[listing].Methods)
	case !post:
		return c.notPostError()
	case hasQuery:
		return newError(badRequest, "a Dubbo call has no query; send the arguments in the body, as a JSON array")
	default:
		return cmp.Or(x.checkContentType(), callerError(dubbo.ErrNotArray))
	}
}

// peeked is a response whose first piece has been read, and is given again.
type peeked struct {
	message.Instance
	piece *message.Piece // nil once it has been given
	err   error
}

func (p *peeked) ReadBody(wait bool) (message.Piece, error) {
	if piece := p.piece; piece != nil {
		p.piece = nil
		return *piece, p.err
	}
	return p.Instance.ReadBody(wait)
}
