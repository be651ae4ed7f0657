//go:build fleet

package fleet

import (
	"io"
	"net"
	"net/http"
	"net/http/cookiejar"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// shopScript keeps a login in PHP's default sessions, which are files on one host.
const shopScript = `<?php
session_start();
if ($_SERVER['REQUEST_METHOD'] === 'POST') {
    $_SESSION['user'] = $_SERVER['HTTP_X_USER'];
}
echo $_SERVER['SERVER_NAME'], ':', $_SERVER['SERVER_PORT'], ' ', $_SESSION['user'] ?? 'nobody';
`

// shopper is a browser with an address of its own.
type shopper struct {
	name   string
	client *http.Client
	// home is the instance that has its session.
	home string
}

func newShoppers(n int) (shoppers []*shopper) {
	for i := range n {
		jar, _ := cookiejar.New(nil)
		dialer := net.Dialer{LocalAddr: &net.TCPAddr{IP: net.IPv4(127, 0, 1, byte(i+1))}}
		transport := &http.Transport{DialContext: dialer.DialContext, DisableKeepAlives: true}
		shoppers = append(shoppers, &shopper{name: "user-" + strconv.Itoa(i), client: &http.Client{Jar: jar, Transport: transport}})
	}
	return shoppers
}

// visit returns the instance that answered, and whether that knows the shopper.
func (s *shopper) visit(t *testing.T, method string, through *rig.Sidecar) (instance string, loggedIn bool) {
	req, _ := http.NewRequest(method, "http://"+through.Proxy+"/shop/", nil)
	req.Header.Set("X-User", s.name)
	res, err := s.client.Do(req)
	if err != nil {
		t.Error(err)
		return "", false
	}
	defer res.Body.Close()
	body, _ := io.ReadAll(res.Body)
	if cookies := strings.Join(res.Header["Set-Cookie"], " "); res.StatusCode != http.StatusOK || strings.Contains(cookies, "127.0") || strings.Contains(cookies, "7f0000") {
		t.Errorf("got %s with the cookies %q: %s", res.Status, cookies, body)
	}
	instance, user, _ := strings.Cut(string(body), " ")
	return instance, user == s.name
}

// browse has all shoppers visit through each sidecar, and returns those who were logged out.
// They log in again, as does one who has not yet.
func browse(t *testing.T, shoppers []*shopper, sidecars []*rig.Sidecar) (loggedOut []shopper) {
	var (
		browsing sync.WaitGroup
		mu       sync.Mutex
	)
	for group := range slices.Chunk(shoppers, len(shoppers)/4) {
		browsing.Go(func() {
			for _, s := range group {
				if s.home == "" {
					s.home, _ = s.visit(t, http.MethodPost, sidecars[0])
				}
				for _, through := range sidecars {
					if _, loggedIn := s.visit(t, http.MethodGet, through); !loggedIn {
						mu.Lock()
						loggedOut = append(loggedOut, *s)
						mu.Unlock()
						s.home, _ = s.visit(t, http.MethodPost, through)
					}
				}
			}
		})
	}
	browsing.Wait()
	return loggedOut
}

func TestPHPWithFileSessions(t *testing.T) {
	w, php := newWorkstation(t), zktest.NeedProgram(t, "php")
	var (
		addrs    []string
		sidecars []*rig.Sidecar
	)
	for i := range 3 {
		ip, port := rig.Loopback(11+i), strconv.Itoa(zktest.Port(t))
		root := filepath.Dir(rig.TempFile(t, "index.php", shopScript))
		addrs = append(addrs, ip+":"+port)
		rig.NewProcess(t, php, "-q", "-d", "session.save_path="+t.TempDir(), "-S", addrs[i], "-t", root).Start()
		sidecars = append(sidecars, rig.StartSidecar(t, w.zk, append([]string{"--service=shop", "--advertise", ip, "--port", port, "--check=tcp"}, rig.Fast...)...))
	}
	awaitEverywhere := func(addrs ...string) {
		for _, s := range sidecars {
			s.AwaitInstances("shop", addrs...)
		}
	}
	awaitEverywhere(addrs...)
	if n := len(browse(t, newShoppers(40), sidecars)); n < 40 {
		t.Fatalf("without a policy only %d of 120 visits were logged out, so this test shows nothing", n)
	}

	for _, sticky := range []string{"cookie", "cookie:PHPSESSID", "header:X-User", "source"} {
		w.setPolicy("shop", sidecars, "sticky="+sticky)
		shoppers := newShoppers(60)
		if loggedOut := browse(t, shoppers, sidecars); len(loggedOut) > 0 {
			t.Errorf("sticky=%s: %d visits were logged out", sticky, len(loggedOut))
		}

		sidecars[0].Command("drain")
		awaitEverywhere(addrs[1:]...)
		loggedOut := browse(t, shoppers, sidecars)
		t.Logf("sticky=%s: %d of %d shoppers moved when one instance of three left", sticky, len(loggedOut), len(shoppers))
		if len(loggedOut) == 0 || slices.ContainsFunc(loggedOut, func(s shopper) bool { return s.home != addrs[0] }) {
			t.Errorf("sticky=%s: %s left, and these were logged out: %v", sticky, addrs[0], loggedOut)
		}

		sidecars[0].Command("resume")
		awaitEverywhere(addrs...)
		if strings.HasPrefix(sticky, "cookie") && len(browse(t, shoppers, sidecars)) > 0 {
			t.Error("with a cookie, the return of an instance logged some out")
		}
	}
}

func TestSamePolicyOnANewEnsembleMovesNobody(t *testing.T) {
	t.Parallel()
	var addrs []string
	for i := range 3 {
		addrs = append(addrs, rig.StartService(t, rig.Loopback(11+i)).Addr)
	}
	// callerOn sets up a registry, which may have a stored policy, and runs `policy set`.
	callerOn := func(stored string, words ...string) *rig.Sidecar {
		server, chroot := zktest.Shared(t)
		w := workstation{t, server + chroot, zktest.Observe(t, server+chroot)}
		for _, addr := range addrs {
			w.putProvider("shop", addr)
		}
		if stored != "" {
			w.nodes.Put("/zksidecar/policy/shop", stored)
		}
		caller := rig.StartSidecar(t, w.zk)
		w.setPolicy("shop", []*rig.Sidecar{caller}, words...)
		caller.AwaitInstances("shop", addrs...)
		return caller
	}
	moved := func(before, after *rig.Sidecar) (n int) {
		for _, s := range newShoppers(30) {
			home, _ := s.visit(t, http.MethodGet, before)
			if now, _ := s.visit(t, http.MethodGet, after); now != home {
				n++
			}
		}
		return n
	}
	for _, sticky := range []string{"sticky=cookie", "sticky=header:X-User", "sticky=source"} {
		if n := moved(callerOn("", sticky), callerOn("", sticky)); n > 0 {
			t.Errorf("%s moved %d of 30 clients", sticky, n)
		}
	}

	// Release 264c79b stored a random salt with the first key of a policy.
	const salt = "Q3ZJ5T7WBN2KXH4RDM6YVAFCLE"
	if n := moved(callerOn(`{"version":1,"keys":{"outliers":"off"},"salt":"`+salt+`"}`, "sticky=cookie"), callerOn("", "sticky=cookie")); n > 0 {
		t.Errorf("a salt that no cookie had used moved %d of 30 clients", n)
	}
	upgraded := callerOn(`{"version":1,"keys":{"sticky":"cookie"},"salt":"`+salt+`"}`, "sticky=cookie", "outliers=off")
	if n := moved(upgraded, callerOn("", "sticky=cookie", "cookie-salt="+salt)); n > 0 {
		t.Errorf("the stored salt, given as cookie-salt, moved %d of 30 clients", n)
	}
	if moved(upgraded, callerOn("", "sticky=cookie")) == 0 {
		t.Error("the salt makes no difference")
	}
}
