package balancer

import (
	"net/netip"

	"github.com/zksidecar/zksidecar/balancer/recent"
)

// Feed has the requests as they end, and the latest failed or slow ones.
func (b *Balancer) Feed() *recent.Feed { return &b.feed }

// Figures has an entry for each service that has been used, and one with an empty name for the requests that found none.
func (b *Balancer) Figures() map[string]*recent.Figures {
	figures := map[string]*recent.Figures{"": &b.clusters.nameless.figures}
	for _, c := range b.clusters.all() {
		figures[c.name] = &c.figures
	}
	return figures
}

// Open counts the open requests and tunnels of a service, under the zero address, and those of its instances.
func (b *Balancer) Open(service string) map[netip.AddrPort]int64 {
	b.clusters.mu.Lock()
	c := b.clusters.byName[service]
	b.clusters.mu.Unlock()
	if c == nil {
		return nil
	}
	open := map[netip.AddrPort]int64{{}: c.usage.Requests()}
	for _, in := range c.all() {
		open[in.addr] += in.open.Load()
	}
	return open
}
