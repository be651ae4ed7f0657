package registry

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"

	"github.com/zksidecar/zksidecar/session"
)

// Mirror registers a second time what the Registrar's Dubbo node says.
type Mirror interface {
	// Run keeps the second registration right until ctx ends. It calls changed when Serves
	// may give another answer.
	Run(ctx context.Context, changed func())
	// Serves reports whether the Mirror can register the service.
	Serves(service Service) bool
	// Follow takes what the Dubbo node now says, or nil if there is none. Without an error,
	// nothing is left of an earlier registration.
	Follow(ctx context.Context, s *session.Session, listed *Registration) error
}

// SetMirror gives the Registrar a Mirror, which it then runs. Call it before Run.
func (r *Registrar) SetMirror(m Mirror) { r.mirror = m }

// startMirror returns a function that waits for the Mirror's end.
func (r *Registrar) startMirror(ctx context.Context, w *session.Watcher) (wait func()) {
	var running sync.WaitGroup
	if r.mirror != nil {
		running.Go(func() { r.mirror.Run(ctx, func() { w.Notify(r.layout.Providers(r.name)) }) })
	}
	return running.Wait
}

// updateMirror ends a pass. If that failed to write a node, the Mirror stays as it is.
func (r *Registrar) updateMirror(ctx context.Context, p *pass) {
	if r.mirror == nil || session.Transient(p.err) {
		return
	}
	var listed *Registration
	if slices.ContainsFunc(p.own, func(node string) bool { return path.Dir(node) == r.layout.Providers(r.name) }) {
		listed = p.want
	}
	if listed != nil || p.err == nil || p.cause != "" {
		p.err = cmp.Or(p.err, r.mirror.Follow(ctx, p.session, listed))
	}
}
