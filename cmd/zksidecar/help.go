package main

import (
	"fmt"
	"io"
	"regexp"
	"strings"

	"github.com/urfave/cli/v2"
)

const helpWidth = 110

// placeholder finds a flag's argument in its usage: a word in backquotes, which
// stands in the sentence or, with a colon, in front of it.
var placeholder = regexp.MustCompile("`([^`]+)`(: )?")

// styleHelp makes the library's help fit a terminal.
func styleHelp() {
	cli.FlagStringer = describeFlag
	cli.HelpPrinter = func(w io.Writer, template string, data any) {
		cli.HelpPrinterCustom(w, template, data, map[string]any{"wrapAt": func() int { return helpWidth }})
	}
}

func describeFlag(flag cli.Flag) string {
	doc := flag.(cli.DocGenerationFlag)
	var names []string
	for _, name := range flag.Names() {
		names = append(names, "--"[:min(len(name), 2)]+name)
	}
	head, usage := strings.Join(names, ", "), doc.GetUsage()
	if match := placeholder.FindStringSubmatch(usage); match != nil && doc.TakesValue() {
		head += " " + match[1]
		if match[2] != "" {
			match[1] = ""
		}
		usage = strings.Replace(usage, match[0], match[1], 1)
	} else if doc.TakesValue() {
		head += " VALUE"
	}
	if value := strings.Trim(doc.GetDefaultText(), `"`); doc.TakesValue() && value != "" {
		usage += fmt.Sprintf(" (default: %s)", value)
	}
	if _, ok := flag.(*cli.StringSliceFlag); ok {
		head += " ..."
	}
	return head + "\n      " + usage
}
