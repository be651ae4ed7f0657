package kerberos

import (
	"cmp"
	"strings"

	"github.com/jcmturner/gokrb5/v8/iana/nametype"
	"github.com/jcmturner/gokrb5/v8/types"
)

// principal is a name such as zookeeper/zk1.acme.internal, in a realm.
type principal struct{ name, realm string }

// parsePrincipal reads NAME or NAME@REALM.
func parsePrincipal(text string) principal {
	name, realm, _ := strings.Cut(text, "@")
	return principal{name, realm}
}

func (p principal) String() string { return p.name + "@" + p.realm }

// matches reports whether p is what the user asked for, who may have left out the realm or all.
func (p principal) matches(wanted principal) bool {
	return p == principal{cmp.Or(wanted.name, p.name), cmp.Or(wanted.realm, p.realm)}
}

func (p principal) wireName() types.PrincipalName {
	if strings.HasPrefix(p.name, "krbtgt/") {
		return types.NewPrincipalName(nametype.KRB_NT_SRV_INST, p.name)
	}
	return types.NewPrincipalName(nametype.KRB_NT_PRINCIPAL, p.name)
}

// grantingService is the service in the realm from that gives tickets for the realm to.
func grantingService(from, to string) principal { return principal{"krbtgt/" + to, from} }

// serverPrincipal fills in a pattern such as zookeeper/_HOST. The name is not looked up
// in DNS, since whoever answered could then choose whom we log in to.
func serverPrincipal(pattern, host, ourRealm string, conf *krb5Conf) principal {
	host = strings.ToLower(strings.TrimSuffix(host, "."))
	p := parsePrincipal(strings.ReplaceAll(pattern, "_HOST", host))
	_, instance, _ := strings.Cut(p.name, "/")
	p.realm = cmp.Or(p.realm, conf.realmOf(cmp.Or(instance, host)), ourRealm)
	return p
}
