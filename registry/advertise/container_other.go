//go:build !linux

package advertise

import "net"

func leadsToOtherNamespace(net.Interface) bool { return false }
