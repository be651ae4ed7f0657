//go:build dist

package dist

import (
	"debug/buildinfo"
	"debug/elf"
	"net/http"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/miekg/dns"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func unpack(t *testing.T, platform string) (dir string) {
	dir = t.TempDir()
	shell(t, dir, `tar -xzf "$1" --strip-components=1`, artifact(t, platform+".tar.gz"))
	return dir
}

// installDeb installs the package with dpkg, under a root of its own.
func installDeb(t *testing.T) (root string) {
	root = t.TempDir()
	shell(t, root, `mkdir -p var/lib/dpkg/updates var/lib/dpkg/info; touch var/lib/dpkg/status`)
	dpkg(t, root, "--install", artifact(t, "linux_"+runtime.GOARCH+".deb"))
	return root
}

func dpkg(t *testing.T, root string, args ...string) {
	rig.Output(t, "dpkg", append([]string{"--root", root, "--force-not-root", "--force-script-chrootless", "--log=/dev/null"}, args...)...)
}

func TestEveryPlatformHasAnArchiveAndAChecksum(t *testing.T) {
	platforms := []string{"linux_amd64", "linux_arm64", "darwin_amd64", "darwin_arm64"}
	if os.Getenv("CROSS") == "no" {
		platforms = platforms[:1]
	}
	verified := shell(t, checkout(t, "dist"), "sha256sum --check checksums.txt")
	for _, platform := range platforms {
		if !strings.Contains(verified, platform+".tar.gz: OK") || strings.Contains(verified, platform+".deb: OK") != strings.HasPrefix(platform, "linux") {
			t.Errorf("the checksums lack %s:\n%s", platform, verified)
		}
		dir := unpack(t, platform)
		info, err := buildinfo.ReadFile(dir + "/zksidecar")
		if err != nil {
			t.Fatal(err)
		}
		goos, goarch, _ := strings.Cut(platform, "_")
		for _, setting := range []string{"GOOS=" + goos, "GOARCH=" + goarch, "CGO_ENABLED=0"} {
			if !strings.Contains(info.String(), setting) {
				t.Errorf("%s was not built with %s", platform, setting)
			}
		}
		notices := read(t, dir+"/THIRD_PARTY_NOTICES")
		for _, dep := range info.Deps {
			if heading := "==== " + dep.Path + " " + dep.Version + "\n\n"; !strings.Contains(notices, heading) || strings.Contains(notices, heading+"\n====") {
				t.Errorf("%s lacks the licence of %s", platform, dep.Path)
			}
		}
		if binary, err := elf.Open(dir + "/zksidecar"); err == nil {
			if slices.ContainsFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
				t.Errorf("%s is not static", platform)
			}
			binary.Close()
		}
	}
}

func TestArchive(t *testing.T) {
	t.Parallel()
	binary := unpack(t, "linux_"+runtime.GOARCH) + "/zksidecar"
	version := strings.TrimPrefix(rig.Output(t, binary, "--version"), "zksidecar version ")
	artifact(t, "_"+version+"_linux_"+runtime.GOARCH+".tar.gz")
	mainJob(t, binary)
}

func TestDeb(t *testing.T) {
	t.Parallel()
	root := installDeb(t)
	settings := root + "/etc/zksidecar/zksidecar.yaml"
	mainJob(t, root+"/usr/bin/zksidecar", "--config", settings)
	if read(t, root+"/lib/systemd/system/zksidecar.service") != read(t, checkout(t, "examples/systemd/zksidecar.service")) {
		t.Error("the package's unit is not the one that is tested")
	}

	if mode := rig.Output(t, "stat", "-c", "%a", settings); mode != "600" {
		t.Errorf("the settings have mode %s", mode)
	}

	shell(t, root, `echo "hold: 5s" >>"$1"`, settings)
	dpkg(t, root, "--install", artifact(t, "linux_"+runtime.GOARCH+".deb"))
	if !strings.Contains(read(t, settings), "hold: 5s") {
		t.Error("an upgrade lost the settings")
	}
	dpkg(t, root, "--purge", "zksidecar")
	if left := shell(t, root, "find . -path ./var -prune -o -type f -print"); left != "" {
		t.Errorf("purging left:\n%s", left)
	}
}

// This sees only what is committed, so it also finds a file that git ignores by mistake.
func TestGoInstall(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	shell(t, dir, `git clone --quiet "file://$1" clone; cd clone; GOBIN="$2" go install ./cmd/zksidecar; cd ..; rm -rf clone`, checkout(t, ""), filepath.Join(dir, "bin"))
	mainJob(t, filepath.Join(dir, "bin", "zksidecar"))
}

// mainJob registers a service with one sidecar and reaches it through another.
func mainJob(t *testing.T, binary string, flags ...string) {
	addr, chroot := zktest.Shared(t)
	start := func(more ...string) *rig.Sidecar {
		sidecar := rig.NewSidecar(t, addr+chroot, slices.Concat(rig.Fast, flags, more)...)
		sidecar.Args[0] = binary
		sidecar.Start()
		return sidecar
	}
	service := rig.StartService(t, "127.0.0.11")
	provider, consumer := start(service.Flags("orders")...), start()
	provider.AwaitPhase(api.Registered)
	consumer.AwaitInstances("orders", service.Addr)

	if status, body := consumer.Get("/orders/"); status != http.StatusOK || body != service.Addr {
		t.Errorf("the balancer gives %d %s", status, body)
	}
	if reply, err := consumer.Query("udp", "orders.zk.local", dns.TypeA); err != nil || !strings.Contains(reply.String(), "\tA\t127.0.0.11") {
		t.Errorf("DNS gives %v, %v", reply, err)
	}
	if _, page := rig.Fetch(t, http.MethodGet, "http://"+provider.Admin); !strings.Contains(page, ">orders is getting traffic") {
		t.Errorf("the page is %s", page)
	}
	service.SetHealthy(false)
	consumer.AwaitInstances("orders")
	if status := provider.Stop(); status != 0 {
		t.Errorf("the sidecar stopped with status %d", status)
	}
}
