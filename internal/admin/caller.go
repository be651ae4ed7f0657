package admin

import (
	"context"
	"errors"
	"net"
	"net/http"
	"sync"

	"github.com/zksidecar/zksidecar/base/localuser"
	"github.com/zksidecar/zksidecar/internal/api"
)

// userHeader has the caller's number in a request that the old process passes on after an
// upgrade. It counts only on a connection of the sidecar's own user.
const userHeader = "Zksidecar-User"

var errUnknownToPredecessor = errors.New("the process before the upgrade could not identify it")

// caller is the local user who sent a request.
type caller struct {
	id localuser.ID
	// name is for messages.
	name string
	// unknown says why there is no id.
	unknown error
}

func newCaller(id localuser.ID, unknown error) caller {
	if unknown != nil {
		return caller{name: "unknown", unknown: unknown}
	}
	return caller{id: id, name: id.Name()}
}

// callerKey is the context's key for the func() caller of a connection.
type callerKey struct{}

// withCaller asks the kernel at most once for a connection, and only when a route needs to know.
func withCaller(ctx context.Context, conn net.Conn) context.Context {
	return context.WithValue(ctx, callerKey{}, sync.OnceValue(func() caller { return newCaller(localuser.Peer(conn)) }))
}

func callerOf(r *http.Request) caller {
	peer := r.Context().Value(callerKey{}).(func() caller)()
	passedOn := r.Header.Get(userHeader)
	if passedOn == "" || peer.unknown != nil || peer.id != localuser.Self() {
		return peer
	}
	id, err := localuser.ParseID(passedOn)
	if err != nil {
		return newCaller(0, errUnknownToPredecessor)
	}
	return newCaller(id, nil)
}

// passOn names the caller in a request to the new process.
func (c caller) passOn(header http.Header) {
	if c.unknown != nil {
		header.Set(userHeader, c.name)
		return
	}
	header.Set(userHeader, c.id.String())
}

// check refuses all but root, the sidecar's user and the allowed. action is what the route does.
func (c caller) check(allowed localuser.List, action string) error {
	switch {
	case errors.Is(c.unknown, localuser.ErrRelayed):
		return api.Errorf(http.StatusForbidden, "an unknown user may not %s, and this one is unknown because %v; connect to --admin directly", action, c.unknown)
	case errors.Is(c.unknown, errors.ErrUnsupported), allowed.Everyone:
		return nil
	case c.unknown != nil:
		return api.Errorf(http.StatusForbidden, "an unknown user may not %s, and this one is unknown because %v; --admin-allow '*' admits every local user", action, c.unknown)
	case c.id == localuser.Root, c.id == localuser.Self(), allowed.Has(c.id):
		return nil
	default:
		return api.Errorf(http.StatusForbidden, "the user %s may not %s; use root or the sidecar's user, or give the sidecar --admin-allow %s", c.name, action, c.name)
	}
}
