//go:build interop

package interop

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/zksidecar/zksidecar/internal/api"
	"github.com/zksidecar/zksidecar/session"
	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// debianConf is the krb5.conf that Debian ships. Our realm is not in it, so its KDCs are never asked.
const debianConf = "/usr/share/kerberos-configs/krb5.conf.template"

// redHatConf has the settings of RHEL's and Fedora's krb5.conf. The realm is in the included directory.
const redHatConf = `includedir %s/

[logging]
    default = FILE:/var/log/krb5libs.log

[libdefaults]
    dns_lookup_realm = false
    ticket_lifetime = 24h
    renew_lifetime = 7d
    rdns = false
    pkinit_anchors = FILE:/etc/pki/tls/certs/ca-bundle.crt
    spake_preauth_groups = edwards25519
    dns_canonicalize_hostname = fallback
    qualify_shortname = ""
    default_ccache_name = KEYRING:persistent:%%{uid}

[realms]
# EXAMPLE.COM = {
# }

[domain_realm]
`

func startKerberized(t *testing.T, server zktest.Options) (k *kdc, addr string) {
	k = startKDC(t, realm)
	server.Config = []string{requireSASL}
	return k, zktest.Start(t, k.serve(server)).ConnectString()
}

func TestKerberosLogins(t *testing.T) {
	t.Parallel()
	onBothVersions(t, func(t *testing.T, server zktest.Options) {
		k, addr := startKerberized(t, server)
		conf := func(paths ...string) []string { return []string{"KRB5_CONFIG=" + strings.Join(paths, ":")} }
		cache := func(name string) []string { return append(conf(k.conf), "KRB5CCNAME="+name) }
		ours, dir := conf(k.conf), t.TempDir()
		blue := k.add("blue", "+requires_preauth")
		k.run("kinit", "-k", "-t", blue, "-c", dir+"/cache", "blue")
		k.run("kinit", "-k", "-t", blue, "-c", "DIR:"+dir+"/caches", "blue")

		gone, locked := k.add("gone", ""), k.add("locked", "-allow_tix")
		k.admin("delprinc -force gone")
		outdated, outdatedPreauth := k.add("old", ""), k.add("older", "+requires_preauth")
		k.admin("cpw -randkey old")
		k.admin("cpw -randkey older")
		rotated := k.add("rotated", "+requires_preauth")
		k.newKey("rotated", rotated)
		k.add("zookeeper/other", "")
		k.admin("addprinc -randkey +requires_preauth sha2")
		k.admin("ktadd -k " + dir + "/sha2 -e aes256-cts-hmac-sha384-192 sha2")

		partner := startKDC(t, "PARTNER.TEST")
		for _, side := range []*kdc{k, partner} {
			side.admin("addprinc -pw trust krbtgt/" + realm + "@PARTNER.TEST")
		}
		ahead := startKDC(t, realm, zktest.NeedProgram(t, "faketime"), "-f", "+1h")
		silent, err := net.Listen("tcp", "127.0.0.1:0")
		must(t, err)
		defer silent.Close()
		at := func(addr string) string { return krb5Conf(t, &kdc{realm: realm, addr: addr}) }
		redHat := rig.TempFile(t, "krb5.conf", fmt.Sprintf(redHatConf, filepath.Dir(k.conf)))
		_, port, _ := net.SplitHostPort(addr)

		tryLogins(t, addr,
			login{"by the server's name", ours, []string{"--zk-sasl=kerberos", "--zk-keytab", blue, "--zk-principal=blue@" + realm, "--zk=LocalHost:" + port}, ""},
			login{"a cache", cache("FILE:" + dir + "/cache"), kerberosFlags(""), ""},
			login{"a directory of caches", cache("DIR:" + dir + "/caches"), kerberosFlags(""), ""},
			login{"a keytab with an old key too", ours, kerberosFlags(rotated), ""},
			login{"a SHA-2 key", ours, kerberosFlags(dir + "/sha2"), ""},
			login{"Debian's krb5.conf", conf(k.conf, debianConf), kerberosFlags(blue), ""},
			login{"Red Hat's krb5.conf", conf(redHat), kerberosFlags(blue), ""},
			login{"the first KDCs are away", conf(at(zktest.Addr(t)), at(silent.Addr().String()), k.conf), kerberosFlags(blue), ""},
			login{"a user of another realm", conf(krb5Conf(t, partner, k)),
				kerberosFlags(partner.add("guest", ""), "--zk-server-principal="+serverPrincipal+"@"+realm), ""},

			login{"no SASL", ours, nil, "give --zk-sasl if it requires SASL"},
			login{"wrong mechanism", ours, digestFlags(t, "blue:"+password), "give --zk-sasl kerberos"},
			login{"unknown principal", ours, kerberosFlags(gone), "does not know our principal gone@" + realm},
			login{"locked principal", ours, kerberosFlags(locked), "is locked"},
			login{"outdated keytab", ours, kerberosFlags(outdated), "export the keytab again"},
			login{"outdated keytab, with pre-authentication", ours, kerberosFlags(outdatedPreauth), "export the keytab again"},
			login{"unknown server", ours, []string{"--zk-sasl=kerberos", "--zk-keytab", blue}, "does not know the server's principal zookeeper/127.0.0.1@"},
			login{"another server's ticket", ours, kerberosFlags(blue, "--zk-server-principal=zookeeper/other"), "refused our ticket for zookeeper/other@"},
			login{"clock skew", conf(ahead.conf), kerberosFlags(ahead.add("blue", "")), "clock skew"},
			login{"clock skew, with pre-authentication", conf(ahead.conf), kerberosFlags(ahead.add("red", "+requires_preauth")), "clock skew"},
			login{"no cache", cache(dir + "/missing"), kerberosFlags(""), "there is no Kerberos cache"},
			login{"another user's cache", cache(dir + "/cache"), kerberosFlags("", "--zk-principal=red"), `is for "blue@`},
			login{"Red Hat's cache", append(conf(redHat), "KRB5CCNAME="), kerberosFlags(""), "is not a file; set KRB5CCNAME"},
			login{"a silent KDC", conf(at(silent.Addr().String())), kerberosFlags(blue), "no KDC of " + realm + " answers"},
			login{"a realm that is not configured", conf(partner.conf), kerberosFlags(blue), "names no KDC for the realm " + realm},
		)
	})
}

