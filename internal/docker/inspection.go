package docker

import (
	"context"
	"reflect"
	"time"

	"github.com/containerd/errdefs"
	"github.com/moby/moby/client"

	"github.com/zksidecar/zksidecar/base/wait"
)

// inspection is the reading of one container. Each has its own goroutine, because the engine
// can hang on one container and still answer for the others.
type inspection struct {
	cancel context.CancelFunc
	// tried says that its first reading is over.
	tried bool
}

// inspect begins an inspection, in place of any earlier one. The caller holds mu.
func (w *Watcher) inspect(ctx context.Context, id string) {
	w.cancelInspection(id)
	ctx, cancel := context.WithCancel(ctx)
	this := &inspection{cancel: cancel}
	w.inspections[id] = this
	w.working.Go(func() {
		defer w.endInspection(id, this)
		for first := true; ; first = false {
			changed, again, err := w.read(ctx, id)
			if changed {
				w.opts.Changed()
			} else if err != nil && first && ctx.Err() == nil {
				w.log.Warn("Docker does not describe a container; still trying", "container", id, "cause", err)
			}
			w.mu.Lock()
			this.tried = true
			w.mu.Unlock()
			w.noteRead()
			if again.IsZero() || !wait.Sleep(ctx, time.Until(again)) {
				return
			}
		}
	})
}

// cancelInspection keeps an answer from before an event from being stored after it. The caller holds mu.
func (w *Watcher) cancelInspection(id string) {
	if earlier := w.inspections[id]; earlier != nil {
		earlier.cancel()
		delete(w.inspections, id)
	}
}

func (w *Watcher) endInspection(id string, this *inspection) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.inspections[id] == this {
		w.cancelInspection(id)
	}
}

// read stores what the engine says of a container. again is when to read it next, or zero.
func (w *Watcher) read(ctx context.Context, id string) (changed bool, again time.Time, err error) {
	calling, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	found, err := w.engine.ContainerInspect(calling, id, client.ContainerInspectOptions{})
	if err != nil && !errdefs.IsNotFound(err) {
		return false, time.Now().Add(retryPause), err
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	if ctx.Err() != nil {
		return false, time.Time{}, ctx.Err()
	}
	old, known := w.containers[id]
	c, wanted := describe(found.Container)
	if !wanted {
		delete(w.containers, id)
		return known, time.Time{}, nil
	}
	c = c.after(old, time.Now())
	c.Listeners = w.findListeners(c)
	w.containers[id] = c
	return !reflect.DeepEqual(c, old), c.StoppingUntil, nil
}
