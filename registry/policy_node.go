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
	node, err := s.Get(ctx, layout.Policy(service))
	if errors.Is(err, session.ErrNoNode) {
		return Policy{}, nil
	} else if err != nil {
		return Policy{}, err
	}
	policy, err := ParsePolicy(node.Data)
	if err != nil {
		return Policy{}, fmt.Errorf("%w: %s: %w", ErrUnreadablePolicy, layout.Policy(service), err)
	}
	return policy, nil
}