func startKerberosSidecar(t *testing.T, connect string, flags []string, env ...string) *rig.Sidecar {
	sidecar := rig.NewSidecar(t, connect, slices.Concat(rig.StartService(t, "127.0.0.11").Flags("orders", "--session-timeout=30s"), rig.Fast, flags)...)
	sidecar.Env = append(sidecar.Env, env...)
	sidecar.Start()
	return sidecar
}

func TestKerberosPastATicketsLifetime(t *testing.T) {
	t.Parallel()
	together(t, map[string]func(*testing.T){"a keytab": testKeytabPastALifetime, "a cache": testCacheThatChanges})
}

func testKeytabPastALifetime(t *testing.T) {
	const lifetime = 10 * time.Second
	onBothVersions(t, func(t *testing.T, server zktest.Options) {
		k, addr := startKerberized(t, server)
		keytab := k.add("blue", "+requires_preauth -maxlife "+lifetime.String())
		// Two names, as for two servers, each need a ticket.
		first, second := zktest.NewRelayAt(t, "127.0.0.1:0", addr), zktest.NewRelayAt(t, "127.0.0.2:0", addr)
		sidecar := startKerberosSidecar(t, first.Addr+","+second.Addr, kerberosFlags(keytab), "KRB5_CONFIG="+k.conf)
		sidecar.AwaitPhase(api.Registered)
		if sidecar.Status().Session.Server == second.Addr {
			first, second = second, first
		}

		// Tickets are renewed ahead of need, also with a new key, and also for the server not in use.
		k.newKey("blue", keytab)
		time.Sleep(lifetime)
		issued := k.issued()
		zktest.Eventually(t, "both tickets are renewed", func() bool { return k.issued() >= issued+2 })
		k.Kill()
		reconnect(t, sidecar, first.Refuse)

		// An open connection outlasts its ticket. A new one has to wait for the KDC.
		connections := sidecar.Status().Session.Connections
		time.Sleep(lifetime)
		sidecar.AwaitOutput("cannot renew a Kerberos ticket")
		awaitWrite(t, sidecar)
		if sidecar.Status().Session.Connections != connections {
			t.Error("the connection ended with its ticket")
		}
		reconnect(t, sidecar, func() {
			second.Cut()
			awaitProblem(t, sidecar, "no KDC of "+realm+" answers")
			k.start()
		})
		sidecar.Upgrade()
		awaitWrite(t, sidecar)
		sidecar.AwaitPhase(api.Registered)
	})
}

func testCacheThatChanges(t *testing.T) {
	const lifetime = 10 * time.Second
	k, addr := startKerberized(t, zktest.Options{})
	keytab, cache, relay := k.add("blue", ""), filepath.Join(t.TempDir(), "cache"), zktest.NewRelay(t, addr)
	env := []string{"KRB5_CONFIG=" + k.conf, "KRB5CCNAME=" + cache}
	sidecar := startKerberosSidecar(t, relay.Addr, kerberosFlags(""), env...)
	awaitProblem(t, sidecar, "there is no Kerberos cache")
	if got := sidecar.Command("doctor", "--json"); got.Status != 1 || !strings.Contains(got.Stdout, "run kinit") {
		t.Errorf("the doctor says %+v", got)
	}
	must(t, os.WriteFile(cache, []byte{5, 4, 0, 12}, 0o600)) // as kinit has begun it
	awaitProblem(t, sidecar, "is damaged")

	k.run("kinit", "-k", "-t", keytab, "-c", cache, "-l", lifetime.String(), "blue")
	sidecar.AwaitPhase(api.Registered)
	time.Sleep(lifetime)
	tryLogins(t, addr, login{"an expired cache", env, kerberosFlags(""), "expired at"})
	if state := sidecar.Status().Session.State; state != session.Connected {
		t.Errorf("with an expired cache the sidecar is %s", state)
	}
	reconnect(t, sidecar, func() {
		relay.Cut()
		awaitProblem(t, sidecar, "expired at")
		k.run("kinit", "-k", "-t", keytab, "-c", cache, "blue")
	})

	// The server gets a new key and loses the old one, for which our ticket was made.
	must(t, os.Remove(k.serverKeytab))
	k.newKey(serverPrincipal, k.serverKeytab)
	reconnect(t, sidecar, relay.Cut)
}
