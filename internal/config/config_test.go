package config

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
)

// from makes Sources of "name=value" flags, "NAME=value" variables and a file's text.
func from(t testing.TB, file string, settings ...string) Sources {
	env := map[string]string{}
	src := Sources{LookupEnv: func(name string) (string, bool) {
		value, set := env[name]
		return value, set
	}}
	for _, setting := range settings {
		if name, value, _ := strings.Cut(setting, "="); name == strings.ToUpper(name) {
			env[name] = value
		} else {
			src.Flags = append(src.Flags, Flag{name, value})
		}
	}
	if file != "" {
		src.File = writeFile(t, file)
	}
	return src
}

func writeFile(t testing.TB, text string) string {
	path := filepath.Join(t.TempDir(), "f.yaml")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func mustLoad(t *testing.T, src Sources) *Config {
	t.Helper()
	c, err := Load(src)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

func effective(t *testing.T, c *Config) string {
	var out strings.Builder
	if err := c.WriteYAML(&out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

func sample(t testing.TB) string {
	text, err := os.ReadFile("testdata/sidecar.yaml")
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func TestFlagOverridesEnvironmentOverridesFile(t *testing.T) {
	c := mustLoad(t, from(t, sample(t), "ZKSIDECAR_SESSION_TIMEOUT=30s", "ZKSIDECAR_HOLD=1s", "hold=2s", "ZKSIDECAR_ZK=", "rise=5", "HOME=/home/app"))
	if c.Session.Timeout != 30*time.Second || c.Hold != 2*time.Second || c.Session.Ensemble.String() != "zk1:2181,zk2:2181/prod" || c.StopTimeout != 20*time.Second {
		t.Errorf("%+v", c)
	}
	orders, reports := c.Services[0], c.Services[1]
	if orders.Weight != 200 || reports.Weight != 100 || reports.Health.Rise != 5 || !slices.Equal(reports.Tags, []string{"blue"}) ||
		orders.Meta[0].Value != "1.10" || len(orders.Health.Checks) != 2 || reports.Health.Checks[0].String() != "HTTP/2 PING" || reports.AdvertisePort != 9090 {
		t.Errorf("%+v\n%+v", orders, reports)
	}
	if u := c.Balancer.Upstreams[0]; u.Service != "db" || !u.TCP || c.ForwardToSystem || len(c.DNS.Forward) > 0 {
		t.Errorf("%+v, %+v", u, c.DNS)
	}
}

func TestListsInTheEnvironment(t *testing.T) {
	s := mustLoad(t, from(t, "", "service=a", "port=1", "ZKSIDECAR_TAG=x, y", "ZKSIDECAR_CHECK=/a?b=1,2\ntcp", "ZKSIDECAR_META=methods=get,put")).Services[0]
	if !slices.Equal(s.Tags, []string{"x", "y"}) || len(s.Health.Checks) != 2 || s.Meta[0].Value != "get,put" {
		t.Errorf("%+v", s)
	}
}

func TestStateDirectory(t *testing.T) {
	all := []string{"state-dir=off", "STATE_DIRECTORY=/var/lib/a:/var/lib/b", "XDG_STATE_HOME=/xdg", "HOME=/home/app"}
	for i, want := range []string{"", "/var/lib/a", "/xdg/zksidecar", "/home/app/.local/state/zksidecar", ""} {
		if got := mustLoad(t, from(t, "", all[i:]...)).StateDir; got != want {
			t.Errorf("%v: got %q, want %q", all[i:], got, want)
		}
	}
	src := from(t, "state-dir: state")
	if got := mustLoad(t, src).StateDir; got != filepath.Join(filepath.Dir(src.File), "state") {
		t.Errorf("a relative path in a file became %s", got)
	}
}

func TestFileAsPeopleSaveIt(t *testing.T) {
	clean := sample(t)
	want := effective(t, mustLoad(t, from(t, clean)))
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"BOM":            "\ufeff" + clean,
		"CRLF":           strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":         utf16,
		"markers":        "---\n" + clean + "\n---\n",
		"empty key":      clean + "watch:\n",
		"quoted numbers": strings.NewReplacer("8080", `"8080"`, "200", `'200'`, "1.10", `"1.10"`).Replace(clean),
		"one for a list": strings.Replace(clean, "[blue]", "blue", 1),
		"list of pairs":  strings.NewReplacer("{version: 1.10}", "[version=1.10]", "db: tcp", "- db=tcp").Replace(clean),
		"list of hosts":  strings.Replace(clean, "zk1:2181,zk2:2181/prod", `["zk1:2181", "zk2:2181/prod"]`, 1),
		"merge key":      strings.Replace(clean, "protocol: grpc", "<<: {protocol: grpc, port: 1}", 1),
		"its own output": want,
	} {
		if got := effective(t, mustLoad(t, from(t, text))); got != want {
			t.Errorf("%s gives:\n%s\nwant:\n%s", name, got, want)
		}
	}
}

func TestCredentialsAsPeopleSaveThem(t *testing.T) {
	for _, text := range []string{"app:p:w d", "app:p:w d\n", "\ufeffapp:p:w d\r\n\r\n"} {
		if got := mustLoad(t, from(t, "", "zk-auth-file="+writeFile(t, text))).Session.Auth; got != "app:p:w d" {
			t.Errorf("%q gives %q", text, got)
		}
	}
}

func TestCheckHeadersInTheFile(t *testing.T) {
	want := mustLoad(t, from(t, "", "service=a", "port=1", "check-header=Accept: a, b", "check-header=Host: shop:80")).Services[0].Health.Headers
	for _, text := range []string{`["Accept: a, b", "Host: shop:80"]`, `{Host: "shop:80", Accept: "a, b"}`, "\n- Accept: a, b\n- Host: shop:80"} {
		c := mustLoad(t, from(t, "services: [{service: a, port: 1}, {service: b, port: 2, check: tcp}]\ncheck-header: "+text))
		if got := c.Services[0].Health.Headers; len(got) != 2 || !slices.Equal(got, want) {
			t.Errorf("%s gives %#v", text, got)
		}
	}
}

func TestDrainDelayFollowsTheNodesWritten(t *testing.T) {
	for settings, want := range map[string]time.Duration{
		"": 5, "protocol=grpc": 5, "protocol=dubbo": 15, "protocol=tri": 15, "format=curator": 40, "format=both protocol=tri": 40,
		"format=curator drain-delay=0s": 0, "drain-delay=7s": 7,
	} {
		c := mustLoad(t, from(t, "", strings.Fields("service=a port=1 "+settings)...))
		if got := c.DrainDelay(c.Services[0]); got != want*time.Second {
			t.Errorf("%q gives %v", settings, got)
		}
	}
}

func TestNewPasswordNeedsARestart(t *testing.T) {
	path := writeFile(t, "app:old")
	src := from(t, "", "zk-auth-file="+path)
	before := mustLoad(t, src)
	if err := os.WriteFile(path, []byte("app:new"), 0o600); err != nil {
		t.Fatal(err)
	}
	if got := before.NeedRestart(mustLoad(t, src)); !slices.Equal(got, []string{"zk-auth-file"}) {
		t.Errorf("got %v", got)
	}
}

func TestEffectiveSettingsHoldNoSecret(t *testing.T) {
	c := mustLoad(t, from(t, "", "service=a", "port=1", "meta=token=hunter2", "check-header=X-Key: hunter2", "check=http://u:hunter2@a/", "zk-acl=digest:u:hunter2:r",
		"zk-auth-file="+writeFile(t, "u:hunter2")))
	if got := effective(t, c); strings.Contains(got, "hunter2") {
		t.Error(got)
	}
}

func TestBadInputNamesTheSettingAndTheFix(t *testing.T) {
	for _, c := range []struct{ file, settings, want string }{
		{"", "service=a port=http", `--port: "http" is not a port; use a number`},
		{"", "service=a ZKSIDECAR_PORT=70000", `ZKSIDECAR_PORT: "70000" is not a port`},
		{"", "service=a", "give --port"},
		{"", "port=80", "--port is given for no service"},
		{"", "check=/health", "--check is given for no service"},
		{"", "service=a/b port=1", `--service "a/b" is not a name`},
		{"", "service=a port=1 check=health", "--check: \"health\" is not a check; write /path"},
		{"", "service=a port=1 check-header=hunter2", "--check-header: this is not a header"},
		{"", "service=a port=1 check-header=Host:http://hunter2/", "is not a host"},
		{"", "service=a port=1 check-header=content-length:1", "sets Content-Length itself"},
		{"", "service=a port=1 check=tcp check-header=A:hunter2", "--check-header applies to none of the checks"},
		{"", "service=a port=1 check-status=301", "give --check /path too"},
		{"", "service=a port=1 check=/ check-status=2xx,30", `--check-status: "30" is not a status`},
		{"", "stop-signal=KILL", "use TERM, INT, QUIT"},
		{"watch: *", "", `write "*" in quotes`},
		{"", "advertise={{Nope}}", "--advertise: the template is wrong"},
		{"", "service=a port=1 rise=0", "--rise:"},
		{"", "service=a port=1 dubbo-root=off", "give --format curator"},
		{"", "zk=a:b", "--zk: \"a:b\" has a bad port"},
		{"", "session-timeout=10", "with a unit"},
		{"", "dns=8053", "--dns: \"8053\" is not an address"},
		{"", "dns-ttl=1500ms", "whole seconds"},
		{"", "domain=local", "mDNS"},
		{"", "dns-forward=off,127.0.0.1", "one or the other"},
		{"", "dns-forward=127.0.0.1:8053", "own --dns"},
		{"", "dns-to-proxy=* proxy=off", "needs both"},
		{"", "upstream=orders", "orders=127.0.0.1:9001"},
		{"", "dubbo-root=dubbo", "must start with /"},
		{"", "dubbo-root=off curator-root=off", "just one off"},
		{"", "zk-auth-file=app:hunter2", "not the credentials themselves"},
		{"", "zk-tls-cert=a.pem", "give both"},
		{"", "upstream-key=a.pem", "give both"},
		{"", "upstream-cert=testdata/sidecar.yaml upstream-key=testdata/sidecar.yaml", "unencrypted PEM key"},
		{"", "zk-tls-ca=testdata/sidecar.yaml", "no PEM certificate"},
		{"zk: a\n\nwieght: 1", "", `f.yaml:3: unknown key "wieght"; the nearest is "weight"`},
		{"drain_delay: 1s", "", `the nearest is "drain-delay"`},
		{"services:\n  - name: a", "", `f.yaml:2: unknown key "name"; the nearest is "service"`},
		{"services:\n  - {service: a, port: 1, zk: b}", "", "move it out"},
		{"services:\n  - {service: a, port: 1}\n  - {service: a, port: 1}", "", "f.yaml:3: --service \"a\" is given twice"},
		{"services:\n  - {port: 1}", "", "add service: NAME"},
		{"services: [a]", "", "key: value"},
		{"service: a\nport: [1, 2]", "", "f.yaml:2: port: this takes one value"},
		{"zk: []", "", "f.yaml:1: zk: the list is empty"},
		{"check-interval: ['']", "", "f.yaml:1: check-interval: the list is empty"},
		{"state-dir: ~/state", "", "write the whole path"},
		{"upstream: {a: '127.0.0.1:9001', b: '127.0.0.1:9001'}", "", "--upstream a and --upstream b both listen on 127.0.0.1:9001"},
		{"", "admin=localhost:8054", "--proxy and --admin both listen"},
		{"service: a\nport: eighty", "", "f.yaml:2: port: \"eighty\""},
		{"hold: 1s\nhold: 2s", "", `f.yaml:2: "hold" is already on line 1`},
		{"advertise: {{ GetPrivateIP }}", "", "put quotes"},
		{"zk: a\n---\nzk: b", "", "second document"},
		{"a:\n\tb: c", "", "f.yaml:2: this line is indented with a tab"},
		{"```yaml\nzk: a\n```", "", "f.yaml:1: this line is a code fence"},
		{"meta:\n\u00a0\u00a0a: b", "", "f.yaml:2: this line has a no-break space"},
		{strings.Repeat("#\n", maxFile), "", "1 MiB"},
	} {
		_, err := Load(from(t, c.file, strings.Fields(c.settings)...))
		if err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "\n") || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%.60q %s: got %v, want %s", c.file, c.settings, err, c.want)
		}
	}
}

func FuzzFile(f *testing.F) {
	f.Add(sample(f))
	f.Add("services: &a [*a]")
	f.Fuzz(func(t *testing.T, text string) {
		if strings.Contains(text, "{{") || strings.Contains(text, "-file") || strings.Contains(text, "-ca") || strings.Contains(text, "-tls") || strings.Contains(text, "upstream-") {
			t.Skip("it would run a template or read some file of this host")
		}
		if c, err := Load(from(t, text)); err == nil {
			if again := mustLoad(t, from(t, effective(t, c))); len(again.Services) != len(c.Services) {
				t.Errorf("%d services became %d", len(c.Services), len(again.Services))
			}
		}
	})
}

func TestVariablesOfAKubernetesServiceAreNotSettings(t *testing.T) {
	c, err := Load(from(t, "{service: orders, port: 8080}",
		"ZKSIDECAR_PORT=tcp://10.96.0.7:8055", "ZKSIDECAR_ADVERTISE_PORT=udp://10.96.0.8:53", "ZKSIDECAR_CHECK=tcp://127.0.0.1:9"))
	if err != nil || c.Services[0].Port != 8080 || c.Services[0].AdvertisePort != 8080 || c.given["check"].origin != "ZKSIDECAR_CHECK" {
		t.Errorf("got %+v, %v", c, err)
	}
}
