// Package format reads and writes each kind of node and rule: Dubbo's provider URLs,
// Curator's JSON, override:// URLs and rules in YAML.
package format

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"strings"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// ErrDubboApplication means that the service's Curator directory is a Dubbo
// application's. Its consumers throw on any node without Dubbo's payload, and
// then follow no further change.
var ErrDubboApplication = errors.New("a Dubbo application of that name is registered, and a Curator node beside its own would freeze its consumers; " +
	"choose another --service, or --format dubbo")

// NodeFormat is how a sidecar writes, and finds again, the nodes of one registry.Format.
type NodeFormat interface {
	// Name is the format as --format gives it.
	Name() registry.Format
	// Dir is the directory of a service's nodes. It is empty if the root is off.
	Dir(layout registry.Layout, service string) string
	// CheckDir refuses a directory in which our node would harm other readers.
	CheckDir(ctx context.Context, s *session.Session, dir string, children []string) error
	// Node is the node to create: its name less the ten digits that ZooKeeper
	// appends, its data and the kind of its parents.
	Node(r registry.Registration, addr registry.Address) (prefix string, spec session.Spec)
	// IsNodeFor reports whether a child is a node that some sidecar made for addr.
	IsNodeFor(child string, addr registry.Address) bool
	// IsExclusive reports whether a node is that of a primary.
	IsExclusive(child string, data []byte) bool
	// CanStopTraffic reports whether consumers obey a node that is disabled or has weight 0.
	CanStopTraffic() bool
	// checkService refuses a service that the format cannot describe.
	checkService(s registry.Service) error
}

// NodeFormats lists the formats, in the order in which their nodes are created.
func NodeFormats() []NodeFormat { return []NodeFormat{dubboFormat{}, curatorFormat{}} }

// Named returns nil for a name that is not known.
func Named(name registry.Format) NodeFormat {
	return map[registry.Format]NodeFormat{registry.FormatDubbo: dubboFormat{}, registry.FormatCurator: curatorFormat{}}[name]
}

// InstanceOf is the registration as a caller reads it.
func InstanceOf(r registry.Registration, addr registry.Address) (registry.Instance, error) {
	return ParseProvider(providerPrefix(r.Service, addr, r.Started))
}

type dubboFormat struct{}

func (dubboFormat) Name() registry.Format { return registry.FormatDubbo }

func (dubboFormat) checkService(s registry.Service) error {
	if registry.ReservedByDubbo(s.Name) {
		return fmt.Errorf("--service %q is a directory that Dubbo keeps for itself: choose another name", s.Name)
	}
	return nil
}

func (dubboFormat) Dir(layout registry.Layout, service string) string {
	if layout.Dubbo == "" {
		return ""
	}
	return layout.Providers(service)
}

func (dubboFormat) CheckDir(context.Context, *session.Session, string, []string) error { return nil }

func (dubboFormat) Node(r registry.Registration, addr registry.Address) (string, session.Spec) {
	// Dubbo's consumers never make a directory twice, so it must stay.
	return providerPrefix(r.Service, addr, r.Started), session.Spec{Parents: session.Persistent}
}

func (dubboFormat) IsNodeFor(child string, addr registry.Address) bool {
	if !strings.Contains(child, url.QueryEscape("://"+addr.String()+"/")) {
		return false
	}
	in, err := ParseProvider(child)
	return err == nil && in.Sequenced && in.HostPort() == addr.String()
}

func (dubboFormat) IsExclusive(child string, _ []byte) bool {
	in, err := ParseProvider(child)
	return err == nil && in.Exclusive
}

func (dubboFormat) CanStopTraffic() bool { return true }

type curatorFormat struct{}

func (curatorFormat) Name() registry.Format { return registry.FormatCurator }

func (curatorFormat) checkService(s registry.Service) error {
	switch tag := serviceParams(s)["dubbo.tag"]; {
	case s.Protocol == registry.Dubbo:
		return errors.New("--format curator cannot describe --protocol dubbo, and Spring would call the port as HTTP: use --format dubbo")
	case s.Weight == 0:
		return errors.New("--weight 0 cannot be said in --format curator, whose consumers would send a full share: use a weight above 0, or --format dubbo")
	case tag != "":
		return fmt.Errorf("--meta dubbo.tag=%s cannot be said in --format curator, whose consumers would send untagged calls: use --format dubbo", tag)
	}
	return nil
}

func (curatorFormat) Dir(layout registry.Layout, service string) string {
	if layout.Curator == "" {
		return ""
	}
	return layout.CuratorDir(service)
}

// checkDir looks for a Dubbo application. Dubbo names a node "host:port", so no
// other needs to be read.
func (curatorFormat) CheckDir(ctx context.Context, s *session.Session, dir string, children []string) error {
	for _, child := range children {
		if _, port, err := parseAddress(child); err != nil || port == 0 {
			continue
		}
		node, err := s.Get(ctx, dir+"/"+child)
		if session.Inconclusive(err) {
			return err
		}
		// One readable node is enough, because Dubbo cannot share a directory.
		if instances, err := ParseCuratorNode(node.Data); err == nil && instances[0].Application != "" {
			return ErrDubboApplication
		} else if err == nil {
			break
		}
	}
	return nil
}

func (curatorFormat) Node(r registry.Registration, addr registry.Address) (string, session.Spec) {
	prefix, data := curatorNode(r.Service, addr, r.Started)
	return prefix, session.Spec{Data: data, Parents: session.Container}
}

func (curatorFormat) IsNodeFor(child string, addr registry.Address) bool {
	sequence, found := strings.CutPrefix(child, curatorPrefix(addr))
	return found && len(sequence) == 10
}

func (curatorFormat) IsExclusive(_ string, data []byte) bool {
	instances, _ := ParseCuratorNode(data) // an unreadable node has none
	return len(instances) > 0 && instances[0].Exclusive
}

// Curator's consumers know no weights, and Spring's ignore "enabled".
func (curatorFormat) CanStopTraffic() bool { return false }
