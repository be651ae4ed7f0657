package kerberos

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/jcmturner/gokrb5/v8/config"
	"github.com/jcmturner/gokrb5/v8/iana/errorcode"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"
)

// aesTypes are the key types that we ask for, best first. The older ones are weak, and
// wrap their tokens in another format.
var aesTypes = []int32{
	etypeID.AES256_CTS_HMAC_SHA1_96, etypeID.AES128_CTS_HMAC_SHA1_96,
	etypeID.AES256_CTS_HMAC_SHA384_192, etypeID.AES128_CTS_HMAC_SHA256_128,
}

// ticket lets client log in to service until end.
type ticket struct {
	client, service principal
	sealed          messages.Ticket // only the service can read it
	key             types.EncryptionKey
	end             time.Time
}

func newTicket(client, service principal, reply messages.KDCRepFields) ticket {
	return ticket{client, service, reply.Ticket, reply.DecryptedEncPart.Key, reply.DecryptedEncPart.EndTime}
}

func (t ticket) expired() bool { return !time.Now().Before(t.end) }

// settings are what the library needs to make a request and to verify its reply.
func (k *kdcClient) settings() *config.Config {
	return &config.Config{LibDefaults: config.LibDefaults{
		KDCDefaultOptions: types.NewKrbFlags(), DefaultTGSEnctypeIDs: aesTypes, NoAddresses: true,
		TicketLifetime: 24 * time.Hour, Clockskew: k.conf.clockSkew(),
	}}
}

// serviceTicket asks for a ticket with a TGT. A service in another realm needs that
// realm to trust ours directly.
func (k *kdcClient) serviceTicket(ctx context.Context, tgt ticket, service principal) (ticket, error) {
	if service.realm != tgt.client.realm {
		var err error
		tgt, err = k.requestTicket(ctx, tgt, grantingService(tgt.client.realm, service.realm))
		if err != nil {
			return ticket{}, err
		}
	}
	return k.requestTicket(ctx, tgt, service)
}

func (k *kdcClient) requestTicket(ctx context.Context, tgt ticket, service principal) (ticket, error) {
	request, err := messages.NewTGSReq(tgt.client.wireName(), service.realm, k.settings(), tgt.sealed, tgt.key, service.wireName(), false)
	if err != nil {
		return ticket{}, err
	}
	data, err := k.send(ctx, service.realm, &request)
	if err != nil {
		return ticket{}, k.explain(err, tgt.client, service)
	}
	var reply messages.TGSRep
	if reply.Unmarshal(data) != nil || reply.DecryptEncPart(tgt.key) != nil {
		return ticket{}, errNotAKDC
	}
	if ok, err := reply.Verify(k.settings(), request); !ok {
		return ticket{}, k.invalidReply(reply.DecryptedEncPart.StartTime, err)
	}
	if names := reply.DecryptedEncPart.SName.NameString; len(names) == 2 && names[0] == "krbtgt" && service.name != "krbtgt/"+names[1] {
		return ticket{}, fmt.Errorf("the KDC says that %s is reached through the realm %q; give its realm in --zk-server-principal", service, names[1])
	}
	return newTicket(tgt.client, service, reply.KDCRepFields), nil
}

// explain turns a KDC's refusal of a request into its cause and fix.
func (k *kdcClient) explain(err error, client, service principal) error {
	var refusal messages.KRBError
	if !errors.As(err, &refusal) {
		return err
	}
	// A wrong clock shows as several different codes.
	if refusal.ErrorCode == errorcode.KRB_AP_ERR_SKEW || k.isSkewed(refusal.STime) {
		return skewError(refusal.STime)
	}
	switch refusal.ErrorCode {
	case errorcode.KDC_ERR_C_PRINCIPAL_UNKNOWN:
		return fmt.Errorf("the KDC does not know our principal %s", client)
	case errorcode.KDC_ERR_S_PRINCIPAL_UNKNOWN:
		return fmt.Errorf("the KDC does not know the server's principal %s; name the server in --zk as its principal does, or give --zk-server-principal", service)
	case errorcode.KDC_ERR_PREAUTH_FAILED:
		return wrongKeyError(client)
	case errorcode.KDC_ERR_CLIENT_REVOKED, errorcode.KDC_ERR_NAME_EXP, errorcode.KDC_ERR_KEY_EXPIRED:
		return fmt.Errorf("the KDC says that %s is locked, or that it or its password has expired", client)
	case errorcode.KDC_ERR_ETYPE_NOSUPP:
		return fmt.Errorf("the KDC has no AES key in common with us for %s or %s", client, service)
	default:
		return fmt.Errorf("the KDC gives %s no ticket for %s: %s", client, service, errorcode.Lookup(refusal.ErrorCode))
	}
}

// invalidReply explains a reply that the library did not verify. kdcTime is zero if the reply has none.
func (k *kdcClient) invalidReply(kdcTime time.Time, err error) error {
	if k.isSkewed(kdcTime) {
		return skewError(kdcTime)
	}
	return fmt.Errorf("the KDC's reply does not fit our request: %q", err.Error())
}

func (k *kdcClient) isSkewed(kdcTime time.Time) bool {
	return !kdcTime.IsZero() && time.Since(kdcTime).Abs() > k.conf.clockSkew()
}

func skewError(kdcTime time.Time) error {
	return fmt.Errorf("clock skew: this host's clock and the KDC's differ by %v; set both by NTP", time.Since(kdcTime).Abs().Round(time.Second))
}

func wrongKeyError(client principal) error {
	return fmt.Errorf("the key for %s in --zk-keytab is not the one that the KDC has; export the keytab again", client)
}
