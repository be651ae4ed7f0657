package main

import (
	"maps"
	"slices"
	"strings"

	"github.com/urfave/cli/v2"
)

const separator = "--"

// flagsFirst reorders a command line as the library needs it: commands, flags,
// arguments. That lets flags stand anywhere before a "--".
func flagsFirst(app *cli.App, args []string) []string {
	line, wrapped := args[1:], []string(nil)
	if i := slices.Index(line, separator); i >= 0 {
		line, wrapped = line[:i], line[i:]
	}
	takesValue := valueFlags(app.Commands)
	var path, flags, operands []string
	commands := app.Commands
	for i := 0; i < len(line); i++ {
		word := line[i]
		if isFlag(word) {
			flags = append(flags, word)
			if takesValue[strings.TrimLeft(word, "-")] {
				i++
				if i == len(line) {
					// Nothing may follow, or the library would take it for the missing value.
					return slices.Concat(args[:1], path, flags)
				}
				flags = append(flags, line[i])
			}
		} else if n := slices.IndexFunc(commands, func(c *cli.Command) bool { return c.HasName(word) }); n >= 0 && operands == nil {
			path, commands = append(path, word), commands[n].Subcommands
		} else {
			operands = append(operands, word)
		}
	}
	if len(commands) > 0 && len(operands) > 0 {
		// An unknown command, or "help". That is the thing to report, not its flags.
		return slices.Concat(args[:1], path, operands)
	}
	// The library takes an argument after --help for a topic.
	if slices.Contains(flags, "--help") || slices.Contains(flags, "-h") {
		return slices.Concat(args[:1], path, flags)
	}
	if len(operands)+len(wrapped) > 0 {
		flags = append(flags, separator) // the library takes this one, and leaves the user's
	}
	return slices.Concat(args[:1], path, flags, operands, wrapped)
}

// isFlag leaves "-" and negative numbers to be arguments.
func isFlag(word string) bool {
	return len(word) > 1 && word[0] == '-' && (word[1] < '0' || word[1] > '9')
}

// valueFlags is the set of flags that take a value. A name means the same in
// every command, and a test holds that.
func valueFlags(commands []*cli.Command) map[string]bool {
	set := map[string]bool{}
	for _, command := range commands {
		maps.Copy(set, valueFlags(command.Subcommands))
		for _, flag := range command.Flags {
			if flag.(cli.DocGenerationFlag).TakesValue() {
				for _, name := range flag.Names() {
					set[name] = true
				}
			}
		}
	}
	return set
}

// operands returns a command's arguments, if there are from least to most.
func operands(c *cli.Context, least, most int) ([]string, error) {
	before, after := splitArgs(c)
	args := slices.Concat(before, after)
	if len(args) < least || len(args) > most {
		return nil, wrongArguments(c)
	}
	return args, nil
}

// splitArgs returns the arguments before "--", and the wrapped command after it.
func splitArgs(c *cli.Context) (args, wrapped []string) {
	args = c.Args().Slice()
	if i := slices.Index(args, separator); i >= 0 {
		return args[:i], args[i+1:]
	}
	return args, nil
}

func wrongArguments(c *cli.Context) error {
	return usageErrorf("usage: %s", strings.TrimSpace(c.Command.HelpName+" [flags] "+c.Command.ArgsUsage))
}
