package main

import (
	"cmp"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/internal/fleet"
)

// byFlag refuses blank text, which most often comes from a script's variable that is not set.
func byFlag() cli.Flag {
	return &cli.StringFlag{Name: "by", Usage: "`WHO` is recorded", DefaultText: "USER@HOST", Action: func(_ *cli.Context, who string) error {
		switch {
		case strings.TrimSpace(who) == "":
			return usageErrorf("--by is empty; give a name, or leave it out to record %s", whoAmI())
		case len(who) > fleet.MaxNoteText:
			return usageErrorf("--by has %d bytes, and the limit is %d", len(who), fleet.MaxNoteText)
		default:
			return nil
		}
	}}
}

// authorOf is what the history says of this run of a command.
func authorOf(c *cli.Context) fleet.Author {
	return fleet.Author{
		At:      time.Now().UTC().Truncate(time.Millisecond),
		Who:     cmp.Or(c.String("by"), whoAmI()),
		Command: strings.TrimPrefix(c.Command.HelpName, c.App.HelpName+" "),
	}
}

// whoAmI is USER@HOST, for the record of a change. Under sudo it names the person, not root.
func whoAmI() string {
	host, _ := os.Hostname() // the user alone still says something
	return cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), os.Getenv("LOGNAME"), "uid "+strconv.Itoa(os.Getuid())) + "@" + host
}
