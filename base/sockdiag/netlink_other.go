//go:build !linux

package sockdiag

import "errors"

// Listeners always fails, because only Linux is asked.
func Listeners(uint16) ([]Socket, error) { return nil, errors.ErrUnsupported }
