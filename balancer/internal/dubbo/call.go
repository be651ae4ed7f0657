package dubbo

import (
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/base/dubbowire"
	"github.com/zksidecar/zksidecar/base/hessian"
)

// Call is a Request to one provider.
type Call struct{ generic dubbowire.Call }

// Over implements translate.Encoded, for a Stream or an HTTP/2 stream to a Triple provider.
func (c *Call) Over(stream message.Instance) message.Instance {
	if own, ok := stream.(*Stream); ok {
		own.call = c
		return own
	}
	return &tripleStream{Instance: stream, call: c}
}

// answer is the JSON response to a call.
type answer struct {
	body []byte
	// begun says that the provider has replied, and has not declined the call.
	begun bool
}

func (a *answer) piece() (message.Piece, error) { return message.Piece{Data: a.body, Last: true}, nil }

// respond makes the response for what a reply held.
func (a *answer) respond(c *Call, result hessian.Value, failure error) (res *message.Response, err error) {
	status := http.StatusOK
	if failure == nil {
		a.body, err = toJSON(result)
	} else {
		status = http.StatusInternalServerError
		a.body, err = c.explain(failure)
	}
	a.begun = !errors.Is(err, message.ErrRefused)
	if err != nil {
		return nil, err
	}
	length := len(a.body)
	return &message.Response{Version: message.HTTP11, Status: status, Reason: http.StatusText(status), Length: int64(length), Header: message.Header{
		{Name: "Content-Type", Value: "application/json", Kind: message.ContentType},
		{Name: "Content-Length", Value: strconv.Itoa(length), Kind: message.ContentLength},
	}}, nil
}

var (
	// beforeTheMethod matches where a provider looks for the method and builds its arguments.
	beforeTheMethod = regexp.MustCompile(`\.dubbo\..*\.(GenericFilter\.invoke|\w+\.findMethodByMethodSignature|PojoUtils\.(realize\w*|newInstance)|CompatibleTypeUtils\.\w+)$`)
	// wrongProvider matches where it finds that it lacks the service, or wants another token.
	wrongProvider = regexp.MustCompile(`\.dubbo\..*\.(DubboProtocol\.getInvoker|TokenFilter\.invoke)$`)
)

// explain returns the body for an exception, or the error for any other failure.
func (c *Call) explain(failure error) ([]byte, error) {
	thrown, _ := errors.AsType[*dubbowire.Exception](failure)
	if reply, ok := errors.AsType[*dubbowire.StatusError](failure); ok {
		if reply.Status == dubbowire.StatusBadRequest { // Dubbo 3 says so also for a service that it lacks
			return nil, fmt.Errorf("%w; it may have no interface %q in that group and version", c.declined(reply.Text), c.generic.Path)
		}
		if reply.Status == dubbowire.StatusThreadsInUse { // Dubbo 2.7 says so also at the moment when it stops
			return nil, c.declined(reply.Text)
		}
		thrown = reply.Exception()
		if thrown == nil {
			return nil, fmt.Errorf("%w: %s", reply, c.quote(reply.Text))
		}
	}
	switch {
	case thrown == nil:
		return nil, failure
	case wrongProvider.MatchString(thrown.ThrownIn):
		return nil, c.declined(thrown.Message)
	case !beforeTheMethod.MatchString(thrown.ThrownIn):
		return exceptionJSON(thrown.Class, c.hideTokens(thrown.Message)), nil
	case strings.HasPrefix(thrown.Message, "No such method"):
		return nil, proxyerr.New(proxyerr.UnknownMethod, "the provider has no such method: %s", c.quote(thrown.Message))
	case strings.HasPrefix(thrown.Message, "Not unique method"):
		return nil, badCall("the method is overloaded; name the parameters' types in %s", TypesHeader)
	default:
		return nil, badCall("the provider cannot use the arguments or their types: %s", c.quote(thrown.Message))
	}
}

func (c *Call) declined(why string) error {
	return fmt.Errorf("%w: %s", message.ErrDeclined, c.quote(why))
}

// quote makes a provider's text fit for an error.
func (c *Call) quote(text string) string {
	line, _, _ := strings.Cut(text, "\n")
	return fmt.Sprintf("%.400q", c.hideTokens(line))
}

// quotedToken matches a token in a Dubbo URL, which may be escaped and may be that of another
// service, and in the message of Dubbo's TokenFilter.
var quotedToken = regexp.MustCompile(`(\btoken=|%(?:25)?26token%(?:25)?3D|incorrect token is )[^\s&,}%]+`)

func (c *Call) hideTokens(text string) string {
	const hidden = "(hidden)"
	if token := c.generic.Token; token != "" {
		text = strings.NewReplacer(token, hidden, url.QueryEscape(token), hidden).Replace(text)
	}
	return quotedToken.ReplaceAllString(text, "${1}"+hidden)
}
