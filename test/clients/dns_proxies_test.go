//go:build clients

package clients

import (
	"encoding/csv"
	"fmt"
	"maps"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// TestProxies runs the files in examples/ as they are, beside a sidecar on its
// default ports. Each proxy starts before the service has any instance.
func TestProxies(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		serveOnEveryAddress(t, 8080)
		serveOnEveryAddress(t, 8081)
		for name, test := range map[string]func(*testing.T, directory, *rig.Sidecar){"nginx": testNginx, "HAProxy": testHAProxy} {
			t.Run(name, func(t *testing.T) {
				d := newDirectory(t)
				test(t, d, rig.StartSidecar(t, d.connect, "--dns=127.0.0.1:8053", "--proxy=127.0.0.1:8054"))
			})
		}
	})
}

const frontDoor = "http://127.0.0.1:8000/"

// startNginx runs nginx on the inside of an http block, and returns its directory.
func startNginx(t *testing.T, block string) string {
	config := rig.TempFile(t, "nginx.conf", `
daemon off; master_process off; user root; pid nginx.pid;
events {}
http {
    access_log off;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp; uwsgi_temp_path tmp; scgi_temp_path tmp;
    `+block+`
}`)
	rig.NewProcess(t, zktest.NeedProgram(t, "nginx"), "-p", filepath.Dir(config), "-c", config, "-e", "stderr").Start()
	return filepath.Dir(config)
}

func testNginx(t *testing.T, d directory, _ *rig.Sidecar) {
	example, _ := filepath.Abs("../../examples/nginx/orders.conf")
	startNginx(t, "include "+example+";")
	awaitAnswerers(t, frontDoor, "502 Bad Gateway")

	few, many := numbered("127.1.0.%d:8080", 1, 3), numbered("127.1.1.%d:8080", 1, 40) // too many for UDP
	unlist := d.list("orders", 100, few...)
	awaitAnswerers(t, frontDoor, few...)
	awaitAnswerers(t, "http://127.0.0.1:8001/", few...)
	d.list("orders", 100, many...)
	unlist()
	awaitAnswerers(t, frontDoor, many...)
}

func testHAProxy(t *testing.T, d directory, sidecar *rig.Sidecar) {
	haproxy := rig.NewProcess(t, zktest.NeedProgram(t, "haproxy"), "-db", "-f", "../../examples/haproxy/haproxy.cfg")
	haproxy.Start()
	awaitAnswerers(t, frontDoor, "503 Service Unavailable")

	// Ten addresses have an instance of each weight.
	light, heavy := numbered("127.1.0.%d:8080", 1, 50), numbered("127.1.0.%d:8081", 41, 90)
	want := map[string]string{}
	for i := range light {
		want[light[i]], want[heavy[i]] = "100", "200"
	}
	d.list("orders", 100, light...)
	unlist := d.list("orders", 200, heavy...)
	zktest.Eventually(t, "HAProxy has 100 instances", func() bool { return maps.Equal(haproxyWeights(t), want) })

	haproxy.AwaitOutput("orders/orders") // it logs each change of a server's address or state
	logged, asked := len(haproxy.Output()), srvQueries(t, sidecar)
	seen := answerers(frontDoor, 3000)
	if share := seen.share(heavy...); len(seen) != 100 || share < 0.62 || share > 0.71 {
		t.Errorf("%d answered, and the heavy half got a share of %.2f: %v", len(seen), share, seen)
	}
	zktest.Eventually(t, "HAProxy has asked ten more times", func() bool { return srvQueries(t, sidecar) >= asked+10 })
	if news := haproxy.Output()[logged:]; news != "" || !maps.Equal(haproxyWeights(t), want) {
		t.Errorf("servers flapped:\n%s", news)
	}

	unlist()
	awaitAnswerers(t, frontDoor, light...)
}

// haproxyWeights gives the weight of each server that HAProxy is using.
func haproxyWeights(t *testing.T) map[string]string {
	_, page := rig.Fetch(t, http.MethodGet, "http://127.0.0.1:8404/;csv")
	rows, err := csv.NewReader(strings.NewReader(page)).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	weights := map[string]string{}
	for _, row := range rows[1:] {
		cell := func(column string) string { return row[slices.Index(rows[0], column)] }
		if cell("status") == "no check" {
			weights[cell("addr")] = cell("weight")
		}
	}
	return weights
}

var srvCounter = regexp.MustCompile(`zksidecar_dns_responses_total\{rcode="NOERROR",source="sidecar",type="SRV"\} (\d+)`)

func srvQueries(t *testing.T, sidecar *rig.Sidecar) int {
	_, page := rig.Fetch(t, http.MethodGet, fmt.Sprintf("http://%s/metrics", sidecar.Admin))
	match := srvCounter.FindStringSubmatch(page)
	if match == nil {
		t.Fatalf("the metrics lack %s", srvCounter)
	}
	n, _ := strconv.Atoi(match[1])
	return n
}
