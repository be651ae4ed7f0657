package discovery

import (
	"context"
	"errors"
	"fmt"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

// policyNode follows a service's policy. A service that has none costs no watch: the Tracker's
// one watch on the directory of policies says when its node is made.
type policyNode struct {
	path string
	// inForce is the last policy that could be read.
	inForce registry.Policy
	// problem says why the node's present content is not in force.
	problem string
	// current says that the latest read is still true, and that a change will be signalled.
	current bool
	exists  bool
}

// readPolicy brings the policy up to date. Its error is one that is worth retrying, since no
// policy keeps instances from being published.
func (f *serviceWatcher) readPolicy(ctx context.Context, r reader) error {
	p := &f.policy
	if p.current && (!r.periodic || !p.exists) {
		return nil
	}
	node, err := r.waiters.watchData(ctx, r.session, r.watcher, p.path)
	p.current, p.exists = err == nil || errors.Is(err, session.ErrNoNode), err == nil
	if session.Inconclusive(err) {
		return err
	}
	var policy registry.Policy
	if p.exists {
		policy, err = registry.ParsePolicy(node.Data)
	} else if p.current {
		err = nil
	}
	if err != nil {
		f.keepLastPolicy(err)
		return nil
	}
	if policy.String() != p.inForce.String() && f.known {
		f.log.Info("the policy has changed", "policy", policy.String(), "by", policy.ChangedBy)
	}
	p.inForce, p.problem = policy, ""
	return nil
}

func (f *serviceWatcher) keepLastPolicy(cause error) {
	p := &f.policy
	if !f.known && p.inForce.IsZero() && f.opts.Store != nil {
		p.inForce = f.opts.Store.LoadPolicy(f.name)
	}
	problem := fmt.Sprintf("%v: %s: %v", registry.ErrUnreadablePolicy, p.path, cause)
	warn := func() { f.log.Warn("cannot read the policy, so the last one, if any, stays in force", "cause", cause) }
	if errors.Is(cause, session.ErrNoAuth) {
		problem = fmt.Sprintf("%v: %v", registry.ErrUnreadablePolicy, cause) // which has the path
		f.warnPolicy.Do(warn)
	} else if problem != p.problem {
		warn()
	}
	p.problem = problem
}
