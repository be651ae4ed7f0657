//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
)

const memoryLimit = 128 << 20

// peakMemory is the most bytes that the process has had resident.
func (l *limited) peakMemory() (bytes int) {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", l.PID()))
	_, line, _ := strings.Cut(string(status), "VmHWM:")
	if _, err := fmt.Sscan(line, &bytes); err != nil {
		l.t.Fatal(err)
	}
	return bytes << 10
}

func TestContainedBesideSlowReaders(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name, method, target, other string
		readers                     int
		h2c, ownConnections         bool
	}{
		{"Dubbo", "POST", "/large-dubbo/list", "/large-http/", 60, false, true},
		{"HTTP/2 on one connection", "GET", "/large-h2c/", "/large-http/", 600, true, false},
		{"HTTP/2 to HTTP/1", "GET", "/large-http/", "/large-h2c/", 600, true, true},
		{"HTTP/1", "GET", "/large-http/", "/large-h2c/", 600, false, true},
		{"HTTP/1 POSTs", "POST", "/large-http/", "/large-h2c/", 600, false, true},
		{"HTTP/2 POSTs", "POST", "/large-h2c/", "/large-http/", 600, true, false},
	} {
		t.Run(c.name, func(t *testing.T) {
			caller := startLimited(t, fmt.Sprint("export GOMEMLIMIT=", memoryLimit))
			url, shared := "http://"+caller.Proxy+c.target, rig.NewClient(t, c.h2c)
			client := func() *http.Client { return shared }
			if c.ownConnections {
				client = func() *http.Client { return rig.NewClient(t, c.h2c) }
			}
			// Calls that fit are not harmed, however slowly they are read.
			few := rig.StartSlowReaders(t, c.readers/30, c.method, url, client)
			if whole := few.ReadAll(); whole != c.readers/30 {
				t.Fatalf("only %d responses were whole: %+v", whole, few)
			}

			many := rig.StartSlowReaders(t, c.readers, c.method, url, client)
			defer many.Leave()
			caller.expectUnharmed()
			other := rig.StartSlowReaders(t, 4, "GET", "http://"+caller.Proxy+c.other, client)
			if whole := other.ReadAll(); whole != 4 {
				t.Errorf("only %d large responses of another service were whole: %+v", whole, other)
			}
			peak := caller.peakMemory()
			t.Logf("%d got a response, %d were refused, %d failed, and the sidecar took %d MiB", len(many.Open), many.Refused, len(many.Failed), peak>>20)
			// The limit leaves out the program's own pages. An HTTP POST that has been answered is cut instead of refused.
			mustRefuse := !strings.HasSuffix(c.name, "POSTs")
			if peak > memoryLimit+32<<20 || len(many.Open) == 0 || mustRefuse && many.Refused == 0 {
				t.Errorf("that is not what a limit of %d MiB should give; the failures: %v", memoryLimit>>20, many.Failed)
			}
		})
	}
}
