package kerberos

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/jcmturner/gokrb5/v8/messages"
)

// maxReply is far above the largest ticket that Active Directory makes, 64 kB.
const maxReply = 1 << 20

var errNotAKDC = errors.New("the reply is not a KDC's; check the kdc lines in krb5.conf")

// kdcClient sends the requests for one ticket. It uses TCP, which every KDC must accept (RFC 4120).
type kdcClient struct {
	conf     *krb5Conf
	resolver *net.Resolver
	// preferred is the KDC that answered last. It is asked first, so that a dead one is waited for once.
	preferred string
}

// send returns the reply of the first of the realm's KDCs that answers. A refusal is a
// messages.KRBError. ctx must have a deadline.
func (k *kdcClient) send(ctx context.Context, realm string, request interface{ Marshal() ([]byte, error) }) ([]byte, error) {
	data, err := request.Marshal()
	if err != nil {
		return nil, err
	}
	addrs, err := k.locate(ctx, realm)
	if err != nil {
		return nil, err
	}
	if i := slices.Index(addrs, k.preferred); i > 0 {
		addrs = slices.Concat(addrs[i:], addrs[:i])
	}
	var failures []string
	for i, addr := range addrs {
		// A silent KDC must leave time for the others.
		deadline, _ := ctx.Deadline()
		attempt, cancel := context.WithTimeout(ctx, time.Until(deadline)/time.Duration(len(addrs)-i))
		reply, err := k.roundTrip(attempt, addr, data)
		if err != nil && attempt.Err() != nil {
			err = errors.New("no answer in time")
		}
		cancel()
		if err != nil {
			failures = append(failures, addr+": "+err.Error())
			continue
		}
		k.preferred = addr
		if refusal := (messages.KRBError{}); refusal.Unmarshal(reply) == nil {
			return nil, refusal
		}
		return reply, nil
	}
	return nil, fmt.Errorf("no KDC of %s answers (%s)", realm, strings.Join(failures, "; "))
}

// locate lists a realm's KDCs as host:port, from krb5.conf or else from DNS.
func (k *kdcClient) locate(ctx context.Context, realm string) (addrs []string, err error) {
	for _, kdc := range k.conf.kdcs(realm) {
		if strings.Contains(kdc, "://") {
			return nil, fmt.Errorf("%s gives a KDC proxy for %s, which is not supported; give kdc = HOST", k.conf.source, realm)
		}
		kdc = strings.TrimPrefix(strings.TrimPrefix(kdc, "tcp/"), "udp/") // as Heimdal writes it
		if _, _, err := net.SplitHostPort(kdc); err != nil {
			kdc = net.JoinHostPort(strings.Trim(kdc, "[]"), "88")
		}
		addrs = append(addrs, kdc)
	}
	if len(addrs) > 0 {
		return addrs, nil
	}
	if !k.conf.findsKDCsInDNS() {
		return nil, fmt.Errorf("%s names no KDC for the realm %s; add it under [realms]", k.conf.source, realm)
	}
	_, records, err := k.resolver.LookupSRV(ctx, "kerberos", "tcp", realm+".")
	for _, record := range records {
		addrs = append(addrs, net.JoinHostPort(record.Target, strconv.Itoa(int(record.Port))))
	}
	if len(addrs) == 0 {
		return nil, fmt.Errorf("neither %s nor DNS names a KDC for the realm %s: %w", k.conf.source, realm, cmp.Or(err, errors.New("no SRV record")))
	}
	return addrs, nil
}

func (k *kdcClient) roundTrip(ctx context.Context, addr string, request []byte) ([]byte, error) {
	conn, err := (&net.Dialer{Resolver: k.resolver}).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	defer context.AfterFunc(ctx, func() { conn.Close() })()
	if _, err := conn.Write(append(binary.BigEndian.AppendUint32(nil, uint32(len(request))), request...)); err != nil {
		return nil, err
	}
	var size uint32
	if err := binary.Read(conn, binary.BigEndian, &size); err != nil {
		return nil, err
	}
	if size > maxReply {
		return nil, errNotAKDC
	}
	reply := make([]byte, size)
	_, err = io.ReadFull(conn, reply)
	return reply, err
}
