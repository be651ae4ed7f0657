package socket

import (
	"crypto/tls"
	"errors"
	"net"
	"os"
	"time"
)

// tlsCost is the memory of a TLS connection that waits: a Buffer, and those of crypto/tls.
const tlsCost = 2 * BufferSize

// TLSConn is a Stream with TLS.
type TLSConn struct {
	*tls.Conn
	tcp *netConn
}

// NewTLSClient wraps a connection whose handshake is yet to be made.
func NewTLSClient(tcp *Conn, config *tls.Config) *TLSConn {
	below := &netConn{Conn: tcp}
	return &TLSConn{tls.Client(below, config), below}
}

// TCP implements Stream.
func (c *TLSConn) TCP() *Conn { return c.tcp.Conn }

// Close sends no alert, because that could wait for a peer that does not read.
func (c *TLSConn) Close() error { return c.tcp.Close() }

// CloseWrite implements Stream.
func (c *TLSConn) CloseWrite() error {
	if err := c.Conn.CloseWrite(); err != nil {
		return err
	}
	return c.tcp.CloseWrite()
}

// Await implements Stream.
func (c *TLSConn) Await(first func() error) (*Buffer, int, error) {
	if first != nil {
		if err := first(); err != nil {
			return nil, 0, err
		}
	}
	usage := c.tcp.Usage()
	usage.Charge(tlsCost)
	defer usage.Charge(-tlsCost)
	buf := NewBuffer()
	n, err := c.Read(buf[:])
	if n > 0 {
		return buf, n, nil // TLS gives any error again
	}
	buf.Release()
	return nil, 0, err
}

// WriteIfQuiet implements Stream. It reads, because TLS may hold data that the socket no longer
// has, and because a session ticket on the socket is no data.
func (c *TLSConn) WriteIfQuiet(p []byte) (int, error) {
	c.tcp.neverWait = true
	var one [1]byte
	n, err := c.Read(one[:])
	c.tcp.neverWait = false
	if n > 0 || !IsDeadline(err) {
		return 0, ErrNotQuiet
	}
	return c.Write(p)
}

// netConn is a Conn in the form that crypto/tls takes.
type netConn struct {
	*Conn
	neverWait bool
}

func (c *netConn) Read(p []byte) (int, error) {
	if c.neverWait && c.Peek() == Quiet {
		return 0, os.ErrDeadlineExceeded // the one error after which TLS goes on
	}
	return c.Conn.Read(p)
}

func (*netConn) LocalAddr() net.Addr    { return &net.TCPAddr{} }
func (c *netConn) RemoteAddr() net.Addr { return net.TCPAddrFromAddrPort(c.peer) }

func (c *netConn) SetDeadline(t time.Time) error {
	return errors.Join(c.SetReadDeadline(t), c.SetWriteDeadline(t))
}
