package registry

import (
	"context"
	"errors"

	"github.com/zksidecar/zksidecar/session"
)

// Format is a kind of node that a service is registered as.
type Format string

// The formats.
const (
	FormatDubbo   Format = "dubbo"
	FormatCurator Format = "curator"
)

// NodeFormat is all that the Registrar knows of a Format.
type NodeFormat interface {
	// Name is the format as --format gives it.
	Name() Format
	// Dir is the directory of a service's nodes. It is empty if the root is off.
	Dir(layout Layout, service string) string
	// CheckDir refuses a directory in which our node would harm other readers.
	CheckDir(ctx context.Context, s *session.Session, dir string, children []string) error
	// Node is the node to create: its name less the ten digits that ZooKeeper
	// appends, its data and the kind of its parents.
	Node(r Registration, addr Address) (prefix string, spec session.Spec)
	// IsNodeFor reports whether a child is a node that some sidecar made for addr.
	IsNodeFor(child string, addr Address) bool
	// IsExclusive reports whether a node is that of a primary.
	IsExclusive(child string, data []byte) bool
	// CanStopTraffic reports whether consumers obey a node that is disabled or has weight 0.
	CanStopTraffic() bool
}

// RuleSource is one place in which operators keep rules, in one format.
type RuleSource interface {
	// Path is the node or directory that holds the rules.
	Path() string
	// Read returns the rules, or else why they are unreadable, and signals w at the
	// next change. err is a failure that is worth retrying.
	Read(ctx context.Context, s *session.Session, w *session.Watcher) (rules []Rule, unreadable, err error)
}

// Formats is how nodes and rules are spelled. Package format implements it.
type Formats interface {
	// Nodes lists the kinds of node, in the order in which they are created.
	Nodes() []NodeFormat
	// RuleSources lists the places that can hold rules for the service at addr. A
	// later one takes precedence.
	RuleSources(s Service, layout Layout, addr Address) []RuleSource
	// Instance is the registration as a caller reads it.
	Instance(r Registration, addr Address) (Instance, error)
}

// ErrDubboApplication means that the service's Curator directory is a Dubbo
// application's. Its consumers throw on any node without Dubbo's payload, and
// then follow no further change.
var ErrDubboApplication = errors.New("a Dubbo application of that name is registered, and a Curator node beside its own would freeze its consumers; " +
	"choose another --service, or --format dubbo")
