package application

import (
	"context"
	"errors"
	"fmt"
	"path"
	"time"

	"github.com/zksidecar/zksidecar/registry/format"
	"github.com/zksidecar/zksidecar/session"
)

// consumerDelay is how long a Dubbo 3 consumer may take to act on a change. It pauses for
// up to 5 s after each one, and ours may come third.
const consumerDelay = 15 * time.Second

// migration moves Dubbo 3 consumers to the nodes by interface before our node by application goes.
//
// For each call, a consumer first sees that its list by application has a provider, and then
// reads that list. A call fails, and is not retried, if the list empties between the two. So we
// write a rule that makes consumers leave the list while it still works. Our node goes after
// one consumerDelay, and the rule after another.
type migration struct {
	rule        string // its path
	written     bool
	nodeMayGoAt time.Time
	// deleteRule works without the Writer, which may stop before its session does.
	deleteRule *time.Timer
}

// migrateConsumers comes before our node is removed, and reports whether that has to wait.
func (w *Writer) migrateConsumers(ctx context.Context) (wait bool, err error) {
	if err := w.node.read(ctx, nil); err != nil || !w.node.exists {
		return false, err
	}
	if w.migration == nil {
		s, id := w.session, fmt.Sprintf("%x-%x", uint64(w.session.ID()), time.Now().UnixNano())
		rule := path.Join(w.roots.Configurators(w.name), format.MigrationRuleNode(w.listed.Service, id))
		w.migration = &migration{rule: rule, deleteRule: time.AfterFunc(2*w.consumerDelay, func() { w.deleteRule(s, rule) })}
	}
	m := w.migration
	if !m.written {
		_, err := w.session.Create(ctx, m.rule, session.Spec{Kind: session.Ephemeral})
		m.deleteRule.Reset(2 * w.consumerDelay)
		switch {
		case session.Transient(err), ctx.Err() != nil:
			return false, errors.Join(err, ctx.Err())
		case errors.Is(err, session.ErrNoNode):
			return false, nil // the first consumer makes the directory, so there is none
		case isRefusal(err):
			w.log.Warn("cannot move Dubbo 3 consumers to the nodes by interface in advance, so they may fail a few calls", "cause", err)
			return false, nil
		}
		m.written, m.nodeMayGoAt = true, time.Now().Add(w.consumerDelay)
	}
	if wait = time.Now().Before(m.nodeMayGoAt); wait {
		w.expires = m.nodeMayGoAt
	}
	return wait, nil
}

// cancelMigration deletes the rule at once, because it hides any provider that is registered
// by application only.
func (w *Writer) cancelMigration() {
	if w.migration != nil && w.migration.deleteRule.Stop() {
		w.migration.deleteRule.Reset(0)
	}
	w.migration = nil
}

func (w *Writer) deleteRule(s *session.Session, rule string) {
	_, err := session.Retry(func() (struct{}, error) {
		return struct{}{}, s.Delete(context.Background(), rule, session.AnyVersion)
	})
	if isRefusal(err) {
		w.log.Warn("cannot delete the rule that moved Dubbo 3 consumers to the nodes by interface; it goes when this session ends", "cause", err)
	}
}
