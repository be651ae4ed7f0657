package kerberos

import (
	"context"
	"encoding/binary"
	"fmt"
	"io"
	"net"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jcmturner/gokrb5/v8/gssapi"
	"github.com/jcmturner/gokrb5/v8/iana/etypeID"
	"github.com/jcmturner/gokrb5/v8/iana/keyusage"
	"github.com/jcmturner/gokrb5/v8/keytab"
	"github.com/jcmturner/gokrb5/v8/types"
)

// keytabOf makes a keytab with a key for each principal. Every key starts with "s3cret".
func keytabOf(t *testing.T, keyType int32, principals ...string) string {
	table := keytab.New()
	for i, text := range principals {
		p := parsePrincipal(text)
		if err := table.AddEntry(p.name, p.realm, "password", time.Now(), 1, keyType); err != nil {
			t.Fatal(err)
		}
		copy(table.Entries[i].Key.KeyValue, "s3cret")
	}
	data, err := table.Marshal()
	if err != nil {
		t.Fatal(err)
	}
	return string(data)
}

func TestReadKeytab(t *testing.T) {
	dir, conf := t.TempDir(), confOf(t, sampleConf)
	one := keytabOf(t, aesTypes[0], "blue@OTHER.TEST")
	several := keytabOf(t, aesTypes[0], "blue@OTHER.TEST", "blue@ACME.TEST", "host/a@OTHER.TEST")
	for _, c := range []struct{ file, wanted, want string }{
		{one, "", "blue@OTHER.TEST <nil>"},
		{one, "blue", "blue@OTHER.TEST <nil>"},
		{several, "blue", "blue@ACME.TEST <nil>"},
		{several, "host/a@OTHER.TEST", "host/a@OTHER.TEST <nil>"},
		{several, "", "has several principals"},
		{one, "red", `it has ["blue@OTHER.TEST"]`},
		{keytabOf(t, etypeID.RC4_HMAC, "blue@ACME.TEST"), "", "no AES key"},
		{several[:len(several)-5], "", "cut short"},
		{"", "", "not a keytab"},
		{"blue:s3cret", "", "not a keytab"},
	} {
		k, err := readKeytab(write(t, dir, "keytab", c.file), c.wanted, conf)
		if got := fmt.Sprint(k.owner, err); !strings.Contains(got, c.want) || strings.Contains(got, "s3cret") {
			t.Errorf("got %q, want %q", got, c.want)
		}
	}
}

func TestCachePath(t *testing.T) {
	dir := t.TempDir()
	write(t, dir, "primary", "tktABC\n")
	for _, c := range []struct{ variable, configured, want string }{
		{"", "", fmt.Sprint("/tmp/krb5cc_", os.Getuid())},
		{"", "FILE:/run/%{uid}/cache", fmt.Sprintf("/run/%d/cache", os.Getuid())},
		{"/a:b", "KCM:", "/a:b"},
		{"DIR:" + dir, "", dir + "/tktABC"},
		{"DIR::/a/tkt1", "", "/a/tkt1"},
		{"", "KCM:", ""},
	} {
		got, err := cachePath(c.variable, confOf(t, "[libdefaults]\ndefault_ccache_name = "+c.configured))
		if got != c.want || (err != nil) != (c.want == "") {
			t.Errorf("%+v: got %q and %v", c, got, err)
		}
	}
}

func TestAFailingKDCIsNotAskedAtEveryTry(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer listener.Close()
	var asked atomic.Int32
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			asked.Add(1)
			_, _ = io.WriteString(conn, "HTTP/1.1 400 Bad Request\r\n\r\n")
			_, _ = io.Copy(io.Discard, conn)
			conn.Close()
		}
	}()
	dir := t.TempDir()
	conf := write(t, dir, "krb5.conf", fmt.Sprintf("[libdefaults]\ndns_lookup_kdc = false\n[realms]\nR = {\nkdc = %s\n}", listener.Addr()))
	client, err := New(Options{Keytab: write(t, dir, "keytab", keytabOf(t, aesTypes[0], "blue@R")), Getenv: func(string) string { return conf }})
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	began := time.Now()
	for range 20 {
		_, err := client.Prepare(ctx, nil, "zk1")
		wantError(t, err, "not a KDC's")
	}
	if got := asked.Load(); got > 1+int32(time.Since(began)/fetchPause) {
		t.Errorf("the KDC was asked %d times", got)
	}
}

func TestServerMustSignItsOffer(t *testing.T) {
	key := func(seed uint64) types.EncryptionKey {
		return types.EncryptionKey{KeyType: aesTypes[0], KeyValue: binary.BigEndian.AppendUint64(make([]byte, 24), seed)}
	}
	ours := ticket{client: principal{"blue", "R"}, service: principal{"zookeeper/zk1", "R"}, key: key(1)}
	ours.sealed.SName = ours.service.wireName()
	try := func(signedWith types.EncryptionKey, layers byte) error {
		offer := gssapi.WrapToken{Flags: 1, EC: 12, Payload: []byte{layers, 1, 0, 0}}
		if err := offer.SetCheckSum(signedWith, keyusage.GSSAPI_ACCEPTOR_SEAL); err != nil {
			t.Fatal(err)
		}
		return login(ours, func([]byte) ([]byte, error) { return offer.Marshal() })
	}
	if err := try(key(1), noSecurityLayer); err != nil {
		t.Error(err)
	}
	wantError(t, try(key(2), noSecurityLayer), "did not prove that it is zookeeper/zk1@R")
	wantError(t, try(key(1), 4), "security layer")
}
