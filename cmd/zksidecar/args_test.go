package main

import (
	"strings"
	"testing"

	"github.com/urfave/cli/v2"
)

func TestFlagsFirst(t *testing.T) {
	for line, want := range map[string]string{
		"instances orders --zk a --json":  "instances --zk a --json -- orders",
		"--zk a instances --json orders":  "instances --zk a --json -- orders",
		"maint --admin=a on --reason off": "maint on --admin=a --reason off",
		"run --port 1 -- app --port 2":    "run --port 1 -- -- app --port 2",
		"instances services":              "instances -- services",
		"instances -5 - --zk -x":          "instances --zk -x -- -5 -",
		"instances orders --zk":           "instances --zk",
		"nonsense --json":                 "nonsense",
	} {
		if got := strings.Join(flagsFirst(newApp(), strings.Fields("z "+line))[1:], " "); got != want {
			t.Errorf("%s: got %s, want %s", line, got, want)
		}
	}
}

// flagsFirst has to know whether a flag takes a value before it knows the command.
func TestAFlagTakesAValueInEveryCommandOrInNone(t *testing.T) {
	takesValue := valueFlags(commands())
	var check func([]*cli.Command)
	check = func(commands []*cli.Command) {
		for _, command := range commands {
			check(command.Subcommands)
			for _, flag := range command.Flags {
				for _, name := range flag.Names() {
					if flag.(cli.DocGenerationFlag).TakesValue() != takesValue[name] {
						t.Errorf("--%s of %s", name, command.Name)
					}
				}
			}
		}
	}
	check(commands())
}
