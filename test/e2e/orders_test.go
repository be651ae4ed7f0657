package e2e

import (
	"slices"
	"testing"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

func TestADrainOfAllOutlastsOrdersForOneService(t *testing.T) {
	for _, change := range []string{"reload", "upgrade"} {
		t.Run(change, func(t *testing.T) {
			connect := rig.Parallel(t)
			text := "check: exec:true\nservices:\n- {service: a, port: 80}\n"
			s, write, _ := startInstalled(t, connect, text)
			add := func(name string) {
				text += "- {service: " + name + ", port: 80}\n"
				write(text)
				if change == "upgrade" {
					s.Upgrade()
				} else {
					mustSucceed(t, s.Command(change))
				}
			}
			s.AwaitPhase(api.Registered)
			mustSucceed(t, s.Command("drain"))
			mustSucceed(t, s.Command("drain", "--service=a"))
			add("b")
			zktest.Eventually(t, "the check of b passes", func() bool { return s.Status().Services[1].Checks[0].Health == "passing" })
			if nodes := zktest.Observe(t, connect).Children("/dubbo/b/providers"); phases(s) != "drained drained" || len(nodes) > 0 {
				t.Fatalf("%s, and b has the nodes %v", phases(s), nodes)
			}

			mustSucceed(t, s.Command("resume", "--service=a"))
			add("c")
			awaitPhases(t, s, "registered drained drained")

			mustSucceed(t, s.Command("resume", "--service=b"))
			mustSucceed(t, s.Command("resume", "--service=c"))
			add("d")
			awaitPhases(t, s, "registered registered registered registered")
		})
	}
}

func TestMaintenanceStaysInItsEnvironment(t *testing.T) {
	connect := rig.Parallel(t)
	flags := slices.Concat(rig.Fast, []string{"--service=db", "--external=127.0.0.1:80", "--check=exec:true", "--state-dir", t.TempDir()})
	prod := rig.StartSidecar(t, connect, append(flags, "--dubbo-root=/prod")...)
	mustSucceed(t, prod.Command("maint", "on", "--service=db"))

	zktest.Observe(t, connect).Put("/other", "")
	for _, other := range [][2]string{{connect, "/staging"}, {connect + "/other", "/prod"}} {
		s := rig.StartSidecar(t, other[0], append(flags, "--dubbo-root="+other[1])...)
		s.AwaitPhase(api.Registered)
		mustSucceed(t, s.Command("maint", "off"))
	}
	prod.Kill()
	prod.Start()
	prod.AwaitPhase(api.InMaintenance)
}
