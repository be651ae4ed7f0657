//go:build faults

package faults

import (
	"net/http"
	"net/http/cookiejar"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// The simulation in balancer/internal/pick draws many more cases.
func TestNoHarm(t *testing.T) {
	t.Parallel()
	addr, chroot := zktest.Shared(t)
	zk := zktest.Observe(t, addr+chroot)
	orders, shop := startFakeFleet(t, zk, "orders", 100, 100), startFakeFleet(t, zk, "shop", 100, 100, 100)
	zk.Put("/zksidecar/policy/shop", `{"version":1,"salt":"shop","keys":{"sticky":"cookie"}}`)
	caller := rig.StartSidecar(t, addr+chroot)
	caller.AwaitInstances("orders", orders[0].Addr, orders[1].Addr)
	caller.AwaitInstances("shop", shop[0].Addr, shop[1].Addr, shop[2].Addr)

	t.Run("an error page that comes at once with 200", func(t *testing.T) {
		const requests = 800
		orders[0].Sickness.Store(&rig.Sickness{Spoil: func(http.ResponseWriter, *http.Request, int64) bool { return true }})
		orders[1].Sickness.Store(&rig.Sickness{Spoil: func(http.ResponseWriter, *http.Request, int64) bool {
			time.Sleep(150 * time.Millisecond)
			return true
		}})
		rig.SendSteadily("http://"+caller.Proxy+"/orders/", requests, 5*time.Millisecond)
		// The first requests avoid an instance that has not answered yet.
		if share := float64(orders[0].Requests.Load()) / requests; share > 0.75 {
			t.Errorf("the broken instance got %.0f%% of the requests", 100*share)
		}
	})

	t.Run("a user who polls a page that fails everywhere", func(t *testing.T) {
		for _, in := range shop {
			in.Sickness.Store(&rig.Sickness{Spoil: func(w http.ResponseWriter, r *http.Request, _ int64) bool {
				if strings.HasSuffix(r.URL.Path, "/broken") {
					w.WriteHeader(http.StatusInternalServerError)
				}
				return true
			}})
		}
		users := make([]http.Client, 60)
		getsNewCookie := func(user int, path string) bool {
			res, err := users[user].Get("http://" + caller.Proxy + "/shop/" + path)
			if err != nil {
				t.Fatal(err)
			}
			defer res.Body.Close()
			return len(res.Cookies()) > 0
		}
		for user := range users {
			users[user].Jar, _ = cookiejar.New(nil)
			if !getsNewCookie(user, "") {
				t.Fatal("the service is not sticky")
			}
		}
		// Sticky clients leave an instance that has been sick for 5 s.
		for end := time.Now().Add(6 * time.Second); time.Now().Before(end); time.Sleep(20 * time.Millisecond) {
			if getsNewCookie(0, "broken") {
				t.Fatal("the polling user has been moved")
			}
		}
		for user := range users {
			if getsNewCookie(user, "") {
				t.Errorf("user %d has been moved", user)
			}
		}
	})
}
