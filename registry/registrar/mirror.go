package registrar

import (
	"cmp"
	"context"
	"path"
	"slices"
	"sync"

	"github.com/zksidecar/zksidecar/registry"
	"github.com/zksidecar/zksidecar/session"
)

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
	var listed *registry.Registration
	if slices.ContainsFunc(p.own, func(node string) bool { return path.Dir(node) == r.layout.Providers(r.name) }) {
		listed = p.want
	}
	if listed != nil || p.err == nil || p.cause != "" {
		p.err = cmp.Or(p.err, r.mirror.Follow(ctx, p.session, listed))
	}
}
