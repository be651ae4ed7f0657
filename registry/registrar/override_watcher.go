package registrar

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// overrideWatcher applies operators' rules to our own registration. A Java provider
// does that for itself and registers again, so consumers ignore provider-side
// rules, and a console's "disable" would otherwise do nothing to our node.
type overrideWatcher struct {
	layout registry.Layout
	addr   registry.Address
	log    *slog.Logger

	// lastReadable holds the rules in force, by path. As in Java, a mistyped edit
	// leaves them so, and does not put a disabled instance back into service.
	lastReadable map[string][]registry.Rule
	override     AppliedRule
	// problem describes the first rule that cannot be read.
	problem error
}

// ErrUnreadableRule comes with the path of a rule, and what is wrong with it.
var ErrUnreadableRule = errors.New("a rule cannot be read, and its last readable form, if any, stays in force")

// AppliedRule is how operators' rules change a registration. It is zero if they do not.
type AppliedRule struct {
	// Path is the node or directory of the rule that decides.
	Path     string
	Weight   int
	Disabled bool
	Note     registry.Note
}

// String describes the override for a person, and is empty if there is none.
func (r AppliedRule) String() string {
	switch {
	case r.Path == "":
		return ""
	case r.Disabled && !r.Note.IsZero():
		return "disabled " + r.Note.String()
	case !r.Note.IsZero():
		return fmt.Sprintf("weight %d %s", r.Weight, r.Note)
	case r.Disabled:
		return "disabled by the rule at " + r.Path
	default:
		return fmt.Sprintf("weight %d by the rule at %s", r.Weight, r.Path)
	}
}

// apply reads and watches the rules, and returns the registration as they leave
// it. Only a read that is worth retrying gives an error: a bad rule never stops a
// registration.
func (g *overrideWatcher) apply(ctx context.Context, s *session.Session, w *session.Watcher, want *registry.Registration) (*registry.Registration, error) {
	if want == nil || g.layout.Dubbo == "" {
		g.problem = nil
		return want, nil
	}
	service := want.Service
	in, err := format.InstanceOf(*want, g.addr)
	if err != nil {
		return nil, err
	}
	var (
		override AppliedRule
		problem  error
	)
	for _, source := range ruleSources(service, g.layout, g.addr) {
		path := source.Path()
		if session.ValidatePath(path) != nil {
			continue
		}
		rules, unreadable, err := source.Read(ctx, s, w)
		if err != nil {
			return nil, err
		}
		if unreadable == nil {
			g.lastReadable[path] = rules
		} else if problem == nil {
			problem = fmt.Errorf("%w: %s: %w", ErrUnreadableRule, path, unreadable)
		}
		before := in
		in = registry.ApplyRules(in, g.lastReadable[path])
		// A new weight decides nothing for an instance that stays disabled.
		if in.Disabled != before.Disabled || (!in.Disabled && in.Weight != before.Weight) {
			override = AppliedRule{path, in.Weight, in.Disabled, registry.NoteFor(in, g.lastReadable[path])}
		}
	}
	service = withOverride(service, in.Weight, in.Disabled)
	if len(service.Formats) == 0 {
		override.Disabled = true
	}
	g.logChange(override)
	g.problem = problem
	return &registry.Registration{Service: service, Started: want.Started}, nil
}

func (g *overrideWatcher) logChange(override AppliedRule) {
	switch override {
	case g.override:
	case AppliedRule{}:
		g.log.Info("no operator's rule changes the registration any more", "address", g.addr)
	default:
		g.log.Info("an operator's rule changes the registration", "address", g.addr, "rule", override.String())
	}
	g.override = override
}

// withOverride is the service as it must be registered under a rule.
func withOverride(s registry.Service, weight int, disabled bool) registry.Service {
	s.Weight = weight
	if disabled {
		// The node stays, so that a console still lists it and can enable it again.
		s.Meta = append(slices.Clip(s.Meta), registry.Param{Key: "disabled", Value: "true"})
	}
	if disabled || weight == 0 {
		for _, format := range format.NodeFormats() {
			s.Formats = slices.DeleteFunc(slices.Clone(s.Formats), func(f registry.Format) bool { return f == format.Name() && !format.CanStopTraffic() })
		}
	}
	return s
}
