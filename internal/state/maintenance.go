package state

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

// Maintenance is an operator's order to keep a service out of the registry.
type Maintenance struct {
	Reason string    `json:"reason,omitempty"`
	Since  time.Time `json:"since,omitzero"`
}

type maintenanceFile struct {
	header
	Service string `json:"service"`
	Port    uint16 `json:"port"`
	Maintenance
}

// Flag is the place of one service's maintenance flag.
type Flag struct {
	// Dir is the state directory, or empty if there is none.
	Dir     string
	Service string
	Port    uint16
}

func (f Flag) path() string {
	return filepath.Join(f.Dir, "maintenance", fmt.Sprintf("%s-%d.json", fileName(f.Service), f.Port))
}

// Load returns the order, or nil. A file that is there and cannot be read still
// counts as one, and comes with the error.
func (f Flag) Load() (*Maintenance, error) {
	if _, err := os.Stat(f.path()); f.Dir == "" || err != nil {
		return nil, nil
	}
	file, err := read[maintenanceFile](f.path())
	return &file.Maintenance, err
}

// Save stores the order, or removes it if m is nil.
func (f Flag) Save(m *Maintenance) error {
	switch {
	case m != nil && f.Dir == "":
		return errors.New("there is no state directory")
	case m != nil:
		return write(f.path(), maintenanceFile{header{version}, f.Service, f.Port, *m})
	case f.Dir == "":
		return nil
	}
	if _, err := os.Stat(f.path()); errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	}
	return os.Remove(f.path())
}
