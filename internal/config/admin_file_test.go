package config

import "testing"

func TestACommandFindsTheSidecarThroughItsFile(t *testing.T) {
	const settings = "admin: 127.0.0.1:1"
	written := adminFileVariable + "=" + writeFile(t, "127.0.0.1:2\n")
	for want, src := range map[uint16]Sources{
		1: from(t, settings, adminFileVariable+"="+t.TempDir()+"/missing"),
		2: from(t, settings, written),
		3: from(t, settings, written, "ZKSIDECAR_ADMIN=127.0.0.1:3"),
		4: from(t, settings, written, "admin=127.0.0.1:4"),
	} {
		if c, err := LoadGroups(src.FindingSidecar(), Admin); err != nil || c.Admin.Port() != want {
			t.Errorf("want port %d, got %+v, %v", want, c, err)
		}
	}
}
