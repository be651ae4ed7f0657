package balancer

import (
	"net/http"
	"slices"

	"github.com/zksidecar/zksidecar/balancer/internal/message"
	"github.com/zksidecar/zksidecar/balancer/internal/upstream"
)

// NTLM and Negotiate log in a connection, not a request: the instance serves whatever comes
// next on it as that user. So such a request never uses the instance's pool. Its connection
// stays with its client's connection, and closes with it.

var connectionSchemes = []string{"NTLM", "Negotiate", "Kerberos", "Nego2"}

func startsLogin(req *message.Request) bool {
	for i := range req.Header {
		if f := &req.Header[i]; f.Kind == message.Authorization {
			for _, scheme := range connectionSchemes {
				if _, found := message.CutPrefixFold(f.Value, scheme); found {
					return true
				}
			}
		}
	}
	return false
}

// login is one client's own connection to an instance.
type login struct {
	cluster  *cluster
	instance *instance
	pool     *upstream.Pool // which holds just that connection
	// challenged says that the last response was a 401, so the login is half done.
	challenged bool
}

// logins are those of one client's connection. The proxy port may give it one for each service.
type logins []*login

func (ls *logins) close() {
	for _, l := range *ls {
		l.pool.Close()
	}
	*ls = nil
}

// resumeLogin makes the first try use the client's own connection, if it has one that suits.
// One to an instance that has left the registry is closed, and the client logs in again
// elsewhere.
func (x *exchange) resumeLogin() {
	if len(x.logins) == 0 {
		return
	}
	among := x.call.candidates
	x.logins = slices.DeleteFunc(x.logins, func(l *login) bool {
		left := l.instance.left.Load()
		if x.login == nil && l.cluster == among.cluster && (slices.Contains(among.instances, l.instance) || left && l.challenged) {
			x.call.instance, x.login = l.instance, l
			return true
		}
		if left && !l.challenged {
			l.pool.Close()
			return true
		}
		return false
	})
}

// choosePool says where the current try gets its connection.
func (x *exchange) choosePool() *upstream.Pool {
	in := x.call.instance
	if x.login != nil && x.login.instance != in {
		x.login.pool.Close()
		x.login = nil
	}
	if x.login == nil && startsLogin(x.req) {
		x.login = &login{cluster: x.call.cluster(), instance: in, pool: in.pool.NewPrivate()}
	}
	if x.login != nil {
		return x.login.pool
	}
	return in.pool
}

// keepLogin ends a request. An HTTP/2 client keeps no login, because the streams of one
// connection may belong to different users.
func (x *exchange) keepLogin() {
	switch {
	case x.login == nil:
	case x.req.Version == message.HTTP2 || x.outcome.err != nil:
		x.login.pool.Close()
	default:
		x.login.challenged = x.res.Status == http.StatusUnauthorized
		x.logins = append(x.logins, x.login)
	}
}
