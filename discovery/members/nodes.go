package members

import (
	"cmp"
	"slices"

	"github.com/zksidecar/zksidecar/base/sorted"
	"github.com/zksidecar/zksidecar/registry"
)

// Nodes holds an instance for each node of a service, as the node describes it. Neither it nor the
// instances ever change, so one reading shares with the next all that is the same.
type Nodes struct {
	byAddress []*registry.Instance
	// These count instances, so that no question about the whole service has to look at each.
	exclusive, withMarks, secure, plain int
}

// NewNodes takes over the instances.
func NewNodes(instances []registry.Instance) Nodes {
	added := make([]*registry.Instance, len(instances))
	for i := range instances {
		added[i] = &instances[i]
	}
	return Nodes{}.Edit(nil, added)
}

// Edit gives the nodes without the removed ones, which must be among them, and with the added ones.
func (n Nodes) Edit(removed, added []*registry.Instance) Nodes {
	n.byAddress = sorted.Edit(n.byAddress, removed, added, func(a, b *registry.Instance) int { return compareAddress(a, AddressOf(b)) })
	for _, in := range removed {
		n.count(in, -1)
	}
	for _, in := range added {
		n.count(in, 1)
	}
	return n
}

func (n *Nodes) count(in *registry.Instance, step int) {
	if in.Exclusive {
		n.exclusive += step
	}
	if writesMarks(in) {
		n.withMarks += step
	}
	if isSecure(in) {
		n.secure += step
	}
	if in.IsPlain() {
		n.plain += step
	}
}

func writesMarks(in *registry.Instance) bool { return in.Marks != "" || in.Exclusive }

func isSecure(in *registry.Instance) bool { return in.Protocol == registry.HTTPS }

func compareAddress(in *registry.Instance, addr Address) int {
	return cmp.Or(cmp.Compare(in.Host, addr.Host), cmp.Compare(in.Port, addr.Port))
}

// Len counts the nodes.
func (n Nodes) Len() int { return len(n.byAddress) }

// HasTLS reports whether any instance has it.
func (n Nodes) HasTLS() bool { return n.secure > 0 }

// All copies every instance.
func (n Nodes) All() []registry.Instance { return appendCopies(nil, n.byAddress) }

func appendCopies(list []registry.Instance, instances []*registry.Instance) []registry.Instance {
	list = slices.Grow(list, len(instances))
	for _, in := range instances {
		list = append(list, *in)
	}
	return list
}

func (n Nodes) at(addr Address) []*registry.Instance {
	first, _ := slices.BinarySearchFunc(n.byAddress, addr, compareAddress)
	end := first
	for end < len(n.byAddress) && AddressOf(n.byAddress[end]) == addr {
		end++
	}
	return n.byAddress[first:end]
}

func (n Nodes) has(addr Address) bool { return len(n.at(addr)) > 0 }

// first copies up to count instances that match.
func (n Nodes) first(count int, matches func(*registry.Instance) bool) (found []registry.Instance) {
	for i := 0; i < len(n.byAddress) && len(found) < count; i++ {
		if matches(n.byAddress[i]) {
			found = append(found, *n.byAddress[i])
		}
	}
	return found
}

func (n Nodes) primaries() []registry.Instance {
	return n.first(n.exclusive, func(in *registry.Instance) bool { return in.Exclusive })
}

// changedSince gives the addresses whose nodes may differ. It looks into no instance that both share.
func (n Nodes) changedSince(before Nodes) map[Address]bool {
	changed := map[Address]bool{}
	for a, b := before.byAddress, n.byAddress; len(a)+len(b) > 0; {
		switch {
		case len(a) > 0 && len(b) > 0 && a[0] == b[0]:
			a, b = a[1:], b[1:]
		case len(b) == 0 || len(a) > 0 && compareAddress(a[0], AddressOf(b[0])) <= 0:
			changed[AddressOf(a[0])], a = true, a[1:]
		default:
			changed[AddressOf(b[0])], b = true, b[1:]
		}
	}
	return changed
}

// missingFrom gives the instances at the addresses that later lacks.
func (n Nodes) missingFrom(later Nodes) (missing []registry.Instance) {
	for addr := range later.changedSince(n) {
		if !later.has(addr) {
			missing = appendCopies(missing, n.at(addr))
		}
	}
	return missing
}
