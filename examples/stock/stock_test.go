package stock

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestMain(m *testing.M) { rig.Main(m) }

func TestExactlyOneBuyerGetsTheLastItem(t *testing.T) {
	zktest.NeedProgram(t, "curl")
	addr, chroot := zktest.Shared(t)
	sidecar, observer := rig.StartSidecar(t, addr+chroot), zktest.Observe(t, addr+chroot)
	for way, node := range map[string]string{"lock": "/shop/stock", "etag": "/zksidecar/config/stock"} {
		race := rig.NewProcess(t, "./race.sh", way, "30")
		race.Env = append([]string{"no_proxy=*", "PATH=" + filepath.Dir(rig.Binary(t)) + ":" + os.Getenv("PATH")}, sidecar.Env...)
		race.Start()
		race.Wait()
		if got := strings.Join(strings.Fields(race.Output()), " "); got != "1 bought 29 sold out" || observer.Get(node) != "0" {
			t.Errorf("by %s: %s, and %s left", way, got, observer.Get(node))
		}
	}
}
