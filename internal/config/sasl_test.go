package config

import (
	"slices"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/session/sasl"
)

func TestSASLDigestKeepsThePasswordOffTheWire(t *testing.T) {
	auth := "zk-auth-file=" + writeFile(t, "\ufeffblue:pa55:w0rd\r\n")
	c := mustLoad(t, from(t, "", "zk-sasl=DIGEST-MD5", auth))
	if c.Session.Auth != "" || c.Session.SASL != (sasl.Digest{User: "blue", Password: "pa55:w0rd"}) {
		t.Errorf("the session has %+v", c.Session)
	}
	if got := c.NeedRestart(mustLoad(t, from(t, "", auth))); !slices.Equal(got, []string{"zk-sasl"}) {
		t.Errorf("a restart is needed for %v", got)
	}
}

func TestBadSASLSettings(t *testing.T) {
	conf := "KRB5_CONFIG=" + writeFile(t, "[libdefaults]\ndns_lookup_kdc = false\n")
	for cause, settings := range map[string][]string{
		"not a SASL mechanism":    {"zk-sasl=plain"},
		"give --zk-auth-file":     {"zk-sasl=digest"},
		"give --zk-sasl kerberos": {"zk-keytab=/k"},
		"are for Kerberos":        {"zk-sasl=digest", "zk-principal=blue"},
		"not a principal":         {"zk-sasl=kerberos", "zk-principal=@ACME"},
		"--zk-keytab: open":       {"zk-sasl=kerberos", "zk-keytab=" + t.TempDir() + "/missing", conf},
		"is not a file":           {"zk-sasl=kerberos", "KRB5CCNAME=KCM:", conf},
		"in KRB5_CONFIG":          {"zk-sasl=kerberos", "KRB5_CONFIG=" + t.TempDir() + "/missing"},
	} {
		if _, err := Load(from(t, "", settings...)); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v: got %v, want %q", settings, err, cause)
		}
	}
	if c := mustLoad(t, from(t, "zk-sasl: kerberos\nzk-keytab: /k\n", "zk-sasl=off")); c.Session.SASL != nil {
		t.Error("off did not override the file")
	}
}
