// Package state keeps what must survive a restart: the last known peers, and the
// maintenance flags. Each thing has a file of its own that is replaced whole, so
// sidecars can share a directory without a lock.
package state

import (
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	"github.com/google/renameio/v2"
)

// version is the format of every file. Fields may be added without raising it.
const version = 1

type header struct {
	Version int `json:"version"`
}

// fileName makes a safe name of any text, on case-insensitive file systems too.
func fileName(text string) string {
	sum := sha256.Sum256([]byte(text))
	return hex.EncodeToString(sum[:12])
}

func read[T any](path string) (T, error) {
	var content T
	data, err := os.ReadFile(path)
	if err != nil {
		return content, err
	}
	var head header
	if json.Unmarshal(data, &head) == nil && head.Version != version {
		return content, fmt.Errorf("%s has format %d, and this release reads format %d", path, head.Version, version)
	}
	if err := json.Unmarshal(data, &content); err != nil {
		return content, fmt.Errorf("%s is damaged: %w", path, err)
	}
	return content, nil
}

// write replaces a file atomically. It and its directories are private to the user.
func write[T any](path string, content T) error {
	data, err := json.Marshal(content)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
		return err
	}
	// Without WithTempDir, the library would also create files in the system's temporary directory.
	return renameio.WriteFile(path, append(data, '\n'), 0o600, renameio.WithTempDir(filepath.Dir(path)))
}
