package main

import (
	"embed"
	"fmt"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

// Each script only asks the complete command, so none goes out of date when flags change.
//
//go:embed completion
var completionScripts embed.FS

func completionCommand() *cli.Command {
	command := &cli.Command{
		Name:        "completion",
		Usage:       "print a shell's completion script",
		Description: "For this shell alone: eval \"$(zksidecar completion bash)\". The .deb installs all three.",
	}
	for _, shell := range []string{"bash", "fish", "zsh"} {
		command.Subcommands = append(command.Subcommands, &cli.Command{
			Name:  shell,
			Usage: "print the script for " + shell,
			Action: func(c *cli.Context) error {
				script, err := completionScripts.ReadFile("completion/zksidecar." + shell)
				if err == nil {
					_, err = c.App.Writer.Write(script)
				}
				return err
			},
		})
	}
	return command
}

func completeCommand() *cli.Command {
	return &cli.Command{
		Name:      "complete",
		Hidden:    true,
		Usage:     "list what the last word could become, each with a tab and its meaning",
		ArgsUsage: "-- WORD...",
		Action: func(c *cli.Context) error {
			_, words := splitArgs(c)
			if len(words) == 0 {
				return wrongArguments(c)
			}
			last := len(words) - 1
			for _, candidate := range completions(c.App, words[:last], words[last]) {
				if strings.HasPrefix(candidate, words[last]) {
					fmt.Fprintln(c.App.Writer, candidate)
				}
			}
			return nil
		},
	}
}

// completions has nothing for a flag's value or a wrapped command, where the shell's
// file names serve better.
func completions(app *cli.App, before []string, current string) (list []string) {
	takesValue := valueFlags(app.Commands)
	command := &cli.Command{Subcommands: app.Commands, Flags: app.Flags}
	for i := 0; i < len(before); i++ {
		switch word := before[i]; {
		case word == separator:
			return nil
		case isFlag(word) && takesValue[strings.TrimLeft(word, "-")]:
			i++
			if i == len(before) {
				return nil
			}
		case command.Command(word) != nil:
			command = command.Command(word)
		}
	}
	if !strings.HasPrefix(current, "-") {
		for _, sub := range command.VisibleCommands() {
			list = append(list, sub.Name+"\t"+sub.Usage)
		}
		return list
	}
	for _, flag := range append(command.VisibleFlags(), cli.HelpFlag) {
		usage := flag.(cli.DocGenerationFlag).GetUsage()
		list = append(list, "--"+flag.Names()[0]+"\t"+strings.ReplaceAll(usage, "`", ""))
	}
	slices.Sort(list)
	return slices.Compact(list)
}
