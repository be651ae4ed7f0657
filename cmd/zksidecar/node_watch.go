package main

import (
	"bytes"
	"context"
	"fmt"
	"slices"
	"unicode/utf8"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/coordination"
)

// nodeWatch passes on each state of a node.
type nodeWatch struct {
	watchOutput
	c        *cli.Context
	path     string
	children bool
}

func watchNode(c *cli.Context) error {
	args, _ := splitArgs(c)
	if len(args) != 1 {
		return wrongArguments(c)
	}
	// A new file is for its owner alone, since configuration may be secret.
	output := watchOutput{file: c.String("file"), newFileMode: 0o600, command: newChangeCommand(c)}
	w := nodeWatch{watchOutput: output, c: c, path: args[0], children: c.Bool("children")}
	if err := w.check(); err != nil {
		return err
	}
	follow := coordination.FollowData
	if w.children {
		follow = coordination.FollowChildren
	}
	return withSession(c, func(ctx context.Context, conn *connection) error {
		err := w.command.runBeside(ctx, func() error { return follow(ctx, conn.client, w.path, w.changed) })
		if ctx.Err() != nil {
			return nil
		}
		return err
	})
}

// check finds now what would otherwise fail only when the node appears.
func (w nodeWatch) check() error {
	if err := checkPath(w.path); err != nil {
		return err
	}
	return w.watchOutput.check()
}

func (w nodeWatch) changed(seen coordination.Observation) error {
	if seen.Denied != nil {
		notice("%v; keeping the last value until it can be read", seen.Denied)
		return nil
	}
	value := seen.Data
	for _, name := range seen.Children {
		value = append(value, name+"\n"...)
	}
	if err := w.print(seen, value); err != nil {
		return err
	}
	// A missing directory has no children, but missing data is not an empty value.
	if !seen.Exists && !w.children {
		return nil
	}
	if err := w.write(value); err != nil {
		return err
	}
	w.command.submit(change{value, []string{fmt.Sprint("ZKSIDECAR_NODE_VERSION=", seen.Version)}})
	return nil
}

func (w nodeWatch) print(seen coordination.Observation, value []byte) error {
	type state struct {
		Exists   bool     `json:"exists"`
		Version  *int32   `json:"version,omitempty"`
		Data     *string  `json:"data,omitempty"`
		Base64   []byte   `json:"data_base64,omitempty"`
		Children []string `json:"children,omitzero"`
	}
	switch {
	case w.c.Bool("json"):
		now := state{Exists: seen.Exists}
		switch {
		case w.children:
			now.Children = append([]string{}, seen.Children...)
		case seen.Exists && utf8.Valid(value):
			now.Version, now.Data = &seen.Version, new(string(value))
		case seen.Exists:
			now.Version, now.Base64 = &seen.Version, value
		}
		return printJSON(w.c.App.Writer, now)
	case !seen.Exists:
		notice("%s does not exist; waiting for it", w.path)
		return nil
	case w.file != "" || len(w.command.args) > 0:
		return nil
	case w.children || !bytes.HasSuffix(value, []byte("\n")):
		// An empty line ends a listing, and a line break a value.
		return printData(w.c, slices.Concat(value, []byte("\n")))
	default:
		return printData(w.c, value)
	}
}
