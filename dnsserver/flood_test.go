package dnsserver

import (
	"bufio"
	"context"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"sync"
	"testing"
	"time"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/base/process"
)

// A server that never runs out of datagrams must still let the rest of its process
// use the network. It runs in a process of its own, since any other activity there
// would wake the scheduler for it.
func TestFloodDoesNotStarveOtherSockets(t *testing.T) {
	const asServer = "DNSSERVER_TEST_AS_SERVER"
	if os.Getenv(asServer) != "" {
		s := newServer(Options{}, catalogOf(services{"huge": manyInstances(2000)}))
		attach(t, s)
		fmt.Println(s.Addr())
		must(t, s.Run(t.Context()))
	}
	cmd := exec.Command(os.Args[0], "-test.run=^"+t.Name()+"$")
	cmd.Env = append(os.Environ(), asServer+"=1")
	stdout, err := cmd.StdoutPipe()
	must(t, err)
	server, err := process.Start(cmd)
	must(t, err)
	defer server.Kill()
	lines := bufio.NewScanner(stdout)
	lines.Scan()
	addr, err := netip.ParseAddrPort(lines.Text())
	must(t, err)

	// The reply costs the server far more than the query costs us.
	costly := pack(t, question("huge.zk.local", dns.TypeSRV).SetEdns0(60000, false))
	udp, tcp := dial(t, "udp", addr), dial(t, "tcp", addr)
	for range 2 { // so that the server has settled before the flood
		for _, conn := range []*dns.Conn{tcp, udp} {
			_, err = conn.Write(costly)
			must(t, err)
			receive(t, conn)
		}
	}
	// This ends before the connection's idle timer could wake the scheduler.
	ctx, stop := context.WithTimeout(t.Context(), tcpTimeout-2*time.Second)
	var flood sync.WaitGroup
	defer flood.Wait()
	defer stop()
	underWay := make(chan struct{})
	flood.Go(func() {
		announce := sync.OnceFunc(func() { close(underWay) })
		defer announce()
		for sent := 0; ctx.Err() == nil; sent++ {
			_, _ = udp.Write(costly) // a full queue drops some
			if sent == 10000 {
				announce()
			}
		}
	})
	<-underWay
	must(t, tcp.WriteMsg(question("zk.local", dns.TypeSOA)))
	receive(t, tcp)
	if ctx.Err() != nil {
		t.Error("TCP was served only once the flood had ended")
	}
}
