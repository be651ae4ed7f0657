package config

import (
	"cmp"
	"os"
	"strings"
)

// adminFileVariable names a file in which a sidecar keeps the address of its local API. Commands
// need it where they cannot see the sidecar's flags, may not read its settings, or are to reload
// settings that move the address.
const adminFileVariable = "ZKSIDECAR_ADMIN_FILE"

// packagedAdminFile is that file of zksidecar.service.
const packagedAdminFile = "/run/zksidecar/admin"

// AdminFile is where a sidecar is to write the address of its local API, or empty.
func (src Sources) AdminFile() string { return src.getenv(adminFileVariable) }

// FindingSidecar returns the sources for a command that calls a running sidecar. --admin and
// its variable come first, then the AdminFile, then --config, and then the packaged sidecar.
func (src Sources) FindingSidecar() Sources {
	if src.overrides()["admin"].values != nil || src.AdminFile() == "" && src.File != "" {
		return src
	}
	text, _ := os.ReadFile(cmp.Or(src.AdminFile(), packagedAdminFile)) // missing if no such sidecar runs
	if address := strings.TrimSpace(string(text)); address != "" {
		src.Flags = append([]Flag{{"admin", address}}, src.Flags...)
	}
	return src
}
