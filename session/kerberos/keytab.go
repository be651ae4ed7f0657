package kerberos

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"

	"github.com/jcmturner/gokrb5/v8/credentials"
	"github.com/jcmturner/gokrb5/v8/crypto"
	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/iana/patype"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// maxFile is far above any real keytab, cache or krb5.conf.
const maxFile = 4 << 20

// readFile reads a small file. A pipe is refused, because the file is read again for each ticket.
func readFile(path string) ([]byte, error) {
	if info, err := os.Stat(path); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("%s is not a regular file", path)
	}
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	data, err := io.ReadAll(io.LimitReader(file, maxFile+1))
	if len(data) > maxFile {
		return nil, fmt.Errorf("%s is over the limit of 4 MiB", path)
	}
	return slices.Clip(data), err
}

// keys are the newest AES keys of one principal.
type keys struct {
	owner principal
	table *keytab.Keytab
}

func readKeytab(path, wanted string, conf *krb5Conf) (keys, error) {
	data, err := readFile(strings.TrimPrefix(path, "FILE:"))
	if err != nil {
		return keys{}, fmt.Errorf("--zk-keytab: %w", err)
	}
	all := keytab.New()
	// The library's error is left out: it quotes the file, with the keys.
	if all.Unmarshal(data) != nil || len(all.Entries) == 0 {
		return keys{}, fmt.Errorf("--zk-keytab: %s is not a keytab, or is empty or cut short", path)
	}
	var names []string
	for _, entry := range all.Entries {
		names = append(names, entry.Principal.String())
	}
	owner, err := choosePrincipal(slices.Compact(slices.Sorted(slices.Values(names))), parsePrincipal(wanted), conf)
	if err != nil {
		return keys{}, fmt.Errorf("--zk-keytab: %s %w", path, err)
	}

	k, newest := keys{owner, keytab.New()}, uint32(0)
	for _, entry := range all.Entries {
		if entry.Principal.String() != owner.String() || entry.KVNO < newest {
			continue
		}
		if entry.KVNO > newest {
			k.table.Entries, newest = nil, entry.KVNO
		}
		if slices.Contains(aesTypes, entry.Key.KeyType) {
			k.table.Entries = append(k.table.Entries, entry)
		}
	}
	if len(k.table.Entries) == 0 {
		return keys{}, fmt.Errorf("--zk-keytab: %s has no AES key for %s; RC4, DES and Camellia are not supported", path, owner)
	}
	return k, nil
}

// choosePrincipal picks from a keytab's names. The default realm only decides between several.
func choosePrincipal(names []string, wanted principal, conf *krb5Conf) (principal, error) {
	matching := slices.DeleteFunc(slices.Clone(names), func(name string) bool { return !parsePrincipal(name).matches(wanted) })
	inDefaultRealm := principal{wanted.name, conf.first("libdefaults", "default_realm")}
	switch {
	case len(matching) == 1:
		return parsePrincipal(matching[0]), nil
	case slices.Contains(matching, inDefaultRealm.String()):
		return inDefaultRealm, nil
	case len(matching) == 0:
		return principal{}, fmt.Errorf("has no key for --zk-principal; it has %q", names)
	default:
		return principal{}, fmt.Errorf("has several principals; give one of %q in --zk-principal", matching)
	}
}

// grantingTicket logs in at the KDC, as kinit does.
func (k keys) grantingTicket(ctx context.Context, kdcs *kdcClient) (ticket, error) {
	settings := kdcs.settings()
	settings.LibDefaults.DefaultTktEnctypeIDs = k.requestedTypes()
	request, err := messages.NewASReqForTGT(k.owner.realm, settings, k.owner.wireName())
	if err != nil {
		return ticket{}, err
	}
	service := grantingService(k.owner.realm, k.owner.realm)
	data, err := kdcs.send(ctx, k.owner.realm, &request)
	if refusal := (messages.KRBError{}); errors.As(err, &refusal) && refusal.ErrorCode == errorcode.KDC_ERR_PREAUTH_REQUIRED {
		request.PAData, err = k.preauthenticate(refusal)
		if err == nil {
			data, err = kdcs.send(ctx, k.owner.realm, &request)
		}
	}
	if err != nil {
		return ticket{}, kdcs.explain(err, k.owner, service)
	}
	var reply messages.ASRep
	if err := reply.Unmarshal(data); err != nil {
		return ticket{}, errNotAKDC
	}
	reply.EncPart.KVNO = 0 // any: a keytab made by ktutil often has the right key under another number
	if ok, err := reply.Verify(settings, credentials.New(k.owner.name, k.owner.realm).WithKeytab(k.table), request); !ok {
		if reply.DecryptedEncPart.AuthTime.IsZero() {
			return ticket{}, wrongKeyError(k.owner)
		}
		return ticket{}, kdcs.invalidReply(reply.DecryptedEncPart.AuthTime, err)
	}
	return newTicket(k.owner, service, reply.KDCRepFields), nil
}

// requestedTypes puts those of our keys first, because the KDC encrypts its reply with the
// first that it has. The others may still serve for the session key.
func (k keys) requestedTypes() []int32 {
	var ours, others []int32
	for _, keyType := range aesTypes {
		if _, ok := k.ofType(keyType); ok {
			ours = append(ours, keyType)
		} else {
			others = append(others, keyType)
		}
	}
	return append(ours, others...)
}

func (k keys) ofType(keyType int32) (types.EncryptionKey, bool) {
	key, _, err := k.table.GetEncryptionKey(k.owner.wireName(), k.owner.realm, 0, keyType)
	return key, err == nil
}

// preauthenticate encrypts the time, with the first key that the KDC's demand names and we have.
func (k keys) preauthenticate(demand messages.KRBError) (types.PADataSequence, error) {
	var methods types.PADataSequence
	if err := methods.Unmarshal(demand.EData); err != nil {
		return nil, errNotAKDC
	}
	for _, method := range methods {
		offers, _ := method.GetETypeInfo2() // none, if this is another method
		for _, offer := range offers {
			if key, ok := k.ofType(offer.EType); ok {
				return encryptedTimestamp(key)
			}
		}
	}
	return nil, wrongKeyError(k.owner)
}

func encryptedTimestamp(key types.EncryptionKey) (types.PADataSequence, error) {
	now, err := types.GetPAEncTSEncAsnMarshalled()
	if err != nil {
		return nil, err
	}
	encrypted, err := crypto.GetEncryptedData(now, key, keyusage.AS_REQ_PA_ENC_TIMESTAMP, 0)
	if err != nil {
		return nil, err
	}
	value, err := encrypted.Marshal()
	return types.PADataSequence{{PADataType: patype.PA_ENC_TIMESTAMP, PADataValue: value}}, err
}
