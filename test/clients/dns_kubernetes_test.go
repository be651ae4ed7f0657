//go:build clients

package clients

import (
	"os"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/zksidecar/zksidecar/test/rig"
)

func TestKubernetesExampleResolvesClusterNamesUnderMusl(t *testing.T) {
	rig.OnOwnHost(t, func(t *testing.T) {
		type dnsConfig struct {
			Searches []string
			Options  []struct{ Name, Value string }
		}
		var deployment struct {
			Spec struct {
				Template struct {
					Spec struct {
						DNS dnsConfig `yaml:"dnsConfig"`
					}
				}
			}
		}
		text, err := os.ReadFile("../../examples/kubernetes/dns-patch.yaml")
		if err != nil || yaml.Unmarshal(text, &deployment) != nil {
			t.Fatal("cannot read the example: ", err)
		}
		pod := deployment.Spec.Template.Spec.DNS
		resolvConf := "nameserver 127.0.0.1\nsearch " + strings.Join(pod.Searches, " ") + "\n"
		for _, option := range pod.Options {
			resolvConf += "options " + option.Name + ":" + option.Value + "\n"
		}
		rig.ReplaceFile(t, "/etc/resolv.conf", resolvConf)

		d := newDirectory(t)
		d.list("orders", 100, "10.9.0.1:8080")
		startOutsideDNS(t, map[string]string{"db.default.svc.cluster.local": "10.9.0.2", "db-0.db.default.svc.cluster.local": "10.9.0.3", "example.com": "192.0.2.7"})
		rig.StartSidecar(t, d.connect, "--dns=127.0.0.1:53", "--dns-forward=127.0.0.2:53").AwaitInstances("orders", "10.9.0.1:8080")
		buildLookup(t, "musl-gcc").want(t, map[string]string{
			"db": "10.9.0.2", "db.default.svc": "10.9.0.2", "db-0.db.default.svc": "10.9.0.3", "orders.zk.local": "10.9.0.1", "example.com": "192.0.2.7",
		})
	})
}
