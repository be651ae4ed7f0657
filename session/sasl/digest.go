package sasl

import (
	"context"
	"crypto/md5"
	"crypto/rand"
	"crypto/subtle"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"strings"
	"unicode"
)

// digestURI is the same for every server: ZooKeeper refuses one with its host name.
const digestURI = "zookeeper/zk-sasl-md5"

// Digest is the mechanism DIGEST-MD5 (RFC 2831). The password is never sent.
type Digest struct{ User, Password string }

// Check implements Mechanism. Only a server can tell whether a password is right.
func (Digest) Check() error { return nil }

// Renew implements Mechanism. A password does not expire.
func (Digest) Renew(context.Context, *net.Resolver, []string, *slog.Logger) {}

// Prepare implements Mechanism.
func (d Digest) Prepare(context.Context, *net.Resolver, string) (Login, error) { return d.login, nil }

func (d Digest) login(exchange Exchange) error {
	token, err := exchange(nil)
	switch {
	case errors.Is(err, ErrRefused):
		return errors.New("the server does not take DIGEST-MD5; if it uses Kerberos, give --zk-sasl kerberos")
	case err != nil:
		return err
	case len(token) == 0:
		return ErrUnsupported
	}
	challenge, err := parseChallenge(string(token))
	if err != nil {
		return fmt.Errorf("the server's DIGEST-MD5 challenge is not valid: %w", err)
	}
	clientNonce := rand.Text()
	response, proof := d.sums(challenge, clientNonce, digestURI)
	token, err = exchange(fmt.Appendf(nil, "charset=utf-8,username=%s,realm=%s,nonce=%s,nc=00000001,cnonce=%s,digest-uri=%s,response=%s,qop=auth",
		quote(d.User), quote(challenge.realm), quote(challenge.nonce), quote(clientNonce), quote(digestURI), response))
	switch {
	case errors.Is(err, ErrRefused), err == nil && len(token) == 0: // the latter with allowSaslFailedClients
		return errors.New("the user or the password in --zk-auth-file is wrong")
	case err != nil:
		return err
	case subtle.ConstantTimeCompare(token, []byte("rspauth="+proof)) != 1:
		return errors.New("the server did not prove that it knows the password; check that --zk names your ensemble")
	}
	return nil
}

// sums gives our response, and the one with which the server must answer it.
func (d Digest) sums(c challenge, clientNonce, uri string) (response, proof string) {
	hexSum := func(parts ...string) string { return fmt.Sprintf("%x", md5.Sum([]byte(strings.Join(parts, ":")))) }
	secret := md5.Sum([]byte(latin1(d.User) + ":" + latin1(c.realm) + ":" + latin1(d.Password)))
	key := hexSum(string(secret[:]), c.nonce, clientNonce)
	sign := func(method string) string {
		return hexSum(key, c.nonce, "00000001", clientNonce, "auth", hexSum(method, uri))
	}
	return sign("AUTHENTICATE"), sign("")
}

// latin1 gives text as the RFC wants it hashed: in Latin-1 if it fits, and otherwise in UTF-8.
func latin1(text string) string {
	var encoded []byte
	for _, r := range text {
		if r > unicode.MaxLatin1 {
			return text
		}
		encoded = append(encoded, byte(r))
	}
	return string(encoded)
}
