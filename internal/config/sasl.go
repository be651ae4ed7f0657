package config

import (
	"errors"
	"fmt"
	"strings"

	"github.com/zksidecar/zksidecar/session/kerberos"
	"github.com/zksidecar/zksidecar/session/sasl"
)

const (
	saslDigest   = "digest"
	saslKerberos = "kerberos"

	defaultServerPrincipal = "zookeeper/_HOST"
)

// parseMechanism also takes the names that Java and Kafka use. Off is the empty string.
func parseMechanism(text string) (string, error) {
	switch strings.ToLower(text) {
	case saslDigest, "digest-md5":
		return saslDigest, nil
	case saslKerberos, "gssapi":
		return saslKerberos, nil
	default:
		return "", fmt.Errorf("%q is not a SASL mechanism; use digest, kerberos or off", text)
	}
}

func parsePrincipal(text string) (string, error) {
	if name, realm, hasRealm := strings.Cut(text, "@"); name == "" || hasRealm && realm == "" || strings.Contains(realm, "@") {
		return "", fmt.Errorf("%q is not a principal; write NAME or NAME@REALM", text)
	}
	return text, nil
}

// finishAuth decides how sessions log in.
func (c *Config) finishAuth(getenv func(string) string) error {
	c.Session.Auth = c.credentials
	if c.mechanism == saslKerberos {
		c.kerberos.Getenv = getenv
		client, err := kerberos.New(c.kerberos)
		if err != nil {
			return err
		}
		c.Session.SASL = client
		return nil
	}
	// An explicit off may override a file that has the Kerberos settings.
	unused := c.kerberos.Keytab != "" || c.kerberos.Principal != "" || c.kerberos.ServerPrincipal != defaultServerPrincipal
	if unused && (c.mechanism == saslDigest || c.given["zk-sasl"].values == nil) {
		return errors.New("--zk-keytab, --zk-principal and --zk-server-principal are for Kerberos; give --zk-sasl kerberos, or leave them out")
	}
	if c.mechanism == saslDigest {
		if c.credentials == "" {
			return errors.New("--zk-sasl digest has no user and password; give --zk-auth-file")
		}
		// Auth would send the password in clear text, which SASL is there to avoid.
		user, password, _ := strings.Cut(c.credentials, ":")
		c.Session.Auth, c.Session.SASL = "", sasl.Digest{User: user, Password: password}
	}
	return nil
}
