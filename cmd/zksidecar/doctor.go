package main

import (
	"fmt"
	"io"
	"strings"

	"github.com/urfave/cli/v2"

	"github.com/zksidecar/zksidecar/base/spelling"
	"github.com/zksidecar/zksidecar/internal/config"
	"github.com/zksidecar/zksidecar/internal/doctor"
)

var doctorSettings = []config.Group{config.Admin, config.ZooKeeper, config.Registry, config.Ensembles}

func doctorCommand() *cli.Command {
	return &cli.Command{
		Name:      "doctor",
		Category:  throughSidecar,
		Usage:     "find out why a service gets no traffic, or a program cannot reach one",
		ArgsUsage: "[NAME]",
		Description: "Run it where the program runs, and give NAME as the program uses it: with a domain, as in\n" +
			"orders.zk.local, if it relies on DNS. Without a sidecar it examines ZooKeeper at --zk.\n" +
			"The exit status is 1 if there is a problem.",
		Flags:  append([]cli.Flag{jsonFlag()}, settingFlags(doctorSettings...)...),
		Action: examine,
	}
}

func examine(c *cli.Context) error {
	args, err := operands(c, 0, 1)
	if err != nil {
		return err
	}
	cfg, err := loadSettings(c, doctorSettings...)
	if err != nil {
		return err
	}
	findings := doctor.Examine(c.Context, doctor.Options{
		Name: strings.Join(args, ""), Admin: cfg.Admin, Session: cfg.Session, Layout: cfg.Layout, Domains: usualDomains,
		HomeName: cfg.Ensembles[0].Name, Further: cfg.Ensembles[1:],
	})
	problems := 0
	for _, finding := range findings {
		if finding.Level == doctor.Problem {
			problems++
		}
	}
	if c.Bool("json") {
		err = printJSON(c.App.Writer, findings)
	} else {
		err = printFindings(c.App.Writer, findings, problems)
	}
	return exitWith(min(problems, statusFailed), err)
}

func printFindings(w io.Writer, findings []doctor.Finding, problems int) error {
	for _, finding := range findings {
		label := string(finding.Level)
		if finding.Level == doctor.Problem {
			label = strings.ToUpper(label)
		}
		printWrapped(w, label, finding.Message)
		if finding.Fix != "" {
			printWrapped(w, "  cure", finding.Fix)
		}
	}
	_, err := fmt.Fprintf(w, "\nFound %s.\n", spelling.Plural(problems, "problem"))
	return err
}

// printWrapped breaks text into lines that are indented past a label.
func printWrapped(w io.Writer, label, text string) {
	line := fmt.Sprintf("%-8s", label)
	for i, word := range strings.Fields(printable(text)) {
		if i > 0 && len(line)+len(word) >= helpWidth {
			fmt.Fprintln(w, line)
			line = strings.Repeat(" ", 8)
		}
		line += " " + word
	}
	fmt.Fprintln(w, line)
}
