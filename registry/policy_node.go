package registry

import (
	"context"
	"errors"
	"fmt"

	"github.com/zksidecar/zksidecar/session"
)

// ErrUnreadablePolicy comes with the path of a policy, and what is wrong with it.
var ErrUnreadablePolicy = errors.New("the policy cannot be read")

// ReadPolicy reads a service's policy once. A service without one gives the zero Policy.
func ReadPolicy(ctx context.Context, s *session.Session, layout Layout, service string) (Policy, error) {
	document, _, err := readPolicyDocument(ctx, s, layout, service)
	if err != nil {
		return Policy{}, err
	}
	policy, err := document.policy()
	if err != nil {
		return Policy{}, fmt.Errorf("%w: %s: %w", ErrUnreadablePolicy, layout.Policy(service), err)
	}
	return policy, nil
}

// readPolicyDocument gives the document in force, and the Stat of the environment's own node, which
// is zero if that is missing. The document is ready to be written there: what other environments
// inherit would stay as it is.
func readPolicyDocument(ctx context.Context, s *session.Session, layout Layout, service string) (policyDocument, session.Stat, error) {
	path := layout.Policy(service)
	node, err := s.Get(ctx, path)
	document := policyDocument{Version: policyFormat, Keys: map[string]string{}}
	switch {
	case err == nil:
		document, err = parsePolicyDocument(node.Data)
		if err != nil {
			err = fmt.Errorf("%w: %s: %w; `zksidecar node rm %[2]s` removes it", ErrUnreadablePolicy, path, err)
		}
	case !errors.Is(err, session.ErrNoNode):
	case layout.IsDefault():
		err = nil
	default:
		inherited, err := s.Get(ctx, layout.InheritedPolicy(service))
		if session.Inconclusive(err) {
			return document, node.Stat, err
		}
		// One that is missing, forbidden or malformed gives nothing to inherit.
		if found, err := parsePolicyDocument(inherited.Data); err == nil {
			document = found.inheritance()
		}
		return document, node.Stat, nil
	}
	if layout.IsDefault() {
		document.Inherited = new(document.inheritance())
	}
	return document, node.Stat, err
}
