//go:build bench

package bench

import (
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// nodeKind is a way in which a service is registered.
type nodeKind string

const (
	byInterface   nodeKind = "interface"
	curatorNodes  nodeKind = "curator"
	byApplication nodeKind = "application"
)

// deployedService is a service in a rolling restart. Its nodes are those that a sidecar writes.
type deployedService struct {
	registry.Service
	kind      nodeKind
	instances int
	changes   int
}

var deployedServices int

// deployService registers a new service.
func deployService(t *testing.T, o *zktest.Observer, kind nodeKind, instances int) *deployedService {
	deployedServices++
	s := &deployedService{kind: kind, instances: instances, Service: registry.Service{
		Name: fmt.Sprint("com.acme.Orders", deployedServices), Protocol: registry.Dubbo, Weight: registry.DefaultWeight,
	}}
	switch kind {
	case curatorNodes:
		s.Protocol = registry.HTTP
	case byApplication:
		revision, metadata := format.OwnMetadata(s.Service)
		o.Put(registry.DefaultLayout.Mapping(s.Name), s.application())
		o.Put(registry.DefaultLayout.Revision(s.application(), revision), string(s.renamed(metadata)))
	case byInterface:
	}
	first := s.node(0)
	o.Put(first.Path, string(first.Data))
	var creates []any
	for n := 1; n < instances; n++ {
		creates = append(creates, s.node(n))
	}
	for batch := range slices.Chunk(creates, 300) {
		_, err := o.Conn.Multi(batch...)
		must(t, err)
	}
	return s
}

// application stands for a Java application. Sidecars do not read the ones that sidecars write.
func (s *deployedService) application() string { return strings.ToLower(s.Name) + "-app" }

func (s *deployedService) renamed(data []byte) []byte {
	return []byte(strings.ReplaceAll(string(data), registry.OwnApplication(s.Name), s.application()))
}

// node is the nth that the service has had. Node n+instances takes the place of node n.
func (s *deployedService) node(n int) *zk.CreateRequest {
	host := n%s.instances + 1
	addr := registry.AddressOf(netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 1, byte(host >> 8), byte(host)}), 20880))
	r := registry.Registration{Service: s.Service, Started: time.Date(2026, 1, 1, 0, 0, n, 0, time.UTC)}
	node := &zk.CreateRequest{Acl: zk.WorldACL(zk.PermAll)}
	if s.kind == byApplication {
		node.Path = registry.DefaultLayout.Application(s.application()) + "/" + addr.String()
		node.Data = s.renamed(format.OwnApplicationNode(r, addr))
		return node
	}
	f := format.Named(map[nodeKind]registry.Format{byInterface: registry.FormatDubbo, curatorNodes: registry.FormatCurator}[s.kind])
	prefix, spec := f.Node(r, addr)
	node.Path, node.Data = fmt.Sprintf("%s/%s%010d", f.Dir(registry.DefaultLayout, s.Name), prefix, n), spec.Data
	return node
}

// size is the number of instances now.
func (s *deployedService) size() int { return s.instances - s.changes%2 }

// change takes the next step of the restart: an instance leaves, or comes back.
func (s *deployedService) change(t *testing.T, o *zktest.Observer) {
	request := deletion(s.node(s.changes / 2).Path)
	if s.changes%2 == 1 {
		request = s.node(s.changes/2 + s.instances)
	}
	_, err := o.Conn.Multi(request)
	must(t, err)
	s.changes++
}
