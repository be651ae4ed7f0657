package main

import (
	"strings"
	"testing"
)

func TestBlankByIsRefused(t *testing.T) {
	for _, line := range []string{
		"disable orders 127.0.0.1:80", "weight orders 127.0.0.1:80 5",
		"policy set orders last-resort=off", "policy unset orders split", "counter add /n",
	} {
		for _, by := range []string{"", " \t"} {
			app := newApp()
			// The wrong --zk ends a command that accepts the flag.
			err := app.Run(flagsFirst(app, append(strings.Fields("zksidecar "+line+" --zk 127.0.0.1:x --by"), by)))
			if status, message := exitStatus(err); status != statusUsage || !strings.HasPrefix(message, "--by") {
				t.Errorf("%s --by %q: status %d, %s", line, by, status, message)
			}
		}
	}
}
