package main

import (
	"cmp"
	"os"
	"strconv"
	"strings"

	"github.com/urfave/cli/v2"
)

// byFlag refuses blank text, which most often comes from a script's variable that is not set.
func byFlag() cli.Flag {
	return &cli.StringFlag{Name: "by", Usage: "`WHO` is recorded", DefaultText: "USER@HOST", Action: func(_ *cli.Context, who string) error {
		switch {
		case strings.TrimSpace(who) == "":
			return usageErrorf("--by is empty; give a name, or leave it out to record %s", whoAmI())
		case len(who) > maxNoteText:
			return usageErrorf("--by has %d bytes, and the limit is %d", len(who), maxNoteText)
		default:
			return nil
		}
	}}
}

// whoAmI is USER@HOST, for the record of a change. Under sudo it names the person, not root.
func whoAmI() string {
	host, _ := os.Hostname() // the user alone still says something
	return cmp.Or(os.Getenv("SUDO_USER"), os.Getenv("USER"), os.Getenv("LOGNAME"), "uid "+strconv.Itoa(os.Getuid())) + "@" + host
}
