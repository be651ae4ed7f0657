package main

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/zksidecar/zksidecar/base/process"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// fleet is everything that the demo runs.
type fleet struct {
	bin, dir  string
	zk        *zktest.Ensemble
	sidecars  []*process.Child
	instances []instance
	// The consumer's listeners.
	dns, proxy, admin netip.AddrPort
}

type instance struct {
	addr, admin netip.AddrPort
	weight      int
}

func (f *fleet) start(zkPort int) (err error) {
	fmt.Println("Starting ZooKeeper, three instances of orders with their sidecars, and a consumer's sidecar.")
	f.zk, err = zktest.Launch(f.dir, zktest.Options{Port: zkPort})
	if errors.Is(err, syscall.EADDRINUSE) {
		return fmt.Errorf("port %d is in use, perhaps by another ZooKeeper; `make demo ARGS=-zk-port=0` takes a free port", zkPort)
	} else if err != nil {
		return err
	}
	var ports [9]netip.AddrPort
	for i := range ports {
		port, err := zktest.ReservePort()
		if err != nil {
			return err
		}
		ports[i] = netip.AddrPortFrom(loopback(1), uint16(port))
	}
	for i, weight := range []int{100, 100, 200} {
		in := instance{netip.AddrPortFrom(loopback(byte(11+i)), ports[i].Port()), ports[3+i], weight}
		f.instances = append(f.instances, in)
		if err := f.sidecar(
			"--service", "orders", "--port", strconv.Itoa(int(in.addr.Port())), "--advertise", in.addr.Addr().String(),
			"--weight", strconv.Itoa(weight), "--check", "/health", "--dns", "off", "--proxy", "off", "--admin", in.admin.String(),
			"--", filepath.Join(f.bin, "orders"), "-listen", in.addr.String(),
		); err != nil {
			return err
		}
	}
	f.dns, f.proxy, f.admin = ports[6], ports[7], ports[8]
	return f.sidecar("--dns", f.dns.String(), "--proxy", f.proxy.String(), "--admin", f.admin.String())
}

// loopback is 127.0.0.n if the system has it, as Linux does, and else 127.0.0.1.
func loopback(n byte) netip.Addr {
	addr := netip.AddrFrom4([4]byte{127, 0, 0, n})
	if probe, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(netip.AddrPortFrom(addr, 0))); err == nil {
		probe.Close()
		return addr
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}

func (f *fleet) sidecar(flags ...string) error {
	log, err := os.OpenFile(f.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	if err != nil {
		return err
	}
	defer log.Close()
	cmd := exec.Command(filepath.Join(f.bin, "zksidecar"), slices.Concat([]string{
		"run", "--zk", f.zk.ConnectString(), "--dns-forward", "off", "--state-dir", f.dir, "--drain-delay", "0s", "--stop-timeout", "2s",
	}, flags)...)
	// The user's own settings are for another sidecar.
	cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "ZKSIDECAR_") })
	cmd.Stdout, cmd.Stderr = log, log
	child, err := process.Start(cmd)
	if err == nil {
		f.sidecars = append(f.sidecars, child)
	}
	return err
}

func (f *fleet) logPath() string { return filepath.Join(f.dir, "sidecars.log") }

// stop ends the sidecars, each of which stops its service, and then ZooKeeper.
func (f *fleet) stop() {
	for _, sidecar := range f.sidecars {
		sidecar.Signal(syscall.SIGTERM)
	}
	for _, sidecar := range f.sidecars {
		sidecar.Wait()
	}
	if f.zk != nil {
		f.zk.Kill()
	}
}
