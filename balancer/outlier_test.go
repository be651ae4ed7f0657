package balancer_test

import (
	"net/http"
	"net/netip"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/zksidecar/zksidecar/balancer/recent"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestInstanceThatFailsGRPCCallsIsPassedOver(t *testing.T) {
	t.Parallel()
	for _, afterHeaders := range []bool{false, true} {
		r := start(t)
		answering := handling(func(stream grpc.ServerStream) error { return stream.SendMsg(wrapperspb.Bool(true)) })
		_, a := serveGRPC(t, answering)
		_, b := serveGRPC(t, answering)
		_, sick := serveGRPC(t, handling(func(stream grpc.ServerStream) error {
			if afterHeaders {
				_ = stream.SendHeader(nil)
			}
			return status.Error(codes.Internal, "broken")
		}))
		r.publish("orders", a, b, sick)
		conn, failed := r.dialGRPC(), uint64(0)
		for range 300 {
			if conn.Invoke(t.Context(), "/a/B", wrapperspb.Bool(true), new(wrapperspb.BoolValue)) != nil {
				failed++
			}
		}
		r.awaitMetric(float64(failed), "instance_5xx_total", sick.Addr.String())
		if failed > 30 || r.metric("outlier", sick.Addr.String(), "failing") != 1 || !strings.Contains(r.logged.String(), "passed over") {
			t.Errorf("%d calls failed; traffic %+v", failed, r.traffic(sick))
		}
	}
}

func TestFirstAnswerToAHedgedRequestWins(t *testing.T) {
	t.Parallel()
	for _, winner := range []string{"first", "second"} {
		r := start(t)
		var arrived, dropped atomic.Int32
		answer := map[string]chan struct{}{"first": make(chan struct{}), "second": make(chan struct{})}
		instance := func(name string) catalog.Endpoint {
			return serve(t, func(w http.ResponseWriter, req *http.Request) {
				arrived.Add(1)
				hold(req, answer[name])
				if req.Context().Err() != nil {
					dropped.Add(1)
				}
				saying(name+req.RequestURI)(w, req)
			}).Endpoint
		}
		first, second := instance("first"), instance("second")
		r.publish("orders", first)
		follower := r.Feed().Follow(recent.Filter{})
		get, post := r.dial().send("GET /orders/a HTTP/1.1\nHost: localhost\n\n"), r.dial().send("POST /orders/b HTTP/1.1\nHost: localhost\n\n")
		zktest.Eventually(t, "both wait", func() bool { return arrived.Load() == 2 })

		r.catalog.Publish("orders", catalog.Listing{Endpoints: listOf(second), Failing: []netip.AddrPort{first.Addr}})
		zktest.Eventually(t, "the GET is sent again", func() bool { return arrived.Load() == 3 })
		close(answer[winner])
		get.reply().is(t, 200, winner+"/a")
		got := await(t, "a request is recorded", follower.Requests())
		if got.Method == http.MethodPost { // the first instance answers both at once
			got = await(t, "the GET is recorded", follower.Requests())
		}
		loser := map[string]netip.AddrPort{"first": second.Addr, "second": first.Addr}[winner]
		if strings.Join(outcomesOf(got), " ") != "overtaken 200" || got.Tried[0].Instance != loser || got.Tries != 2 {
			t.Errorf("the %s wins: %+v", winner, got)
		}
		zktest.Eventually(t, "the other try is given up", func() bool { return dropped.Load() == 1 })
		if winner != "first" {
			close(answer["first"])
		}
		post.reply().is(t, 200, "first/b")
		r.awaitMetric(0, "open_requests")
		zktest.Eventually(t, "the second has no open try", func() bool { return r.Open("orders")[second.Addr] == 0 })
		if counted := r.counted(second.Addr); counted[1] > 0 {
			t.Errorf("the second has %d failures", counted[1])
		}
		if n := arrived.Load(); n != 3 {
			t.Errorf("%d deliveries", n)
		}
	}
}

func TestAHedgeThatFailsIsRecorded(t *testing.T) {
	t.Parallel()
	r, arrived, answer := start(t), make(chan struct{}), make(chan struct{})
	slow, dead := serve(t, func(_ http.ResponseWriter, req *http.Request) {
		close(arrived)
		hold(req, answer)
	}).Endpoint, refusing(t)
	r.publish("orders", slow)
	follower := r.Feed().Follow(recent.Filter{})
	r.dial().send(getOrders)
	await(t, "the request arrives", arrived)
	r.catalog.Publish("orders", catalog.Listing{Endpoints: listOf(dead), Failing: []netip.AddrPort{slow.Addr}})
	zktest.Eventually(t, "the hedge fails", func() bool { return r.counted(dead.Addr)[1] > 0 })
	close(answer)
	if got := await(t, "the request is recorded", follower.Requests()); len(got.Tried) < 2 || got.Tried[0].Instance != dead.Addr || got.Instance != slow.Addr {
		t.Errorf("%+v", got)
	}
}

func TestHedgeWaitsForAnInstanceThatIsListed(t *testing.T) {
	t.Parallel()
	r := start(t)
	arrived := make(chan struct{})
	frozen := drawnFirst(serve(t, func(_ http.ResponseWriter, req *http.Request) {
		close(arrived)
		<-req.Context().Done()
	}).Endpoint)
	r.publish("orders", frozen, serve(t, saying("drained")).Endpoint)
	w := r.dial().send(getOrders)
	await(t, "the request arrives", arrived)
	failing := []netip.AddrPort{frozen.Addr}
	r.catalog.Publish("orders", catalog.Listing{Failing: failing})
	time.Sleep(500 * time.Millisecond) // if the hedge has not been tried by now, the test only proves less
	r.catalog.Publish("orders", catalog.Listing{Endpoints: listOf(serve(t, saying("new")).Endpoint), Failing: failing})
	w.reply().is(t, 200, "new")
}
