// Package translate is what the balancer knows of calls that arrive as HTTP and go on in another
// protocol. The balancer makes the tries, as for any request. A Translator says which requests
// are calls and which instances can take one, and is the codec toward those instances.
//
// An error that a client is to be told is a *proxyerr.Error.
package translate

import (
	"context"
	"encoding/json"
	"net/url"
	"strings"
	"time"

	"github.com/zksidecar/zksidecar/balancer/internal/limit"
	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/upstream"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry/routing"
)

// Cost is the memory that a call takes for each byte of its arguments or its reply.
const Cost = 3

// Translator makes calls of HTTP requests.
type Translator interface {
	// Name is that of the other protocol, for messages.
	Name() string
	// Reaches reports whether it can call an instance.
	Reaches(*catalog.Endpoint) bool
	// Protocol returns the kind of connection that an instance needs, or nil if HTTP will do.
	Protocol(*catalog.Endpoint) *upstream.Protocol
	// Applies reports whether a request for these instances may be a call. It gets to see no other.
	Applies([]*catalog.Endpoint) bool
	// Translate returns nil for a request that is to be passed on as it is. It may wait for ZooKeeper.
	Translate(context.Context, *Request) (Call, error)
	// Explain follows the response to such a request. It returns an error to answer with instead, if the
	// response shows that the request was a wrong call. peek returns the start of the response's body.
	Explain(req *Request, status int, peek func() []byte) error
}

// Request is a client's request, with what is known of its service.
type Request struct {
	*message.Request
	// Name is the service as the client has named it.
	Name string
	// Named has the instances that Name stands for. A call goes to those that the Translator reaches.
	Named *catalog.Selection
	// Direct are the instances that can take the request as it is.
	Direct []*catalog.Endpoint
	// MayCall is false on a port that outsiders reach, which must not expose the methods of a service.
	MayCall bool
	// Attach takes the client's attachments, and gives those of the call.
	Attach func([]Attachment) []Attachment
	// ReadBody reads on until the body ends or enough says so, and returns all that has been read.
	// A request that is passed on loses none of it. If size is positive, room for that much is made first.
	ReadBody func(size int, enough func(start []byte) bool) ([]byte, error)
}

// Attachment is to a call what a header is to a request, but the letter case of its key matters.
type Attachment struct{ Key, Value string }

// IsPrintable reports whether text is printable ASCII, which is all that Triple carries in an attachment.
func IsPrintable(text string) bool {
	return !strings.ContainsFunc(text, func(r rune) bool { return r < ' ' || r > '~' })
}

// LaneKey is the attachment that names a call's lane. In Triple it is a header.
const LaneKey = "dubbo.tag"

// TraceKey is the attachment that names the parent of a provider's span.
const TraceKey = "traceparent"

// KeysHeader gives Triple's attachments other keys than the names of their headers. It is a JSON object with % escapes.
const KeysHeader = "tri-header-convert"

// ParseKeys reads the value of KeysHeader. It gives nothing for a malformed one.
func ParseKeys(value string) (keys map[string]string) {
	text, _ := url.PathUnescape(value)
	_ = json.Unmarshal([]byte(text), &keys)
	return keys
}

// Call is a translated request.
type Call interface {
	routing.Call
	// Suits reports whether an instance that the Translator reaches can take this call.
	Suits(*catalog.Endpoint) bool
	// IsOfItsGroup reports whether an instance has the group and version that the call is for.
	IsOfItsGroup(*catalog.Endpoint) bool
	// NoInstanceError says why none of these instances was chosen.
	NoInstanceError([]*catalog.Endpoint) error
	// Encode makes the call for one instance of a service. It may wait for ZooKeeper.
	// trace is the context of the try, which a client's own attachment TraceKey overrules.
	Encode(ctx context.Context, service string, to *catalog.Endpoint, trace []Attachment) (Encoded, error)
}

// Encoded is a call for one instance.
type Encoded interface {
	// Over returns what makes the call on a new stream. Its Send ignores the request and the body
	// that it is given. Its response has the status 500 if the method has thrown an exception.
	// The reply is charged to memory, which holds the arguments until then.
	Over(stream message.Instance, memory *limit.Account) message.Instance
	// IsProbe reports whether this only asks the instance something that the call depends on. Its
	// response is dropped, and Encode is called again.
	IsProbe() bool
	// CheckResult follows the response to a call. It returns an error if the result must not be passed on, or
	// a probe that must come first, after which it is called again.
	CheckResult() (probe Encoded, err error)
	// NeedsOwnConnection reports whether the instance may answer by closing the connection, which
	// must therefore carry nothing else.
	NeedsOwnConnection() bool
	// Timeout is how long the instance tells its callers to wait, or 0.
	Timeout() time.Duration
}
