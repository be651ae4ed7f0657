package kerberos

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"github.com/jcmturner/gokrb5/v8/asn1tools"
	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/chksumtype"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/messages"
	"github.com/jcmturner/gokrb5/v8/types"

	"github.com/zksidecar/zksidecar/session/sasl"
)

// apRequestHeader is Kerberos's object identifier, 1.2.840.113554.1.2.2, and the id of
// the token that carries a ticket (RFC 4121, section 4.1).
const apRequestHeader = "\x06\x09\x2a\x86\x48\x86\xf7\x12\x01\x02\x02" + "\x01\x00"

// noSecurityLayer says that later messages are not wrapped. ZooKeeper never wraps them.
const noSecurityLayer = 1

type ticketRefusedError struct{ service principal }

func (e ticketRefusedError) Error() string {
	return fmt.Sprintf("the server refused our ticket for %s: it has another principal (--zk-server-principal) or an outdated keytab, "+
		"or its clock and ours differ; its log says which", e.service)
}

// login runs the exchange of RFC 4752. The server proves who it is by signing its offer
// with the key that is sealed in the ticket.
func login(t ticket, exchange sasl.Exchange) error {
	token, sequence, err := firstToken(t)
	if err != nil {
		return err
	}
	token, err = exchange(token)
	switch {
	case errors.Is(err, sasl.ErrRefused):
		return ticketRefusedError{t.service}
	case err != nil:
		return err
	case len(token) == 0:
		return sasl.ErrUnsupported
	case sasl.IsDigestChallenge(token):
		return errors.New("the server uses DIGEST-MD5, not Kerberos; give --zk-sasl digest")
	}
	var offer gssapi.WrapToken
	signed := offer.Unmarshal(token, true) == nil
	if signed {
		signed, _ = offer.Verify(t.key, keyusage.GSSAPI_ACCEPTOR_SEAL)
	}
	if !signed {
		return fmt.Errorf("the server did not prove that it is %s", t.service)
	}
	if len(offer.Payload) != 4 || offer.Payload[0]&noSecurityLayer == 0 {
		return errors.New("the server asks for a SASL security layer, which is not supported; use TLS")
	}

	choice := gssapi.WrapToken{EC: offer.EC, SndSeqNum: sequence, Payload: []byte{noSecurityLayer, 0, 0, 0}}
	if err := choice.SetCheckSum(t.key, keyusage.GSSAPI_INITIATOR_SEAL); err != nil {
		return err
	}
	token, err = choice.Marshal()
	if err != nil {
		return err
	}
	_, err = exchange(token)
	if errors.Is(err, sasl.ErrRefused) {
		return fmt.Errorf("the server took our ticket but does not admit %s; its log says why", t.client)
	}
	return err
}

// firstToken holds the ticket, and proof that we know its key. It also gives the number of our next token.
func firstToken(t ticket) (token []byte, sequence uint64, err error) {
	authenticator, err := types.NewAuthenticator(t.client.realm, t.client.wireName())
	if err != nil {
		return nil, 0, err
	}
	// In place of a checksum: the length of the channel bindings' hash, no such hash, and the flags.
	options := make([]byte, 24)
	binary.LittleEndian.PutUint32(options, 16)
	binary.LittleEndian.PutUint32(options[20:], gssapi.ContextFlagInteg|gssapi.ContextFlagConf)
	authenticator.Cksum = types.Checksum{CksumType: chksumtype.GSSAPI, Checksum: options}
	request, err := messages.NewAPReq(t.sealed, t.key, authenticator)
	if err != nil {
		return nil, 0, err
	}
	body, err := request.Marshal()
	return asn1tools.AddASNAppTag(slices.Concat([]byte(apRequestHeader), body), 0), uint64(authenticator.SeqNumber), err
}
