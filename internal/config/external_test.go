package config

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func loadYAML(t *testing.T, text string) (*Config, error) {
	file := filepath.Join(t.TempDir(), "sidecar.yaml")
	if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return Load(Sources{File: file, LookupEnv: func(string) (string, bool) { return "", false }})
}

func TestExternalAndExclusiveBelongToOneEntry(t *testing.T) {
	c, err := loadYAML(t, `
advertise: 127.0.0.9
service: db
external: DB.example.com.:5432
exclusive: true
services:
- {service: web, port: 80}
- {service: cache, external: a.example.com:6379}
- {service: cache, external: b.example.com:6379}
- {service: cache, external: "[fd00::5]:6379"}
`)
	if err != nil {
		t.Fatal(err)
	}
	for i, want := range []string{"db.example.com", "127.0.0.9", "a.example.com", "b.example.com", "fd00::5"} {
		if s := c.Services[i]; s.host() != want || s.Exclusive != (i == 0) || s.Port == 0 || s.AdvertisePort != s.Port {
			t.Errorf("entry %d should be at %s: %+v", i, want, s)
		}
	}
}

func TestBadExternal(t *testing.T) {
	for text, want := range map[string]string{
		"{service: a, external: db}":                                                 "not HOST:PORT",
		"{service: a, external: 'db:http'}":                                          "the port is not a number",
		"{service: a, external: 'db:0'}":                                             "no caller can connect",
		"{service: a, external: '0.0.0.0:1'}":                                        "no caller can connect",
		"{service: a, external: '10.0.0.256:1'}":                                     "neither an IP address nor a host name",
		"{service: a, external: 'a,b:1'}":                                            "neither an IP address nor a host name",
		"{service: a, external: 'redis://me:hunter2@db:1'}":                          "only the host and port",
		"{service: a, external: 'db:1', port: 1}":                                    "remove --port",
		"{external: 'db:1'}":                                                         "give --service too",
		"{exclusive: true, services: [{service: a, port: 1}]}":                       "give --service too",
		"services: [{service: a, external: 'db:1'}, {service: a, external: 'DB:1'}]": "given twice",
	} {
		if _, err := loadYAML(t, text); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "hunter2") {
			t.Errorf("%s: got %v, want %q", text, err, want)
		}
	}
}
