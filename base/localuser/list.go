package localuser

import (
	"fmt"
	"os/user"
	"slices"
	"strings"
)

// List is a set of users. The zero value is empty.
type List struct {
	// Everyone also stands for the users who cannot be identified.
	Everyone bool

	users  []ID
	groups []string // numbers
}

// Add takes USER, @GROUP or *. A user or a group is a name or a number.
func (l *List) Add(entry string) error {
	name, isGroup := strings.CutPrefix(entry, "@")
	id, notNumber := ParseID(name)
	switch {
	case entry == "*":
		l.Everyone = true
	case notNumber == nil && isGroup:
		l.groups = append(l.groups, id.String())
	case notNumber == nil:
		l.users = append(l.users, id)
	case isGroup:
		group, err := user.LookupGroup(name)
		if err != nil {
			return fmt.Errorf("/etc/group has no group %q; give one that it has", name)
		}
		l.groups = append(l.groups, group.Gid)
	default:
		account, err := user.Lookup(name)
		if err != nil {
			return fmt.Errorf("/etc/passwd has no user %q; for a user from elsewhere, give the number that `id -u` prints", name)
		}
		return l.Add(account.Uid)
	}
	return nil
}

// Has reports whether a user is in the list. It reads the groups' members anew.
func (l List) Has(id ID) bool {
	if l.Everyone || slices.Contains(l.users, id) {
		return true
	}
	return len(l.groups) > 0 && slices.ContainsFunc(id.groups(), func(group string) bool { return slices.Contains(l.groups, group) })
}
