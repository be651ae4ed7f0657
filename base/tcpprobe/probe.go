// Package tcpprobe tests whether a TCP port accepts connections.
//
// A server may treat a connection that sends nothing as a fault: after 100 of them,
// MariaDB and MySQL block the client's host until an operator unblocks it. So on Linux a
// probe never completes the handshake, and the listening program does not see it.
package tcpprobe

import (
	"context"
	"net"
)

// Probe returns the address that answered. A nil resolver is the system's.
func Probe(ctx context.Context, resolver *net.Resolver, address string) (net.Addr, error) {
	conn, err := (&net.Dialer{Resolver: resolver, Control: withholdAck, KeepAlive: -1}).DialContext(ctx, "tcp", address)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.RemoteAddr(), nil
}
