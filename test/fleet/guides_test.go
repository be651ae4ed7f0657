//go:build fleet

package fleet

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/zksidecar/zksidecar/test/guide"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// followWithTraffic starts the example fleet, and follows a guide while requests
// go to orders. None of them may fail.
func followWithTraffic(t *testing.T, reader *guide.Reader, name string) {
	reader.Follow("docs/guides/README.md")
	traffic := rig.StartTraffic(t, "http://127.0.0.1:8054/orders/")
	reader.Follow("docs/guides/" + name)
	traffic.Expect("orders at 10.0.0.11:8080\n", "orders at 10.0.0.12:8080\n") // the guide has undone its changes
}

func onExampleFleet(t *testing.T, name string) {
	rig.OnOwnHost(t, func(t *testing.T) { followWithTraffic(t, guide.NewFleetReader(t), name) })
}

func TestGuideDeploy(t *testing.T)  { onExampleFleet(t, "deploy.md") }
func TestGuideCanary(t *testing.T)  { onExampleFleet(t, "canary.md") }
func TestGuideTakeOut(t *testing.T) { onExampleFleet(t, "take-out.md") }

func TestGuideLegacyApp(t *testing.T) {
	zktest.NeedProgram(t, "php")
	onExampleFleet(t, "legacy-app.md")
}

func TestGuideLanes(t *testing.T) {
	zktest.NeedProgram(t, "php")
	onExampleFleet(t, "lanes.md")
}

func TestGuideStickySessions(t *testing.T) {
	zktest.NeedProgram(t, "php")
	rig.OnOwnHost(t, func(t *testing.T) { guide.NewFleetReader(t).Follow("docs/guides/sticky-sessions.md") })
}

func TestGuideOnePrimary(t *testing.T) {
	zktest.NeedProgram(t, "redis-server")
	rig.OnOwnHost(t, func(t *testing.T) { guide.NewFleetReader(t).Follow("docs/guides/one-primary.md") })
}

func TestGuideUpgrade(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		reader := guide.NewFleetReader(t)
		installed := filepath.Join(reader.Home("caller"), "bin/zksidecar")
		if err := os.Remove(installed); err != nil {
			t.Fatal(err)
		}
		for version, path := range map[string]string{"1.1.0": installed, "1.2.0": filepath.Join(reader.Home("caller"), "zksidecar.new")} {
			rig.Output(t, "env", "CGO_ENABLED=0", "go", "build", "-tags=urfave_cli_no_docs", "-ldflags=-s -w -X main.version="+version, "-o", path, "../../cmd/zksidecar")
		}
		followWithTraffic(t, reader, "upgrade.md")
	})
}

// The demo is started as `make demo` starts it.
func TestREADME(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		reader := guide.NewReader(t)
		demo := rig.NewProcess(t, rig.Build(t, "examples/demo"), "-bin", filepath.Join(reader.Home(""), "bin"))
		demo.Env = []string{"TMPDIR=" + t.TempDir()}
		demo.Start()
		demo.AwaitOutput("Press Ctrl-C")
		reader.Follow("README.md")
		if status := demo.Stop(); status != 0 {
			t.Errorf("the demo stopped with status %d", status)
		}
	})
}
