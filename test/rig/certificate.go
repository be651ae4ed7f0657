package rig

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"net"
	"testing"
	"time"
)

// Identity is a certificate and its key, each in a PEM file.
type Identity struct {
	CertFile, KeyFile string
	// StoreFile holds both, as ZooKeeper wants them.
	StoreFile string

	cert *x509.Certificate
	key  *ecdsa.PrivateKey
}

// Issue makes a certificate for 127.0.0.1. With no issuer, it makes an authority.
func Issue(t *testing.T, name string, issuer *Identity) *Identity {
	t.Helper()
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		t.Fatal(err)
	}
	id := &Identity{key: key, cert: &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour),
		IsCA: issuer == nil, BasicConstraintsValid: true,
	}}
	if issuer == nil {
		issuer = id
	}
	certDER, err := x509.CreateCertificate(rand.Reader, id.cert, issuer.cert, key.Public(), issuer.key)
	if err != nil {
		t.Fatal(err)
	}
	keyDER, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		t.Fatal(err)
	}
	certPEM := string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certDER}))
	keyPEM := string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: keyDER}))
	id.CertFile, id.KeyFile, id.StoreFile = TempFile(t, "cert.pem", certPEM), TempFile(t, "key.pem", keyPEM), TempFile(t, "store.pem", keyPEM+certPEM)
	return id
}
