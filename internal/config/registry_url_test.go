package config_test

import (
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/internal/config"
)

func TestRootsInADubboURL(t *testing.T) {
	const url = "zookeeper://a:2181/org.apache.dubbo.registry.RegistryService?"
	for _, c := range []struct{ query, dubboRoot, want string }{
		{"application=shop", "", "/dubbo /services"},
		{"group=prod&pid=7", "", "/prod /services"},
		{"group=/teams/blue&rootPath=/apps", "", "/teams/blue /apps"},
		{"group=prod", "/prod/", "/prod /services"},
		{"group=prod", "off", " /services"},
		{"group=prod", "/dubbo", `--zk: group= says "/prod" and --dubbo-root says "/dubbo"`},
		{"group=a//b", "", "--zk: group=: the path"},
	} {
		flags := []config.Flag{{Name: "zk", Value: url + c.query}, {Name: "dubbo-root", Value: c.dubboRoot}}
		cfg, err := config.LoadGroups(config.Sources{Flags: flags, LookupEnv: func(string) (string, bool) { return "", false }}, config.ZooKeeper, config.Registry)
		var got string
		if err != nil {
			got = err.Error()
		} else {
			got = cfg.Layout.Dubbo + " " + cfg.Layout.Curator
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}
