package dubbo

import (
	"cmp"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
)

var invokeTypes = []string{"java.lang.String", "[Ljava.lang.String;", "[Ljava.lang.Object;"}

// tripleStream makes one call on an HTTP/2 stream, in gRPC as a Java consumer does. Triple has
// JSON of its own, but that cuts a long to 32 bits and loses an exception's class.
type tripleStream struct {
	message.Instance
	call   *Call
	answer answer
	// headed says that the head of the provider's response has come.
	headed bool
}

func (s *tripleStream) Send(*message.Request, message.Piece) (taken bool, err error) {
	call := &s.call.generic
	body := call.TripleBody(invokeTypes)
	if len(body) > MaxBody {
		return false, errTooLarge
	}

	req := &message.Request{Version: message.HTTP2, Method: http.MethodPost, Target: "/" + call.Path + "/" + call.Method, Length: message.UnknownLength}
	for _, field := range []message.Field{
		{Name: "content-type", Value: "application/grpc+proto"},
		{Name: "te", Value: "trailers"},
		{Name: "generic", Value: "true"},
		{Name: "tri-service-group", Value: call.Group},
		{Name: "tri-service-version", Value: call.Version},
		{Name: "token", Value: call.Token, Sensitive: true},
	} {
		if field.Value != "" {
			req.Header = append(req.Header, field)
		}
	}
	whole := message.Piece{Data: body, Last: true}
	taken, err = s.Instance.Send(req, whole)
	if err == nil && !taken {
		_ = s.WriteBody(whole) // if it fails, Receive finds the cause
	}
	return true, err
}

func (s *tripleStream) Receive() (*message.Response, error) {
	res, err := s.Instance.Receive()
	for err == nil && res.Interim() {
		res, err = s.Instance.Receive()
	}
	if err != nil {
		return nil, err
	}
	s.headed, s.answer.begun = true, true
	var body []byte
	var piece message.Piece
	for !piece.Last {
		piece, err = s.Instance.ReadBody(true)
		if err != nil {
			return nil, err
		}
		body = append(body, piece.Data...)
		if len(body) > dubbowire.MaxBody {
			return nil, dubbowire.ErrTooLarge
		}
	}
	result, err := s.result(res.Status, slices.Concat(res.Header, piece.Trailer), body)
	return s.answer.respond(s.call, result, err)
}

func (s *tripleStream) result(status int, fields message.Header, body []byte) (hessian.Value, error) {
	if code := fields.Get(message.GRPCStatus); code != "0" {
		text := fields.Named("grpc-message")
		if unescaped, err := url.PathUnescape(text); err == nil {
			text = unescaped
		}
		const permissionDenied, unimplemented = "7", "12"
		if code == permissionDenied && strings.HasPrefix(text, "Forbid invoke") || code == unimplemented {
			return nil, s.call.declined(cmp.Or(text, "it takes no generic calls"))
		}
		return nil, fmt.Errorf("it answered with HTTP status %d and gRPC status %.5q: %s", status, code, s.call.quote(text))
	}
	data, err := dubbowire.UnwrapTriple(body)
	if err != nil {
		return nil, err
	}
	value, err := hessian.NewDecoder(data).Decode()
	if code := fields.Named("tri-exception-code"); err == nil && code != "" && code != "0" {
		return nil, dubbowire.ExceptionOf(value)
	}
	return value, err
}

func (s *tripleStream) ReadBody(bool) (message.Piece, error) { return s.answer.piece() }

func (s *tripleStream) Progress() (sent, answering bool) {
	if s.headed {
		return true, s.answer.begun
	}
	return s.Instance.Progress()
}
