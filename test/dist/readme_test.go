//go:build dist

package dist

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/zktest"
	"github.com/zksidecar/zksidecar/test/rig"
)

func TestREADME(t *testing.T) {
	onDeployedHost(t, func(t *testing.T, zk *zktest.Observer) {
		readme, err := os.ReadFile("../../README.md")
		if err != nil {
			t.Fatal(err)
		}
		_, usage, _ := strings.Cut(string(readme), "## Use it")
		blocks := regexp.MustCompile("(?s)```sh\n(.*?)```").FindAllStringSubmatch(usage, 2)
		rig.Build(t, "examples/orders")
		bin := filepath.Dir(rig.Binary(t)) + "/"
		shell := program{t: t, prefix: []string{"sh", "-ec"}, env: []string{"XDG_STATE_HOME=" + t.TempDir()}}

		sidecar := shell.start("exec " + strings.ReplaceAll(blocks[0][1], "bin/", bin))
		awaitNodes(t, zk, "orders", 1)
		awaitOrders(t, "http://127.0.0.1:8054/orders/")
		calls := shell.start(strings.ReplaceAll(blocks[1][1], "bin/", bin))
		status := calls.Wait()
		for _, want := range []string{"orders at :8080", ownAddress + "\n", "orders is getting traffic", ownAddress + ":8080  http", "one at a time"} {
			if status != 0 || !strings.Contains(calls.Output(), want) {
				t.Errorf("want status 0 and %q, got status %d", want, status)
			}
		}
		stopsInOrder(t, zk, sidecar)
	})
}
