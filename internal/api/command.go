package api

import (
	"net/netip"
	"strings"
)

// defaultAddr is where commands look for the sidecar without --admin.
var defaultAddr = netip.AddrPortFrom(netip.AddrFrom4([4]byte{127, 0, 0, 1}), 8055)

// CommandLine writes a command that reaches this client's sidecar, ready for a shell.
// Unless service is empty, the command is only for that host service.
func (c Client) CommandLine(command, service string) string {
	line := "zksidecar " + command
	if service != "" {
		line += " --service " + ShellWord(service)
	}
	if c.Addr.IsValid() && Reachable(c.Addr) != defaultAddr {
		line += " --admin " + ShellWord(Reachable(c.Addr).String())
	}
	return line
}

// ShellWord quotes the only special characters that a service's name or an address can hold.
func ShellWord(word string) string {
	if strings.ContainsAny(word, "$[") {
		return "'" + word + "'"
	}
	return word
}
