//go:build dist

package dist

import (
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/zksidecar/zksidecar/test/rig"
	"github.com/zksidecar/zksidecar/test/zktest"
)

// Each validator must also refuse the file with one mistake in it, or a pass
// would prove nothing.
func TestValidators(t *testing.T) {
	// systemd-analyze wants the programs to exist, and any does for that.
	systemd := `sed -i -E 's,^(Exec\w+=-?)zksidecar,\1/bin/true,' "$1"; systemd-analyze verify --recursive-errors=no "$1" 2>&1 | (! grep .)`
	dropIn := `(printf '[Service]\nExecStart=/bin/true\n'; cat "$1") >billing.service; set billing.service; ` + systemd
	for _, c := range []struct{ file, program, script, right, wrong string }{
		{"examples/docker/Dockerfile", "dockerfile-utils", `dockerfile-utils lint "$1" | (! grep .)`, "--interval", "--intervall"},
		{"examples/docker/labels.yaml", "compose-go", `sed -i 's/${DOCKER_GID[^}]*}/999/' "$1"; compose-go "$1"`, "network_mode", "network_mod"},
		{"examples/docker/compose.yaml", "compose-go", `compose-go "$1"`, "stop_grace_period", "stop_grace"},
		{"examples/docker/beside.yaml", "compose-go", `compose-go "$1"`, "network_mode", "network"},
		{"examples/kubernetes/orders.yaml", "kubernetes-validate", `kubernetes-validate --strict "$1"`, "restartPolicy", "restart"},
		{"examples/systemd/zksidecar.service", "systemd-analyze", systemd, "StateDirectory", "StateDir"},
		{"examples/systemd/orders.service", "systemd-analyze", systemd, "=mixed", "=mix"},
		{"examples/systemd/billing.service.d/zksidecar.conf", "systemd-analyze", dropIn, "ExecStartPost", "ExecPostStart"},
		{"internal/admin/openapi.yaml", "openapi-spec-validator", `openapi-spec-validator "$1"`, "in: query", "in: url"},
	} {
		t.Run(c.file, func(t *testing.T) {
			t.Parallel()
			zktest.NeedProgram(t, c.program)
			validate := func(content string) ([]byte, error) {
				path := rig.TempFile(t, filepath.Base(c.file), content)
				cmd := exec.CommandContext(t.Context(), "sh", "-ec", c.script, "sh", path)
				cmd.Dir = filepath.Dir(path)
				return cmd.CombinedOutput()
			}
			content := read(t, checkout(t, c.file))
			if output, err := validate(content); err != nil {
				t.Errorf("%v\n%s", err, output)
			}
			if _, err := validate(strings.Replace(content, c.right, c.wrong, 1)); err == nil {
				t.Errorf("%s lets %q pass", c.program, c.wrong)
			}
		})
	}
}
