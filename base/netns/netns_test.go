package netns

import (
	"net"
	"strings"
	"testing"
)

func TestWhenANamespaceIsDead(t *testing.T) {
	always := []net.Interface{{Index: 1, Flags: net.FlagUp | net.FlagLoopback}, {Index: 2, Name: "tunl0"}}
	link := map[string][]net.Interface{"up": {{Index: 3, Flags: net.FlagUp}}, "down": {{Index: 3}}}
	for looks, want := range map[string]bool{
		"up empty empty empty":                      true,
		"up down empty empty empty":                 true,
		"up empty empty":                            false,
		"up down down down down":                    false,
		"up disconnected disconnected disconnected": false,
		"up empty empty disconnected empty empty":   false,
		"up empty empty up empty":                   false,
		"empty empty empty empty":                   false,
	} {
		var w Watch
		var dead bool
		for look := range strings.FieldsSeq(looks) {
			dead = w.observe(append(link[look], always...), func() bool { return look != "disconnected" })
		}
		if dead != want {
			t.Errorf("after %q: dead is %t", looks, dead)
		}
	}
}
