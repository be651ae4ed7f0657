// Package localuser finds out which user of this host is at the other end of a connection,
// and keeps lists of users.
package localuser

import (
	"errors"
	"os"
	"os/user"
	"strconv"
)

// ErrRelayed means that the other end has called MarkRelayed.
var ErrRelayed = errors.New("it came through a sidecar's balancer")

// ID is a user's number.
type ID uint32

// Root is the superuser.
const Root ID = 0

// Self is the user that this process runs as.
func Self() ID { return ID(os.Geteuid()) }

// ParseID reads what String writes.
func ParseID(text string) (ID, error) {
	id, err := strconv.ParseUint(text, 10, 32)
	return ID(id), err
}

func (id ID) String() string { return strconv.FormatUint(uint64(id), 10) }

// Name is the user's name, or else its number. A static binary knows only the names in /etc/passwd.
func (id ID) Name() string {
	account, err := user.LookupId(id.String())
	if err != nil {
		return id.String()
	}
	return account.Username
}

// groups gives the numbers of the user's groups. The kernel does not record them for a TCP socket.
func (id ID) groups() []string {
	account, err := user.LookupId(id.String())
	if err != nil {
		return nil
	}
	groups, _ := account.GroupIds() // a group that cannot be read admits nobody
	return append(groups, account.Gid)
}
