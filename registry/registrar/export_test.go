package registrar

import (
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/session"
)

const RetryRefusal = retryRefusal

func (r *Registrar) SetConsumerDelay(delay time.Duration) { r.byApplication.ConsumerDelay = delay }

// RunClient keeps a session until the test ends.
func RunClient(t *testing.T, addr, chroot string, log *slog.Logger) *session.Client {
	client := session.New(session.Options{Ensemble: session.Ensemble{Servers: []string{addr}, Chroot: chroot}, Timeout: time.Minute}, log)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() { client.Run(t.Context()) })
	return client
}

func (all *Occupants) SetLifetime(lifetime time.Duration) { all.lifetime = lifetime }
