package state

import (
	"errors"
	"fmt"
	"io/fs"
	"net/netip"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Maintenance is an operator's order to keep a service, or all of a sidecar's, out of the registry.
type Maintenance struct {
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
	// Except names the services for which an order for all has been ended.
	Except []string `json:"except,omitempty"`
}

// Flag is a file whose presence means maintenance. Sidecars can share a state directory, so
// a flag says whose it is: that of one service, or of all services of the sidecar at Admin.
type Flag struct {
	// Dir is the state directory, or empty if there is none.
	Dir string `json:"-"`
	// Environment is empty in the flags of earlier releases, which apply in every environment.
	Environment string         `json:"environment,omitempty"`
	Service     string         `json:"service,omitempty"`
	Port        uint16         `json:"port,omitempty"`
	Admin       netip.AddrPort `json:"admin,omitzero"`
}

type maintenanceFile struct {
	header
	Flag
	Maintenance
}

func (f Flag) path() string {
	name := fmt.Sprintf("%s-%d", fileName(f.Service), f.Port)
	if f.Service == "" {
		name = "host-" + fileName(f.Admin.String())
	}
	if f.Environment != "" {
		name += "@" + fileName(f.Environment)
	}
	return filepath.Join(f.Dir, "maintenance", name+".json")
}

// forms lists the flag, and then the same flag as an earlier release saved it.
func (f Flag) forms() []Flag {
	if f.Dir == "" {
		return nil
	}
	earlier := f
	earlier.Environment = ""
	return []Flag{f, earlier}
}

// Load returns the maintenance, or nil. A file that is there and cannot be read still
// counts as one, and comes with the error.
func (f Flag) Load() (*Maintenance, error) {
	for _, form := range f.forms() {
		if _, err := os.Stat(form.path()); err != nil {
			continue
		}
		file, err := read[maintenanceFile](form.path())
		if err == nil && form != f {
			// With this copy, `maint off` in another environment does not end it here.
			_ = f.Save(&file.Maintenance) // if this fails, the earlier file still applies
		}
		return &file.Maintenance, err
	}
	return nil, nil
}

// Save stores the maintenance, or removes it if m is nil.
func (f Flag) Save(m *Maintenance) error {
	switch {
	case m == nil:
		return f.remove()
	case f.Dir == "":
		return errors.New("there is no state directory")
	default:
		return write(f.path(), maintenanceFile{header{version}, f, *m})
	}
}

func (f Flag) remove() (failures error) {
	for _, form := range f.forms() {
		// On a read-only disk, Remove also fails for a file that is missing.
		if _, err := os.Stat(form.path()); !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, syscall.ENOTDIR) {
			failures = errors.Join(failures, os.Remove(form.path()))
		}
	}
	return failures
}
