package kerberos

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"
)

const sampleConf = `[libdefaults]
	default_realm = ACME.TEST # ours
	dns_lookup_kdc = No
	dns_canonicalize_hostname = fallback
	clockskew = 600
; a comment
[realms]*
	ACME.TEST = {
		kdc = one.acme.test
		auth_to_local_names = {
			kdc = not-a-server
		}
		kdc* = "[::1]:750"
		auth_to_local = RULE:[2:$1](^.{3}$)s/@.*//
	}*
	OTHER.TEST =
	{
		kdc = tcp/::1
	}
[domain_realm]
	.acme.test = ACME.TEST
	lab.acme.test = OTHER.TEST
`

func write(t *testing.T, dir, name, text string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func confOf(t *testing.T, text string) *krb5Conf {
	t.Helper()
	conf, err := loadConf(write(t, t.TempDir(), "krb5.conf", text))
	if err != nil {
		t.Fatal(err)
	}
	return conf
}

func wantError(t *testing.T, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Errorf("got %v, want %q", err, words)
	}
}

func TestConfAsPeopleSaveIt(t *testing.T) {
	for _, text := range []string{sampleConf, "\ufeff" + strings.ReplaceAll(sampleConf, "\n", "\r\n"), strings.TrimSpace(sampleConf)} {
		conf := confOf(t, text)
		if conf.first("libdefaults", "default_realm") != "ACME.TEST" || conf.findsKDCsInDNS() || conf.clockSkew() != 10*time.Minute {
			t.Fatalf("read %q", conf.values)
		}
		for realm, want := range map[string]string{"ACME.TEST": "[one.acme.test:88 [::1]:750]", "OTHER.TEST": "[[::1]:88]"} {
			if got, err := (&kdcClient{conf: conf}).locate(t.Context(), realm); fmt.Sprint(got) != want {
				t.Errorf("the KDCs of %s are %v: %v", realm, got, err)
			}
		}
	}
}

func TestConfIncludes(t *testing.T) {
	dir, included := t.TempDir(), t.TempDir()
	naming := func(kdc string) string { return "[realms]\nR = {\nkdc = " + kdc + "\n}\n" }
	for _, name := range []string{"a_1", "b.conf", "b.conf.rpmsave", ".hidden.conf", "c~"} {
		write(t, included, name, naming(name))
	}
	first := write(t, dir, "first", "includedir "+included+"/\n"+naming("first")+"include "+write(t, dir, "extra", naming("extra")))
	conf, err := loadConf(first + ":" + dir + "/missing:" + write(t, dir, "second", naming("second")))
	if err != nil {
		t.Fatal(err)
	}
	if got := conf.kdcs("R"); !slices.Equal(got, []string{"a_1", "b.conf", "first", "extra", "second"}) {
		t.Errorf("the KDCs are %q", got)
	}

	for path, cause := range map[string]string{
		dir + "/missing": "does not exist",
		write(t, dir, "loop", "include "+dir+"/loop"):       "include each other",
		write(t, dir, "dangling", "include "+dir+"/absent"): "dangling:1: open " + dir + "/absent",
		write(t, dir, "typo", "[libdefaults]\nrdns false"):  "typo:2: this is not",
	} {
		_, err := loadConf(path)
		wantError(t, err, cause)
	}
}

func TestServerPrincipal(t *testing.T) {
	conf := confOf(t, sampleConf)
	for _, c := range []struct{ pattern, host, want string }{
		{"zookeeper/_HOST", "ZK1.acme.test.", "zookeeper/zk1.acme.test@ACME.TEST"},
		{"zookeeper/_HOST", "zk1.lab.acme.test", "zookeeper/zk1.lab.acme.test@OTHER.TEST"},
		{"zookeeper/_HOST", "zk1", "zookeeper/zk1@OURS.TEST"},
		{"zk/all.acme.test", "127.0.0.1", "zk/all.acme.test@ACME.TEST"},
		{"zk/_HOST@GIVEN.TEST", "zk1.acme.test", "zk/zk1.acme.test@GIVEN.TEST"},
	} {
		if got := serverPrincipal(c.pattern, c.host, "OURS.TEST", conf); got.String() != c.want {
			t.Errorf("%+v: got %s", c, got)
		}
	}
}

func FuzzParseConf(f *testing.F) {
	f.Add(sampleConf)
	f.Add("includedir /a\n[x]\n}\n=\n")
	f.Fuzz(func(t *testing.T, text string) {
		read := func(text string) string {
			conf := &krb5Conf{values: map[relation][]string{}}
			err := conf.parse(text, func(string) error { return nil })
			return fmt.Sprint(conf.values, conf.clockSkew(), conf.realmOf("a.b"), err)
		}
		if unix, windows := read(text), read(strings.ReplaceAll(text, "\n", "\r\n")); unix != windows {
			t.Errorf("with LF: %s\nwith CRLF: %s", unix, windows)
		}
	})
}
