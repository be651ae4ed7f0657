package balancer

import (
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/grpc"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/registry/routing"
)

// grpcCall is a gRPC or Triple request as a routing.Call.
type grpcCall struct{ req *message.Request }

// showCallToRules lets conditions read the method and the headers of a gRPC request.
func (x *exchange) showCallToRules() {
	if grpc.IsCall(x.req) {
		x.call.request.Call = grpcCall{x.req}
	}
}

func (c grpcCall) Method() string { return c.req.Target[strings.LastIndexByte(c.req.Target, '/')+1:] }

func (grpcCall) Argument(int) (text string, found bool) { return routing.UnseenArgument, true }

func (c grpcCall) Attachment(key string) (text string, found bool) {
	text = c.req.Header.Named(key)
	return text, text != ""
}
