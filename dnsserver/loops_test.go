package dnsserver

import (
	"context"
	"net/netip"
	"slices"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/miekg/dns"
)

func TestAnUpstreamThatLoopsIsFoundAndNotAsked(t *testing.T) {
	onPaths(t, udpPaths, func(t *testing.T, p path) {
		var sidecar atomic.Value
		looping := startUpstream(t, func(w dns.ResponseWriter, request *dns.Msg) {
			if response, err := dns.Exchange(request, sidecar.Load().(string)); err == nil {
				_ = w.WriteMsg(response)
			}
		})
		f := p.forwarding(t, looping.addr, startUpstream(t, answerWith("192.0.2.7")).addr)
		sidecar.Store(f.Addr().String())
		ctx, stop := context.WithCancel(t.Context())
		var finding sync.WaitGroup
		defer finding.Wait()
		defer stop()
		finding.Go(func() { f.forwarder.findLoops(ctx) })

		eventually(t, "the loop is found", func() bool { return slices.Equal(f.LoopingUpstreams(), []netip.AddrPort{looping.addr}) })
		f.check(example)
		if upstream := f.forwarder.upstreams.current()[0]; upstream.silent.Load()+upstream.failed.Load()+upstream.answered.Load() > 0 {
			t.Error("a caller's query went round the loop")
		}
	})
}
