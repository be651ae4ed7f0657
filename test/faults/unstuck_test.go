//go:build faults

package faults

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestUnstuck(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	frozen, sound := rig.StartService(t, rig.Loopback(11)), rig.StartService(t, rig.Loopback(12))
	rig.StartSidecar(t, addr+chroot, frozen.Flags("orders")...)
	rig.StartSidecar(t, addr+chroot, sound.Flags("orders")...)
	caller := rig.StartSidecar(t, addr+chroot)
	caller.AwaitInstances("orders", frozen.Addr, sound.Addr)

	frozen.Signal(syscall.SIGSTOP)
	defer frozen.Signal(syscall.SIGCONT)
	const each = 30
	gets, posts := make(chan error, each), make(chan error, each)
	for i := range each {
		go func() { gets <- send(caller, http.MethodGet, fmt.Sprint("GET", i)) }()
		go func() { posts <- send(caller, http.MethodPost, fmt.Sprint("POST", i)) }()
	}
	zktest.Eventually(t, "every GET is answered", func() bool { return len(gets) == each })
	if _, metrics := rig.Fetch(t, http.MethodGet, "http://"+caller.Admin+"/metrics"); strings.Contains(metrics, `hedged_total{service="orders"} 0`) || len(posts) == each {
		t.Fatal("no request had to wait for the frozen instance")
	}

	frozen.Signal(syscall.SIGCONT)
	for range each {
		for _, err := range []error{<-gets, <-posts} {
			if err != nil {
				t.Error(err)
			}
		}
	}
	delivered := slices.DeleteFunc(append(frozen.RequestIDs(), sound.RequestIDs()...), func(id string) bool { return !strings.HasPrefix(id, "POST") })
	if len(delivered) != each {
		t.Errorf("%d POSTs were delivered %d times", each, len(delivered))
	}
}

func send(caller *rig.Sidecar, method, id string) error {
	req, _ := http.NewRequest(method, "http://"+caller.Proxy+"/orders/", nil)
	req.Header.Set("X-Request-Id", id)
	res, err := rig.Client.Do(req)
	if err != nil {
		return err
	}
	res.Body.Close()
	if res.StatusCode != http.StatusOK {
		return fmt.Errorf("%s: %s", id, res.Status)
	}
	return nil
}
