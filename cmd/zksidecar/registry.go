package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/discovery"
	"github.com/zksidecar/zksidecar/discovery/catalog"
	"github.com/zksidecar/zksidecar/registry/advertise"
	"github.com/zksidecar/zksidecar/registry/routing"
)

// registryView is a command's own view of the registry, made as a sidecar's is.
type registryView struct {
	*connection
	catalog *catalog.Catalog
	tracker *discovery.Tracker
}

// registryAction is the action of a command that reads the registry and takes
// that many arguments.
func registryAction(arguments int, act func(context.Context, *cli.Context, registryView, []string) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		args, err := operands(c, arguments, arguments)
		if err != nil {
			return err
		}
		return withRegistry(c, 0, func(ctx context.Context, view registryView) error { return act(ctx, c, view, args) })
	}
}

// withRegistry calls act with a view that lasts until it returns or is interrupted.
// hold is discovery.Options.Hold.
func withRegistry(c *cli.Context, hold time.Duration, act func(context.Context, registryView) error) error {
	return withConnection(c, func(ctx context.Context, conn *connection) error {
		view := registryView{connection: conn, catalog: catalog.New()}
		opts := discovery.Options{Layout: conn.cfg.Layout, Hold: hold, Resolver: net.DefaultResolver}
		view.tracker = discovery.NewTracker(opts, conn.client, view.catalog, slog.New(slog.DiscardHandler))
		host, _ := advertise.Choose(conn.client.Status().LocalAddr)
		view.catalog.SetCallerParams(routing.CallerParams(host, "", nil))
		ctx, stop := context.WithCancel(ctx)
		var tracking sync.WaitGroup
		tracking.Go(func() { view.tracker.Run(ctx) })
		defer tracking.Wait()
		defer stop()
		return act(ctx, view)
	})
}

// lookup gives a name's own instances.
func (v registryView) lookup(ctx context.Context, name string) (*catalog.Selection, error) {
	return v.await(ctx, func() (*catalog.Selection, error) { return v.catalog.Peek(name) })
}

// resolve gives the instances that get a name's traffic, which may be those of its fallback.
func (v registryView) resolve(ctx context.Context, name string) (*catalog.Selection, error) {
	return v.await(ctx, func() (*catalog.Selection, error) { return v.catalog.Resolve(name, catalog.Request{}) })
}

// await waits up to a session timeout, which is longer than a DNS query may.
func (v registryView) await(ctx context.Context, peek func() (*catalog.Selection, error)) (*catalog.Selection, error) {
	ctx, cancel := context.WithTimeout(ctx, v.session.Timeout())
	defer cancel()
	for {
		changed := v.catalog.Changed()
		chosen, err := peek()
		switch problem := v.tracker.Problem(); {
		case err == nil:
			return chosen, nil
		case errors.Is(err, catalog.ErrPending):
		case problem != "":
			return nil, fmt.Errorf("%w: %s", err, problem)
		default:
			return nil, err
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil, catalog.ErrUnavailable
		}
	}
}
