package kerberos

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/credentials"
)

// cachePath finds the file that kinit writes. name is the value of KRB5CCNAME.
func cachePath(name string, conf *krb5Conf) (string, error) {
	configured := cmp.Or(conf.first("libdefaults", "default_ccache_name"), "/tmp/krb5cc_%{uid}")
	uid := strconv.Itoa(os.Getuid())
	name = cmp.Or(name, strings.NewReplacer("%{uid}", uid, "%{USERID}", uid, "%{euid}", strconv.Itoa(os.Geteuid()), "%{TEMP}", os.TempDir()).Replace(configured))
	switch kind, path, hasKind := strings.Cut(name, ":"); {
	case !hasKind || filepath.IsAbs(name):
		return name, nil
	case kind == "FILE":
		return path, nil
	case kind == "DIR" && strings.HasPrefix(path, ":"): // one cache of a directory
		return path[1:], nil
	case kind == "DIR":
		primary, _ := readFile(filepath.Join(path, "primary")) // without it, the cache has the default name
		return filepath.Join(path, cmp.Or(strings.TrimSpace(string(primary)), "tkt")), nil
	default:
		return "", fmt.Errorf("the Kerberos cache %s is not a file; set KRB5CCNAME=FILE:/tmp/krb5cc_%s and run kinit again, or give --zk-keytab", name, uid)
	}
}

// cachedTicket is the TGT that kinit got.
type cachedTicket ticket

func (t cachedTicket) grantingTicket(context.Context, *kdcClient) (ticket, error) {
	return ticket(t), nil
}

func readCache(path, wanted string) (cachedTicket, error) {
	data, err := readFile(path)
	if errors.Is(err, fs.ErrNotExist) {
		return cachedTicket{}, fmt.Errorf("there is no Kerberos cache at %s; run kinit, or give --zk-keytab", path)
	}
	if err != nil {
		return cachedTicket{}, fmt.Errorf("the Kerberos cache: %w", err)
	}
	tgt, ok := parseCache(data)
	switch {
	case !ok:
		return cachedTicket{}, fmt.Errorf("the Kerberos cache %s holds no ticket-granting ticket, or is damaged; run kinit", path)
	case !tgt.client.matches(parsePrincipal(wanted)):
		return cachedTicket{}, fmt.Errorf("the Kerberos cache %s is for %q, and --zk-principal is %s; run kinit %[3]s", path, tgt.client, wanted)
	case tgt.expired():
		return cachedTicket{}, fmt.Errorf("the ticket in the Kerberos cache %s expired at %s; run kinit", path, tgt.end.Format(time.RFC3339))
	}
	return cachedTicket(tgt), nil
}

// parseCache finds the TGT that lasts longest.
func parseCache(data []byte) (tgt ticket, ok bool) {
	// The library reads past the end of a cache that kinit is still writing.
	defer func() {
		if recover() != nil {
			ok = false
		}
	}()
	var cache credentials.CCache
	if knownVersion := bytes.HasPrefix(data, []byte{5, 4}) || bytes.HasPrefix(data, []byte{5, 3}); !knownVersion || cache.Unmarshal(data) != nil {
		return tgt, false
	}
	tgt.client = principal{cache.GetClientPrincipalName().PrincipalNameString(), cache.GetClientRealm()}
	tgt.service = grantingService(tgt.client.realm, tgt.client.realm)
	for _, entry := range cache.GetEntries() {
		if (principal{entry.Server.PrincipalName.PrincipalNameString(), entry.Server.Realm}) == tgt.service && entry.EndTime.After(tgt.end) {
			tgt.key, tgt.end = entry.Key, entry.EndTime
			ok = tgt.sealed.Unmarshal(entry.Ticket) == nil
		}
	}
	return tgt, ok
}
