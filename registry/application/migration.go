package application

import (
	"context"
	"errors"
	"fmt"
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
// write a rule that makes consumers leave the list while it still works. Our node goes one
// consumerDelay after that, and the rule one consumerDelay after the node.
type migration struct {
	session     *session.Session
	id          string
	rule        string    // its path
	nodeMayGoAt time.Time // zero until the rule is known to exist
	// deleteRule is nil until the migration ends. It works without the Writer, which may stop
	// before its session does.
	deleteRule *time.Timer
}

func (m *migration) isWaiting() bool { return m != nil && time.Now().Before(m.nodeMayGoAt) }

func (w *Writer) rulePath(id string) string {
	return w.layout.Configurator(w.name, format.MigrationRuleNode(w.listed.Service, id))
}

// migrateConsumers comes before our node is removed, and reports whether that has to wait.
func (w *Writer) migrateConsumers(ctx context.Context) (wait bool, err error) {
	if err := w.node.read(ctx, nil); err != nil || !w.node.exists {
		return false, err
	}
	// Another group or version has other consumers, and so needs another rule.
	if m := w.migration; m == nil || m.deleteRule != nil || m.rule != w.rulePath(m.id) {
		w.endMigration()
		id := fmt.Sprintf("%x-%x", uint64(w.session.ID()), time.Now().UnixNano())
		w.migration = &migration{session: w.session, id: id, rule: w.rulePath(id)}
	}
	m := w.migration
	if m.nodeMayGoAt.IsZero() {
		switch _, err := w.session.Create(ctx, m.rule, session.Spec{Kind: session.Ephemeral}); {
		case session.Transient(err), ctx.Err() != nil:
			return false, errors.Join(err, ctx.Err())
		case isRefusal(err):
			w.log.Warn("cannot move Dubbo 3 consumers to the nodes by interface in advance, so they may fail a few calls", "cause", err)
			fallthrough
		case errors.Is(err, session.ErrNoNode): // the first consumer makes the directory, so there is none
			w.migration = nil
			return false, nil
		}
		m.nodeMayGoAt = time.Now().Add(w.ConsumerDelay)
	}
	if !m.isWaiting() {
		return false, nil
	}
	w.expires = m.nodeMayGoAt
	return true, nil
}

// endMigration deletes the rule, if there is one, after a consumerDelay.
func (w *Writer) endMigration() {
	if m := w.migration; m != nil && m.deleteRule == nil {
		m.deleteRule = time.AfterFunc(w.ConsumerDelay, func() { w.deleteRule(m.session, m.rule) })
	}
}

// cancelMigration deletes the rule at once, because it hides any provider that is registered
// by application only.
func (w *Writer) cancelMigration() {
	w.endMigration()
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
