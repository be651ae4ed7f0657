//go:build bench

package bench

import (
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// Every cell is a fleet of its own, with one sick instance of three. They run side by side.
func TestSickInstances(t *testing.T) {
	const requests, runs = 750, 3
	addr, chroot := zktest.Shared(t)
	zk := zktest.Observe(t, addr+chroot)
	haproxy := "global\n nbthread 1\ndefaults\n mode http\n balance leastconn\n http-reuse always\n option httpchk GET /health\n" +
		" timeout connect 1s\n timeout client 300s\n timeout server 300s\n"
	var services, haproxyPorts []string
	for i := range len(rig.Sicknesses) * runs {
		sickness := &rig.Sicknesses[i/runs]
		services, haproxyPorts = append(services, fmt.Sprint(sickness.Name, i)), append(haproxyPorts, zktest.Addr(t))
		haproxy += fmt.Sprintf("listen %s\n bind %s\n", services[i], haproxyPorts[i])
		for n := range 3 {
			ours, theirs := rig.StartFakeInstance(t), rig.StartFakeInstance(t)
			ours.Register(zk, services[i], "")
			if n == 0 {
				ours.Sickness.Store(sickness)
				theirs.Sickness.Store(sickness)
			}
			haproxy += fmt.Sprintf(" server s%d %s check inter 2s downinter 5s observe layer7 error-limit 5 on-error mark-down\n", n, theirs.Addr)
		}
	}
	sidecar := rig.StartSidecar(t, addr+chroot)
	for _, service := range services {
		zktest.Eventually(t, service+" is followed", func() bool { return len(sidecar.Instances(service)) == 3 })
	}
	startPeer(t, tool(t, "haproxy"), "-db", "-f", writeFile(t, "haproxy.cfg", haproxy))
	zktest.Eventually(t, "HAProxy listens", func() bool {
		conn, err := net.Dial("tcp", haproxyPorts[len(haproxyPorts)-1])
		return err == nil && conn.Close() == nil
	})

	ours, theirs := make([]float64, len(services)), make([]float64, len(services))
	suffering := func(url string) float64 {
		times := rig.SendSteadily(url, requests, 20*time.Millisecond)
		return 100 * float64(len(slices.DeleteFunc(times, func(took time.Duration) bool { return took <= 280*time.Millisecond }))) / requests
	}
	var load sync.WaitGroup
	for i := range services {
		load.Go(func() { ours[i] = suffering("http://" + sidecar.Proxy + "/" + services[i] + "/") })
		load.Go(func() { theirs[i] = suffering("http://" + haproxyPorts[i] + "/") })
	}
	load.Wait()
	rows := [][]string{{"The instance is", "zksidecar, %", versioned(t, "HAProxy", tool(t, "haproxy"), "-v") + ", %"}}
	for i, sickness := range rig.Sicknesses {
		rows = append(rows, []string{sickness.Name, fmt.Sprintf("%.1f", median(ours[i*runs:][:runs])), fmt.Sprintf("%.1f", median(theirs[i*runs:][:runs]))})
	}
	printTable("Requests that failed or took over 280 ms, with one sick instance of three", rows)
}
