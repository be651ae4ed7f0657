package balancer

import (
	"errors"

	"github.com/zksidecar/zksidecar/balancer/internal/proxyerr"
	"github.com/zksidecar/zksidecar/discovery/catalog"
)

// errClientGone ends a request whose client has reset its connection or stream.
var errClientGone = errors.New("the client has gone")

var (
	errStopping             = proxyerr.New(proxyerr.UpstreamFailed, "the sidecar stopped before an instance had answered")
	errBodyCutShort         = &proxyerr.Error{Reason: proxyerr.BadRequest, Sentence: "the request's body is cut short", ClientLeft: true}
	errSilentClient         = proxyerr.New(proxyerr.Overloaded, "the request's body has stopped arriving, and the sidecar needs the room for other requests")
	errClosedAfterHalfClose = &proxyerr.Error{Reason: proxyerr.UpstreamFailed, Sentence: "the client closed its side, and the instance then closed without an answer", ClientLeft: true}
	errHalfClosedTimeout    = &proxyerr.Error{Reason: proxyerr.TimedOut, Sentence: "the client closed its side, and the instance sent nothing for a minute", ClientLeft: true}
)

// lookupError explains an error of the catalog.
func lookupError(name string, err error) *proxyerr.Error {
	switch {
	case errors.Is(err, catalog.ErrUnknown), errors.Is(err, catalog.ErrParent):
		return proxyerr.New(proxyerr.UnknownService, "no service is named %q", name)
	case errors.Is(err, catalog.ErrNoMatch):
		return proxyerr.New(proxyerr.NoInstances, "no instance matches the selectors in %q", name)
	default:
		return proxyerr.New(proxyerr.RegistryUnavailable, "ZooKeeper cannot be reached or refuses access, and %q has not been read from it", name)
	}
}
