package main

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/session"
)

const progressEvery = 2 * time.Second

func sweepCommand() *cli.Command {
	return &cli.Command{
		Name:      "sweep",
		Category:  coordinating,
		Usage:     "list or delete the empty directories that locks leave behind",
		ArgsUsage: "PATH",
		Description: "A node goes only if it has no children and no data, is old enough, and is not ephemeral.\n" +
			"PATH itself stays, and the registry roots and /zookeeper are never entered.",
		Flags: zooKeeperFlags(
			durationFlag("older-than", "time since a node was last written", "1h", 0),
			switchFlag("delete", "delete what is found; without this it is only listed"),
			durationFlag("every", "keep sweeping with this pause, while elected among the sweepers of PATH", "", 100*time.Millisecond),
			jsonFlag()),
		Action: func(c *cli.Context) error {
			return pathAction(func(path string) error {
				_, err := planSweep(c, path)
				return err
			}, sweep)(c)
		},
	}
}

func planSweep(c *cli.Context, path string) (coordination.Sweep, error) {
	cfg, err := loadSettings(c, config.ZooKeeper, config.Registry)
	if err != nil {
		return coordination.Sweep{}, err
	}
	plan := coordination.Sweep{
		Path: path, OlderThan: c.Duration("older-than"), Delete: c.Bool("delete"),
		Exclude: []string{cfg.Layout.Dubbo, cfg.Layout.Curator}, Chroot: cfg.Session.Ensemble.Chroot,
	}
	if err := plan.Validate(); err != nil {
		return plan, exitWith(statusUsage, err)
	}
	return plan, nil
}

func sweep(ctx context.Context, c *cli.Context, conn *connection, path string) error {
	plan, err := planSweep(c, path)
	if err != nil {
		return err
	}
	if !c.IsSet("every") {
		return sweepOnce(ctx, c, conn.session, plan)
	}
	for err == nil {
		err = sweepWhileLeader(ctx, c, conn.client, plan)
	}
	if ctx.Err() != nil {
		return nil
	}
	return err
}

// sweepWhileLeader waits to be elected, and returns nil when the lead is lost.
func sweepWhileLeader(ctx context.Context, c *cli.Context, client *session.Client, plan coordination.Sweep) error {
	held, err := plan.Election().Acquire(ctx, client, coordination.ProcessID(), time.Time{})
	if err != nil {
		return err
	}
	notice("elected to sweep %s", plan.Path)
	var watching sync.WaitGroup
	defer watching.Wait()
	leading, stop := context.WithCancel(ctx)
	defer stop()
	watching.Go(func() {
		<-held.Done()
		stop()
	})
	for leading.Err() == nil {
		// A failure may pass: the server removes an empty container, PATH included.
		if err := sweepOnce(leading, c, held.Session(), plan); err != nil && leading.Err() == nil {
			notice("%v", err)
		}
		select {
		case <-time.After(c.Duration("every")):
		case <-leading.Done():
		}
	}
	if lost := held.Err(); lost != nil {
		notice("%v; rejoining the election", lost)
	}
	return errors.Join(held.Release(ctx), ctx.Err())
}

func sweepOnce(ctx context.Context, c *cli.Context, s *session.Session, plan coordination.Sweep) error {
	type swept struct {
		Path    string `json:"path"`
		Deleted bool   `json:"deleted"`
	}
	var progress coordination.SweepProgress
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)
	result := make(chan error)
	go func() {
		result <- plan.Run(ctx, s, &progress, func(path string) {
			if err := printAs(c, swept{path, plan.Delete}, path); err != nil {
				fail(err)
			}
		})
	}()
	for tick := time.Tick(progressEvery); ; {
		select {
		case <-tick:
			notice("so far %s", describeSweep(plan, &progress))
		case err := <-result:
			if progress.Seen.Load() > 0 || err == nil {
				notice("%s", describeSweep(plan, &progress))
			}
			if err == nil && !plan.Delete && progress.Swept.Load() > 0 {
				notice("nothing was deleted; give --delete for that")
			}
			return err
		}
	}
}

func describeSweep(plan coordination.Sweep, progress *coordination.SweepProgress) string {
	verb := "found"
	if plan.Delete {
		verb = "deleted"
	}
	text := fmt.Sprintf("looked at %s under %s, and %s %d empty and older than %v",
		spelling.Plural(int(progress.Seen.Load()), "node"), plan.Path, verb, progress.Swept.Load(), plan.OlderThan)
	if denied := progress.Denied.Load(); denied > 0 {
		text += fmt.Sprintf("; ACLs kept us from %d", denied)
	}
	return text
}
