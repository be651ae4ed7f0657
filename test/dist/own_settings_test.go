//go:build dist

package dist

import (
	"strings"
	"testing"
)

// Functions stand in for the commands that need a host with the package.
func TestSettingsAreGivenOnlyToTheUserOfTheUnit(t *testing.T) {
	const script = `user=$2
		grep() { true; }
		setpriv() { false; }
		systemctl() { echo "$user"; }
		chown() { echo "chown $1"; }
		ZKSIDECAR_CONFIG=$1
		. "$1"`
	for user, want := range map[string]bool{"": true, "zksidecar": true, "root": false, "app": false} {
		if output := shell(t, t.TempDir(), script, checkout(t, "scripts/deb/own-settings"), user); strings.Contains(output, "chown zksidecar") != want {
			t.Errorf("with User=%s, it says %q", user, output)
		}
	}
}
