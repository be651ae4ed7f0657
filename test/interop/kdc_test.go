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

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

const (
	realm = "ZK.TEST"
	// serverPrincipal is that of every server here, which the tests reach by address.
	serverPrincipal = "zookeeper/localhost"
)

// kdc is MIT's KDC on a loopback port, for one realm.
type kdc struct {
	*rig.Process
	t                *testing.T
	realm, addr, dir string
	// conf is a krb5.conf that names this KDC.
	conf string
	// serverKeytab is the file that serve gave to a server.
	serverKeytab string
	// env is for the KDC's own programs.
	env []string
}

// krb5Conf writes a krb5.conf for the realms of some KDCs. Nothing is looked up in DNS.
func krb5Conf(t *testing.T, kdcs ...*kdc) string {
	text := "[libdefaults]\ndefault_realm = " + kdcs[0].realm +
		"\ndns_lookup_kdc = false\ndns_lookup_realm = false\ndns_canonicalize_hostname = false\nrdns = false\n[realms]\n"
	for _, k := range kdcs {
		text += fmt.Sprintf("%s = {\nkdc = %s\n}\n", k.realm, k.addr)
	}
	return rig.TempFile(t, "krb5.conf", text)
}

// startKDC starts a KDC. A wrapper such as faketime goes in front of its command.
func startKDC(t *testing.T, realm string, wrapper ...string) *kdc {
	k := &kdc{t: t, realm: realm, addr: zktest.Addr(t), dir: t.TempDir()}
	k.conf = krb5Conf(t, k)
	k.env = []string{"KRB5_CONFIG=" + k.conf, "KRB5_KDC_PROFILE=" + rig.TempFile(t, "kdc.conf", fmt.Sprintf(`[realms]
%s = {
kdc_listen = %s
kdc_tcp_listen = %[2]s
database_name = %s/principals
key_stash_file = %[3]s/stash
max_renewable_life = 1d
}
[logging]
kdc = FILE:%[3]s/log
`, realm, k.addr, k.dir))}
	k.run("kdb5_util", "create", "-s", "-P", "master")
	k.Process = rig.NewProcess(t, append(wrapper, zktest.NeedProgram(t, "krb5kdc"), "-n")...)
	k.Env = k.env
	k.start()
	return k
}

func (k *kdc) start() {
	k.Start()
	zktest.Eventually(k.t, "the KDC listens", func() bool {
		conn, err := net.Dial("tcp", k.addr)
		return err == nil && conn.Close() == nil
	})
}

func (k *kdc) run(program string, args ...string) {
	k.t.Helper()
	rig.Output(k.t, "env", slices.Concat(k.env, []string{zktest.NeedProgram(k.t, program)}, args)...)
}

func (k *kdc) admin(command string) {
	k.t.Helper()
	k.run("kadmin.local", strings.Fields(command)...)
}

// add makes a principal, with options for kadmin, and returns its keytab.
func (k *kdc) add(name, options string) (keytab string) {
	k.t.Helper()
	keytab = filepath.Join(k.t.TempDir(), "keytab")
	k.admin("addprinc -randkey " + options + " " + name)
	k.newKey(name, keytab)
	return keytab
}

// newKey gives a principal a new key, and adds that to a keytab.
func (k *kdc) newKey(name, keytab string) { k.admin("ktadd -k " + keytab + " " + name) }

// issued counts the tickets for ZooKeeper that the KDC has given out.
func (k *kdc) issued() (count int) {
	log, _ := os.ReadFile(k.dir + "/log")
	for line := range strings.Lines(string(log)) {
		if strings.Contains(line, "ISSUE") && strings.Contains(line, " for "+serverPrincipal) {
			count++
		}
	}
	return count
}

// serve makes a server take tickets of this realm.
func (k *kdc) serve(server zktest.Options) zktest.Options {
	k.serverKeytab = k.add(serverPrincipal, "")
	server.JVMFlags = append(server.JVMFlags, "-Djava.security.krb5.conf="+k.conf)
	return withJAAS(k.t, server, fmt.Sprintf(
		`com.sun.security.auth.module.Krb5LoginModule required useKeyTab=true storeKey=true isInitiator=false keyTab=%q principal="%s@%s"`,
		k.serverKeytab, serverPrincipal, k.realm))
}

func withJAAS(t *testing.T, server zktest.Options, module string) zktest.Options {
	server.JVMFlags = append(server.JVMFlags, "-Xmx128m", "-Dzookeeper.authProvider.1=org.apache.zookeeper.server.auth.SASLAuthenticationProvider",
		"-Djava.security.auth.login.config="+rig.TempFile(t, "jaas.conf", "Server {\n"+module+";\n};\n"))
	return server
}

// kerberosFlags log in with a keytab, or with the cache if that is empty.
func kerberosFlags(keytab string, more ...string) []string {
	return append([]string{"--zk-sasl=kerberos", "--zk-server-principal=" + serverPrincipal, "--zk-keytab=" + keytab}, more...)
}
