package members

import (
	"cmp"

	"github.com/zksidecar/zksidecar/registry"
)

// primary is what a caller remembers of the latest primary of an exclusive service.
//
// A primary that has no node is still the right instance to write to, for as long as the record
// shows no successor. So one that has only lost its session is held, with no limit of time. One that
// fails its checks gets nothing new, and keeps what is open. The zero value is no primary.
type primary struct {
	nodes         []registry.Instance
	held, failing bool
}

func (p *primary) update(r Reading, marks map[Address]Mark) {
	if r.Nodes.Len() > 0 || len(p.nodes) == 0 {
		*p = primary{nodes: r.Nodes.primaries()}
		return
	}
	// The mark counts too, in case ZooKeeper has refused its sidecar's write to the record.
	addr := AddressOf(&p.nodes[0])
	cause := cmp.Or(r.Primary.Left, marks[addr].Cause)
	// The record says why one sidecar of an external primary has left. Another may still vouch for it.
	p.held = cause == "" || marks[addr].Cause == registry.CauseVouching
	p.failing = !p.held && (cause == registry.CauseFailed || cause == registry.CauseStarting)
	if recorded := (Address{r.Primary.Primary.Host(), r.Primary.Primary.Port()}); recorded != addr || countPrimaries(p.nodes) > 1 || !p.held && !p.failing {
		*p = primary{}
	}
}

// HasPrimary reports whether the service has a primary that is registered, held or failing.
func (m *Memory) HasPrimary() bool { return len(m.primary.nodes) > 0 }

// FailingPrimary is the primary while it fails its checks and has no successor, or else nil.
func (m *Memory) FailingPrimary() *registry.Instance {
	if !m.primary.failing {
		return nil
	}
	return &m.primary.nodes[0]
}
