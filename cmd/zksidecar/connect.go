package main

import (
	"context"
	"log/slog"
	"os"
	"os/signal"
	"strings"
	"sync"
	"syscall"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/session"
)

// connection is a command's own session with ZooKeeper.
type connection struct {
	cfg      *config.Config
	ensemble config.Ensemble
	client   *session.Client
	// session is the first one. A command that outlasts sessions asks the client.
	session *session.Session
	// close ends the session, and with it any ephemeral nodes.
	close func()
}

// zooKeeperFlags are the flags that connect reads, after a command's own.
func zooKeeperFlags(own ...cli.Flag) []cli.Flag {
	return append(own, settingFlags(config.ZooKeeper, config.Registry)...)
}

// connect opens a session. It gives up after one session timeout, or when ctx ends.
func connect(ctx context.Context, c *cli.Context) (*connection, error) {
	cfg, err := loadSettings(c, config.ZooKeeper, config.Registry)
	if err != nil {
		return nil, err
	}
	conn, err := connectTo(ctx, cfg, cfg.Ensembles[0])
	if err != nil {
		conn.close()
		return nil, err
	}
	return conn, nil
}

// connectTo returns a connection also with an error. That has no session, and its client goes on trying.
func connectTo(ctx context.Context, cfg *config.Config, e config.Ensemble) (conn *connection, err error) {
	life, end := context.WithCancel(context.Background())
	var running sync.WaitGroup
	conn = &connection{cfg: cfg, ensemble: e, client: session.New(e.Session, slog.New(slog.DiscardHandler)), close: func() {
		end()
		running.Wait()
	}}
	if e.Session.SASL != nil {
		// Whoever forgot kinit should not wait for the timeout to learn it.
		if err := e.Session.SASL.Check(); err != nil {
			return conn, err
		}
	}
	running.Go(func() { conn.client.Run(life) })

	ctx, cancel := context.WithTimeout(ctx, e.Session.Timeout)
	defer cancel()
	conn.session, err = conn.client.Session(ctx)
	return conn, err
}

// name is empty if the command has only one ensemble.
func (conn *connection) name() string {
	if len(conn.cfg.Ensembles) == 1 {
		return ""
	}
	return conn.ensemble.Name
}

// withConnection calls act with a session that lasts until it returns or is interrupted.
func withConnection(c *cli.Context, act func(context.Context, *connection) error) error {
	ctx, stop := untilInterrupted(c)
	defer stop()
	conn, err := connect(ctx, c)
	if err != nil {
		return err
	}
	defer conn.close()
	defer stop() // before the close, so that Ctrl-C can end a slow one
	return act(ctx, conn)
}

// untilInterrupted is a context that Ctrl-C or SIGTERM ends, so that a command
// can close its session before it exits.
func untilInterrupted(c *cli.Context) (context.Context, context.CancelFunc) {
	return signal.NotifyContext(c.Context, os.Interrupt, syscall.SIGTERM)
}

// gotCtrlC reports whether Ctrl-C ended such a context. Its cause names the signal only in words.
func gotCtrlC(ctx context.Context) bool {
	return ctx.Err() != nil && strings.HasPrefix(context.Cause(ctx).Error(), os.Interrupt.String())
}

// sidecarFlags are the flags that sidecarClient reads, after a command's own.
func sidecarFlags(own ...cli.Flag) []cli.Flag { return append(own, settingFlags(config.Admin)...) }

// sidecarAction is the action of a command that calls the running sidecar and
// takes no arguments.
func sidecarAction(act func(*cli.Context, api.Client) error) cli.ActionFunc {
	return func(c *cli.Context) error {
		if _, err := operands(c, 0, 0); err != nil {
			return err
		}
		client, err := sidecarClient(c)
		if err != nil {
			return err
		}
		return act(c, client)
	}
}

func sidecarClient(c *cli.Context) (api.Client, error) {
	cfg, err := loadSettings(c, config.Admin)
	if err != nil {
		return api.Client{}, err
	}
	if !cfg.Admin.IsValid() {
		return api.Client{}, usageErrorf("--admin is off, and this command needs the sidecar's local API; give its address")
	}
	return api.Client{Addr: cfg.Admin}, nil
}
