// Package test holds the checks that concern the whole module.
package test

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/zksidecar/zksidecar/"

// layers lists the product's packages from the top down, each with all that it may import.
var layers = []struct{ pkg, mayImport string }{
	{"cmd/zksidecar", "*"},
	{"internal/sidecar", "*"},
	{"internal/doctor", "*"},
	{"internal/admin", "*"},
	{"internal/fleet", "discovery registry registry/application registry/format session base/spelling"},
	{"internal/handover", "internal/hostservice internal/state base/listen base/process discovery registry"},
	{"internal/hostservice", "internal/api internal/config internal/state registry registry/application registry/format healthcheck session base/process"},
	{"internal/api", "discovery registry healthcheck session"},
	{"internal/config", "dnsserver balancer registry registry/format healthcheck session base/spelling session/kerberos session/sasl"},
	{"internal/state", "discovery registry"},
	{"dnsserver", "discovery registry"},
	{"balancer", "discovery registry base/dubbowire base/hessian"},
	{"discovery", "registry registry/application registry/format session base/tcpprobe"},
	{"registry/application", "registry registry/format session base/dubbowire base/hessian"},
	{"registry/format", "registry session"},
	{"registry", "session base/spelling"},
	{"coordination", "session"},
	{"healthcheck", "base/process base/tcpprobe"},
	{"session", "session/sasl"},
	{"session/kerberos", "session/sasl"},
	{"session/sasl", ""},
	{"base/dubbowire", "base/hessian"},
	{"base/hessian", ""},
	{"base/process", ""},
	{"base/tcpprobe", ""},
	{"base/logging", ""},
	{"base/listen", ""},
	{"base/spelling", ""},
}

// layerOf counts a package as part of the one that it lies in.
func layerOf(pkg string) int {
	return slices.IndexFunc(layers, func(l struct{ pkg, mayImport string }) bool { return strings.HasPrefix(pkg+"/", l.pkg+"/") })
}

func TestImportsPointDown(t *testing.T) {
	output, err := exec.Command("go", "list", "-deps", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"cmd/zksidecar").Output()
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(output)) {
		line, ours := strings.CutPrefix(line, module)
		if !ours {
			continue
		}
		imports := strings.Fields(line)
		from := layerOf(imports[0])
		if from < 0 {
			t.Errorf("%s is in the binary and has no layer", imports[0])
			continue
		}
		allowed := strings.Fields(layers[from].mayImport)
		for _, imported := range imports[1:] {
			pkg, ours := strings.CutPrefix(imported, module)
			switch to := layerOf(pkg); {
			case imported == "github.com/go-zookeeper/zk" && imports[0] != "session":
				t.Errorf("%s imports the ZooKeeper library, which only session may", imports[0])
			case ours && to != from && (to < from || !slices.Contains(allowed, "*") && !slices.Contains(allowed, pkg)):
				t.Errorf("%s must not import %s", imports[0], pkg)
			}
		}
	}
}
