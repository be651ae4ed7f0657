package balancer_test

import (
	"fmt"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// serveNTLM logs in connections in NTLM's two steps, and answers with the user's name.
// open counts the connections that have begun a login.
func serveNTLM(t *testing.T, open *atomic.Int32) catalog.Endpoint {
	return serveRaw(t, func(w *rawConn) {
		var challenged bool
		var user string
		for req := w.request(); req != nil; req = w.request() {
			scheme, token, _ := strings.Cut(req.Header.Get("Authorization"), " ")
			if scheme != "" && !challenged && token == "hello" {
				challenged = true
				open.Add(1)
				defer open.Add(-1)
			} else if scheme != "" && challenged {
				user = token
			}
			if user == "" {
				w.send("HTTP/1.1 401 Unauthorized\nWWW-Authenticate: NTLM\nContent-Length: 0\n\n")
			} else {
				w.send(fmt.Sprintf("HTTP/1.1 200 OK\nContent-Length: %d\n\n%s", len(user), user))
			}
		}
	})
}

func (w *rawConn) authorize(credentials string) reply {
	return w.send("POST / HTTP/1.1\nHost: orders.zk.local\nAuthorization: " + credentials + "\n\n").reply()
}

func TestLoggedInConnectionBelongsToItsClient(t *testing.T) {
	t.Parallel()
	r := start(t)
	var open atomic.Int32
	r.publish("orders", serveNTLM(t, &open), serveNTLM(t, &open))
	r.publish("other", serve(t, saying("other")).Endpoint)
	for i := range 20 {
		scheme, user, w := []string{"NTLM", "negotiate"}[i%2], fmt.Sprint("user", i), r.dial()
		w.authorize(scheme+" hello").is(t, 401, "")
		w.authorize(scheme+" "+user).is(t, 200, user)
		r.dial().send(getOrders).reply().is(t, 401, "")
		w.send("GET /other HTTP/1.1\nHost: localhost\n\n").reply().is(t, 200, "other")
		w.send(getOrders).reply().is(t, 200, user)
		w.Close()
		r.dial().send(getOrders).reply().is(t, 401, "")
	}
	zktest.Eventually(t, "the connections close with their clients", func() bool { return open.Load() == 0 })
}

func TestLoginEndsWhenItsInstanceLeaves(t *testing.T) {
	t.Parallel()
	r := start(t)
	var open atomic.Int32
	r.publish("orders", serveNTLM(t, &open))
	w := r.dial()
	w.authorize("NTLM hello").is(t, 401, "")
	r.publish("orders", serveNTLM(t, new(atomic.Int32)))
	zktest.Eventually(t, "the instance is forgotten", func() bool { return len(r.Traffic()) == 0 })
	w.authorize("NTLM ann").is(t, 200, "ann") // a login that has begun is finished
	w.send(getOrders).reply().is(t, 401, "")
	zktest.Eventually(t, "its connection closes", func() bool { return open.Load() == 0 })
}

func TestLoginFromHTTP2IsNeverShared(t *testing.T) {
	t.Parallel()
	r := start(t)
	var open atomic.Int32
	r.publish("orders", serveNTLM(t, &open))
	req, _ := http.NewRequest(http.MethodGet, r.url("/orders"), nil)
	req.Header.Set("Authorization", "Negotiate hello")
	replyOf(r.h2Client().Do(req)).is(t, 401, "")
	zktest.Eventually(t, "the connection closes", func() bool { return open.Load() == 0 })
}

func TestLoginToAnHTTP2InstanceIsNotShared(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveH2C(t, func(w http.ResponseWriter, req *http.Request) { saying(req.RemoteAddr)(w, req) }).Endpoint)
	w := r.dial()
	own := w.authorize("NTLM hello").body
	w.send(getOrders).reply().is(t, 200, own)
	if got := r.dial().send(getOrders).reply(); got.status != 200 || got.body == own {
		t.Errorf("another client got %+v", got)
	}
}

func TestChallengeMayComeBeforeTheEndOfTheBody(t *testing.T) {
	t.Parallel()
	r := start(t)
	r.publish("orders", serveRaw(t, func(w *rawConn) {
		w.rawHead()
		w.send("HTTP/1.1 401 Unauthorized\nContent-Length: 0\n\n")
		_, _ = w.in.Discard(len("onetwo"))
		w.rawHead()
		w.send("HTTP/1.1 204 No Content\n\n")
	}))
	w := r.dial().send("POST /orders HTTP/1.1\nHost: localhost\nAuthorization: NTLM hello\nContent-Length: 6\n\none")
	w.reply().is(t, 401, "")
	w.send("two").authorize("NTLM ann").is(t, 204, "")
}
