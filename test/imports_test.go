// Package test holds the checks that concern the whole module.
package test

import (
	"os/exec"
	"path"
	"slices"
	"strings"
	"testing"
)

const module = "github.com/zksidecar/zksidecar/"

// layers lists the product's packages from the top down, each with the folders from which it may
// import lower ones. All may import base.
var layers = []struct{ pkg, mayImport string }{
	{"cmd/zksidecar", "*"},
	{"internal/sidecar", "*"},
	{"internal/doctor", "*"},
	{"internal/admin", "*"},
	{"internal/fleet", "discovery registry session"},
	{"internal/handover", "internal/docker internal/host balancer discovery registry"},
	{"internal/docker", "internal/api internal/config"},
	{"internal/host", "internal/hostservice internal/api internal/config internal/state registry healthcheck"},
	{"internal/hostservice", "discovery/catalog discovery/members internal/api internal/config internal/state registry healthcheck session"},
	{"internal/api", "balancer/recent discovery registry healthcheck session"},
	{"internal/config", "dnsserver balancer registry healthcheck session"},
	{"internal/tracing", ""},
	{"internal/state", "discovery registry"},
	{"dnsserver", "discovery/catalog registry"},
	{"balancer", "discovery/catalog discovery/members registry"},
	{"discovery", "discovery registry session"},
	{"discovery/catalog", "discovery/members registry"},
	{"discovery/members", "registry"},
	{"registry/registrar", "registry session"},
	{"registry/application", "registry session"},
	{"registry/format", "registry session"},
	{"registry", "session"},
	{"coordination", "session"},
	{"healthcheck", ""},
	{"session", ""},
	{"base", ""},
}

// layerOf counts a package that is not listed as part of the one that it lies in.
func layerOf(pkg string) int {
	i := slices.IndexFunc(layers, func(l struct{ pkg, mayImport string }) bool { return l.pkg == pkg })
	if i < 0 && strings.Contains(pkg, "/") {
		return layerOf(path.Dir(pkg))
	}
	return i
}

// isAllowed reports whether one of the folders holds the package.
func isAllowed(pkg string, folders []string) bool {
	return slices.ContainsFunc(folders, func(folder string) bool { return folder == "*" || strings.HasPrefix(pkg+"/", folder+"/") })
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
		allowed := strings.Fields(layers[from].mayImport + " base")
		for _, imported := range imports[1:] {
			pkg, ours := strings.CutPrefix(imported, module)
			switch to := layerOf(pkg); {
			case imported == "github.com/go-zookeeper/zk" && imports[0] != "session":
				t.Errorf("%s imports the ZooKeeper library, which only session may", imports[0])
			case ours && to != from && (to < from || !isAllowed(pkg, allowed)):
				t.Errorf("%s must not import %s", imports[0], pkg)
			}
		}
	}
}
