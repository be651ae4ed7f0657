package config

import (
	"net/netip"
	"slices"
	"strings"
	"testing"
)

func fromLabels(t *testing.T, settings string, labels ...string) (Service, error) {
	t.Helper()
	c, err := loadYAML(t, "docker: true\n"+settings)
	if err != nil {
		t.Fatal(err)
	}
	byKey := map[string]string{"service": "orders"}
	for _, label := range labels {
		key, value, _ := strings.Cut(label, "=")
		byKey[key] = value
	}
	return c.ContainerService("orders-1", byKey, netip.AddrPortFrom(netip.Addr{}, 32768))
}

func TestLabelsThatAreRefused(t *testing.T) {
	for want, labels := range map[string][]string{
		"own port": {
			"check=exec:true", "check= exec:true", "check=/health\nexec:true", "check=ttl:10s", "check=http://127.0.0.1:8055/", "check=http://:8055/",
			"check=https://example.com", "check=//127.0.0.1/", "check=tcp://:22", "check=tcp://[::1]", "check=grpc://:9000/a", "check=http://a@127.0.0.1/",
		},
		"not allowed": {
			"external=127.0.0.1:80", "advertise=127.0.0.2", "advertise={{ GetPrivateIP }}", "advertise-port=22", "zk-auth-file=/dev/null",
			"drain-delay=1h", "servcie=a", "=a",
		},
		"no name":           {"service="},
		"not a name":        {"service=../a"},
		"decides itself":    {"meta=host=127.0.0.2", "meta=port=22"},
		"at least":          {"check-interval=10ms"},
		"more than":         {"check=/a\n/b\n/c\n/d\n/e"},
		"over the limit":    {"check-header=A: " + strings.Repeat("a", maxLabelBytes)},
		"zksidecar.weight":  {"weight=heavy"},
		"none of the check": {"check-status=301"},
	} {
		for _, label := range labels {
			if _, err := fromLabels(t, "", label); err == nil || !strings.Contains(err.Error(), want) {
				t.Errorf("%.60q: got %v, want mention of %q", label, err, want)
			}
		}
	}
}

func TestChecksThatALabelMayGive(t *testing.T) {
	for _, check := range []string{"/health?full=1", "https:///health", "tcp", "grpc", "grpc:///orders", "/a\n/b"} {
		if _, err := fromLabels(t, "", "check="+check); err != nil {
			t.Errorf("%q: %v", check, err)
		}
	}
}

func TestAContainerInheritsNoCheckAndNoVariable(t *testing.T) {
	const settings = `
service: host
port: 80
exclusive: true
advertise: 127.0.0.9
tag: eu
weight: 5
check: [/health, "exec:true"]
check-header: {Authorization: secret}
`
	s, err := fromLabels(t, settings, "weight=7", "meta=home=${HOME}")
	if err != nil {
		t.Fatal(err)
	}
	if len(s.Health.Checks) != 1 || s.Health.Checks[0].String() != "OPTIONS /" || len(s.Health.Headers) > 0 || s.Exclusive || s.Meta[0].Value != "${HOME}" {
		t.Errorf("it has inherited too much: %+v", s)
	}
	if s.host() != "127.0.0.9" || s.AdvertisePort != 32768 || s.Weight != 7 || !slices.Equal(s.Tags, []string{"eu"}) {
		t.Errorf("got %+v", s)
	}
	if _, err := fromLabels(t, "tag: eu"); err != nil {
		t.Errorf("with a tag and no service of the host: %v", err)
	}
}

func TestContainersKeepTheirAddressAfterAReloadTurnsDockerOff(t *testing.T) {
	c, err := loadYAML(t, "docker: false\nadvertise: 127.0.0.7")
	if err != nil {
		t.Fatal(err)
	}
	s, err := c.ContainerService("orders-1", map[string]string{"service": "orders"}, netip.AddrPortFrom(netip.Addr{}, 32768))
	if err != nil || s.Advertise.String() != "127.0.0.7" {
		t.Errorf("got %v, %v", s.Advertise, err)
	}
}
