package handover

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/registry"
)

// Instances holds the registered addresses of each service that has any.
type Instances map[string]map[string]bool

// ListedIn gives the instances that a process lists. Those that it only holds are left out.
func ListedIn(services []discovery.KnownService) Instances {
	listed := Instances{}
	for _, service := range services {
		for _, peer := range service.Listed {
			listed.AddInstance(service.Name, peer.Instance)
		}
	}
	return listed
}

// Add takes an address as HOST:PORT.
func (in Instances) Add(service, addr string) {
	if in[service] == nil {
		in[service] = map[string]bool{}
	}
	in[service][addr] = true
}

// AddAll adds those of other.
func (in Instances) AddAll(other Instances) {
	for service, addrs := range other {
		for addr := range addrs {
			in.Add(service, addr)
		}
	}
}

// AddInstance is Add for the address in a node.
func (in Instances) AddInstance(service string, node registry.Instance) {
	in.Add(service, net.JoinHostPort(node.Host, strconv.Itoa(int(node.Port))))
}

// Without gives those that other lacks.
func (in Instances) Without(other Instances) Instances {
	left := Instances{}
	for service, addrs := range in {
		for addr := range addrs {
			if !other[service][addr] {
				left.Add(service, addr)
			}
		}
	}
	return left
}

// String names the first few services, each with its first few addresses.
func (in Instances) String() string {
	var services []string
	for _, name := range slices.Sorted(maps.Keys(in)) {
		services = append(services, fmt.Sprintf("%s (%s)", name, firstFew(slices.Sorted(maps.Keys(in[name])))))
	}
	return firstFew(services)
}

func firstFew(items []string) string {
	const few = 3
	if len(items) > few {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:few], ", "), len(items)-few)
	}
	return strings.Join(items, ", ")
}
