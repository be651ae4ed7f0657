//go:build machines

package machines

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/zktest"
)

const settingsFile = "/etc/zksidecar/zksidecar.yaml"

// putPackage copies the .deb of `make dist` to /opt/zksidecar.deb. It is purged when the test ends.
func putPackage(t *testing.T) {
	t.Helper()
	matches, _ := filepath.Glob(checkout(t, "dist/*linux_amd64.deb"))
	if len(matches) != 1 {
		zktest.Need(t, fmt.Errorf("the packages are %q; run `make dist`", matches))
	}
	put(t, "/opt/zksidecar.deb", read(t, matches[0]))
	onCleanup(t, `journalctl --no-pager -n 60 -u zksidecar -u billing -u caller; systemctl stop billing
		rm -rf /etc/systemd/system/billing.service* /usr/local/bin/zksidecar; dpkg --purge zksidecar; userdel zksidecar`)
}

// The steps are a host's life in order, and each needs those before it.
func TestPackageUnderSystemd(t *testing.T) {
	putPackage(t)
	zk := newRegistry(t)
	const billing = guestIP + ":8081"
	const journal = "journalctl -o cat _PID=$(systemctl show -P MainPID zksidecar)"
	step := func(name string, body func(*testing.T)) {
		if !t.Run(name, body) {
			t.FailNow()
		}
	}

	step("the settings are private", func(t *testing.T) {
		wantText(t, sh(t, "dpkg -i /opt/zksidecar.deb; stat -c '%a %U' "+settingsFile), "600 zksidecar")
		sh(t, fmt.Sprintf(`sed -i 's,^zk: .*,zk: %s,; /^#services:/,$s/^#//' %s
			printf 'admin: 127.0.0.1:9055\ndrain-delay: 1s\n' >>%[2]s`, zk.connect, settingsFile))
		sh(t, "chown root: "+settingsFile) // as many tools leave it, and it must start all the same
	})

	step("callers start after the sidecar", func(t *testing.T) {
		put(t, "/etc/systemd/system/billing.service.d/zksidecar.conf", read(t, checkout(t, "examples/systemd/billing.service.d/zksidecar.conf")))
		put(t, "/etc/systemd/system/billing.service", "[Service]\nUser=nobody\nExecStart="+install(t, "examples/orders")+" -listen :8081\n")
		// It knows nothing of zksidecar.service, and needs it when it starts and when it stops.
		put(t, "/run/systemd/system/caller.service", `[Unit]
After=nss-lookup.target
[Service]
Type=oneshot
RemainAfterExit=yes
DynamicUser=yes
ExecStart=zksidecar probe
ExecStop=sh -c 'sleep 3; zksidecar probe'
`)
		// This starts and stops them in one transaction, as a boot and a shutdown do.
		put(t, "/run/systemd/system/host.target", `[Unit]
Wants=caller.service zksidecar.service
PropagatesStopTo=caller.service zksidecar.service nss-lookup.target
`)
		sh(t, `systemctl enable zksidecar; systemctl stop nss-lookup.target; systemctl start host.target; systemctl is-active caller
			systemctl stop host.target; systemctl stop caller zksidecar; [ $(systemctl show -P Result caller) = success ]
			systemctl start zksidecar billing`)
		zk.awaitInstances("billing", billing)
	})

	step("commands follow a moved API", func(t *testing.T) {
		sh(t, "sed -i s/9055/9056/ "+settingsFile+"; chown root: "+settingsFile+"; systemctl reload zksidecar")
		wantText(t, sh(t, "stat -c %a "+settingsFile), "600")
		awaitReply(t, "http://127.0.0.1:9056/healthz", "ok")
		wantText(t, sh(t, "setpriv --reuid nobody zksidecar status"), "billing is getting traffic")
	})

	step("the drop-in drains until the next start", func(t *testing.T) {
		wantText(t, sh(t, "systemctl stop billing; zksidecar status"), "drain")
		if left := zk.instances("billing"); len(left) > 0 {
			t.Errorf("it has stopped while registered: %v", left)
		}
		sh(t, "systemctl start billing")
		zk.awaitInstances("billing", billing)
	})

	step("the journal has priorities, and the status has the headline", func(t *testing.T) {
		awaitOutput(t, "systemctl status -n 0 zksidecar", `Status: "billing is getting traffic`)
		zk.relay.Cut()
		awaitOutput(t, journal+" -p 4..4", "level=WARN")
		if lines := sh(t, journal+" -p 6..6"); !regexp.MustCompile(`\A(level=INFO .*\n?)+\z`).MatchString(lines) {
			t.Errorf("the lines of priority 6 are:\n%s", lines)
		}
	})

	step("an upgrade says which binary runs", func(t *testing.T) {
		zk.awaitInstances("billing", billing)
		wantText(t, sh(t, "ln "+install(t, "cmd/zksidecar")+" /usr/local/bin/zksidecar; zksidecar upgrade"),
			"has not changed: the sidecar runs /usr/bin/zksidecar", "This command is /usr/local/bin/zksidecar")
		before := sh(t, "rm /usr/local/bin/zksidecar; systemctl show -P MainPID zksidecar")
		wantText(t, sh(t, "dpkg -i /opt/zksidecar.deb"), "serves, and "+before+" exits")
		sh(t, "zksidecar maint on")
		awaitOutput(t, "systemctl show -P StatusText zksidecar", "maintenance")
	})

	step("remove stops it, and purge leaves nothing", func(t *testing.T) {
		wantText(t, sh(t, "dpkg --remove zksidecar; systemctl show -p ActiveState zksidecar; ! pgrep -x zksidecar; ls "+settingsFile), "ActiveState=inactive")
		if left := sh(t, "dpkg --purge zksidecar >/dev/null; find /etc /var/lib /run -maxdepth 4 -name 'zksidecar*' ! -name zksidecar.conf"); left != "" {
			t.Errorf("purging left:\n%s", left)
		}
	})
}

// Release 264c79b ran as a dynamic user, with settings that all could read, and no file with its address.
func TestPackageUpgradesAServiceWithADynamicUser(t *testing.T) {
	putPackage(t)
	zk := newRegistry(t)
	output := sh(t, fmt.Sprintf(`rm -rf /opt/earlier; dpkg-deb --raw-extract /opt/zksidecar.deb /opt/earlier; cd /opt/earlier
		rm DEBIAN/p* DEBIAN/md5sums; sed -i 's/^Version: .*/Version: 0~/' DEBIAN/control
		sed -i '/ADMIN_FILE\|RuntimeDirectory/d' lib/systemd/system/zksidecar.service; chmod 644 .%[1]s
		dpkg-deb -Znone --build . /opt/earlier.deb; dpkg -i /opt/earlier.deb
		printf 'zk: %[2]s\ndns-forward: "off"\nadmin: 127.0.0.1:9055\n' >%[1]s
		systemctl daemon-reload; systemctl start zksidecar; zksidecar ready --wait 2m --config %[1]s
		dpkg -i /opt/zksidecar.deb; systemctl reload zksidecar`, settingsFile, zk.connect))
	wantText(t, output, "serves, and", "dpkg-reconfigure zksidecar")

	// This runs the script as dpkg-reconfigure does.
	output = sh(t, "systemctl stop zksidecar; /var/lib/dpkg/info/zksidecar.postinst configure 1; systemctl start zksidecar; zksidecar probe; stat -c '%a %U' "+settingsFile)
	if !strings.HasSuffix(output, "600 zksidecar") {
		t.Errorf("the settings are %s", output)
	}
}
