// Package sasl says what a SASL mechanism does for a ZooKeeper connection, and
// implements DIGEST-MD5. Package kerberos implements the other mechanism, GSSAPI.
package sasl

import (
	"context"
	"errors"
	"log/slog"
	"net"
)

// Mechanism is one way to log in. Its methods are safe for concurrent use.
type Mechanism interface {
	// Check reports what is wrong with the credentials on this host. It asks no server.
	Check() error
	// Prepare gets what one login to host needs. It is called before the connection
	// is made, so that a slow third party cannot use up the time for the handshake.
	Prepare(ctx context.Context, resolver *net.Resolver, host string) (Login, error)
	// Renew keeps what Prepare needs for these hosts at hand, until ctx ends.
	Renew(ctx context.Context, resolver *net.Resolver, hosts []string, log *slog.Logger)
}

// Login logs in on one connection.
type Login func(Exchange) error

// Exchange sends a token to the server and returns the server's, which may be empty.
type Exchange func(token []byte) ([]byte, error)

var (
	// ErrRefused is what an Exchange returns if the server refuses a token. ZooKeeper
	// gives no reason, so a Login works one out from the step at which it happened.
	ErrRefused = errors.New("the server refused the token")
	// ErrUnsupported is for a server that answers the first token with none.
	ErrUnsupported = errors.New("the server has no SASL, or ignored a failed login (allowSaslFailedClients); " +
		"leave out --zk-sasl, or give the server a JAAS file for this mechanism")
)
