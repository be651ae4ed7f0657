package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/coordination"
	"github.com/zksidecar/zksidecar/session"
)

func listNode(ctx context.Context, c *cli.Context, conn *connection, path string) error {
	names := []string{}
	list := func(name string) error {
		if c.Bool("json") {
			names = append(names, name)
			return nil
		}
		return printLine(c, name)
	}
	var (
		err    error
		denied int
	)
	if c.Bool("recursive") {
		err = coordination.Walk(ctx, conn.session, path, func(path string, err error) error {
			if errors.Is(err, session.ErrNoAuth) {
				notice("%v", err)
				denied++
			} else if err != nil {
				return err
			}
			return list(path)
		})
	} else {
		err = eachChild(ctx, conn.session, path, list)
	}
	if err == nil && c.Bool("json") {
		err = printJSON(c.App.Writer, names)
	}
	if err == nil && denied > 0 {
		err = fmt.Errorf("%s could not be listed", spelling.Plural(denied, "node"))
	}
	return err
}

func eachChild(ctx context.Context, s *session.Session, path string, visit func(name string) error) error {
	node, err := coordination.Latest(ctx, s, s.Children, path)
	slices.Sort(node.Children)
	for i := 0; i < len(node.Children) && err == nil; i++ {
		err = visit(node.Children[i])
	}
	return err
}

func getNode(ctx context.Context, c *cli.Context, conn *connection, path string) error {
	node, err := coordination.Latest(ctx, conn.session, conn.session.Get, path)
	if err != nil {
		return err
	}
	return printData(c, node.Data)
}

// printData writes the exact bytes, except to a terminal, which could act on them.
func printData(c *cli.Context, data []byte) error {
	if info, err := os.Stdout.Stat(); err == nil && info.Mode()&os.ModeCharDevice != 0 {
		var shown strings.Builder
		for line := range strings.Lines(string(data)) {
			cells := strings.Split(strings.TrimSuffix(line, "\n"), "\t")
			for i, cell := range cells {
				cells[i] = printable(cell)
			}
			shown.WriteString(strings.Join(cells, "\t") + "\n")
		}
		data = []byte(shown.String())
	}
	_, err := c.App.Writer.Write(data)
	return err
}

// nodeStat has every field of ZooKeeper's Stat.
type nodeStat struct {
	Czxid    int64     `json:"czxid"`
	Mzxid    int64     `json:"mzxid"`
	Pzxid    int64     `json:"pzxid"`
	Ctime    time.Time `json:"ctime"`
	Mtime    time.Time `json:"mtime"`
	Version  int32     `json:"version"`
	Cversion int32     `json:"cversion"`
	Aversion int32     `json:"aversion"`
	// EphemeralOwner is text, because a session's id is too large for many readers of JSON.
	EphemeralOwner string `json:"ephemeral_owner"`
	DataLength     int32  `json:"data_length"`
	NumChildren    int32  `json:"num_children"`
}

func statNode(ctx context.Context, c *cli.Context, conn *connection, path string) error {
	n, err := coordination.Latest(ctx, conn.session, conn.session.Stat, path)
	if err != nil {
		return err
	}
	hex := func(n int64) string { return fmt.Sprintf("%#x", uint64(n)) }
	stat := nodeStat{
		n.Czxid, n.Mzxid, n.Pzxid, time.UnixMilli(n.Ctime).UTC(), time.UnixMilli(n.Mtime).UTC(),
		n.Version, n.Cversion, n.Aversion, hex(n.EphemeralOwner), n.DataLength, n.NumChildren,
	}
	if c.Bool("json") {
		return printJSON(c.App.Writer, stat)
	}
	decimal := func(n int32) string { return strconv.Itoa(int(n)) }
	return printTable(c.App.Writer, [][]string{
		{"czxid", hex(n.Czxid)}, {"mzxid", hex(n.Mzxid)}, {"pzxid", hex(n.Pzxid)},
		{"ctime", stat.Ctime.Format(time.RFC3339Nano)}, {"mtime", stat.Mtime.Format(time.RFC3339Nano)},
		{"version", decimal(n.Version)}, {"cversion", decimal(n.Cversion)}, {"aversion", decimal(n.Aversion)},
		{"ephemeral_owner", stat.EphemeralOwner}, {"data_length", decimal(n.DataLength)}, {"num_children", decimal(n.NumChildren)},
	})
}
