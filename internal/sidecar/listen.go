package sidecar

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"syscall"

	"github.com/zksidecar/zksidecar/balancer"
	"github.com/zksidecar/zksidecar/base/listen"
	"github.com/zksidecar/zksidecar/internal/config"
)

const upstreamFlag = "--upstream "

func dnsPort(cfg *config.Config) listen.Port {
	return listen.Port{Name: "--dns", Addr: cfg.DNS.Listen, UDP: true}
}

func adminPort(cfg *config.Config) listen.Port { return listen.Port{Name: "--admin", Addr: cfg.Admin} }

func balancerPort(u balancer.Upstream) listen.Port {
	if u.Service == "" {
		return listen.Port{Name: "--proxy", Addr: u.Listen}
	}
	return listen.Port{Name: upstreamFlag + u.Service, Addr: u.Listen}
}

// portsOf lists every port that is not off. Nil has none.
func portsOf(cfg *config.Config) (ports []listen.Port) {
	if cfg == nil {
		return nil
	}
	for _, u := range cfg.Balancer.Ports() {
		ports = append(ports, balancerPort(u))
	}
	for _, port := range []listen.Port{dnsPort(cfg), adminPort(cfg)} {
		if port.Addr.IsValid() {
			ports = append(ports, port)
		}
	}
	return ports
}

func explainListen(err error) error {
	failed, ok := errors.AsType[*listen.Error](err)
	if !ok {
		return err
	}
	flag := failed.Port.Name
	addr := failed.Port.Addr
	alternative := ", or off"
	if strings.HasPrefix(flag, upstreamFlag) {
		alternative = ""
	}
	switch {
	case errors.Is(err, syscall.EADDRINUSE):
		return fmt.Errorf("%s: %s is already in use, perhaps by another sidecar; give another address%s", flag, addr, alternative)
	case errors.Is(err, syscall.EACCES):
		return fmt.Errorf("%s: this user may not listen on %s; use a port from 1024 up, or grant CAP_NET_BIND_SERVICE", flag, addr)
	case errors.Is(err, syscall.EADDRNOTAVAIL):
		return fmt.Errorf("%s: %s is not an address of this host; give one that is", flag, addr.Addr())
	default:
		return failed
	}
}

func orOff(addr netip.AddrPort) string {
	if !addr.IsValid() {
		return "off"
	}
	return addr.String()
}
