package config

import (
	"cmp"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strings"
	"sync/atomic"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// maxFile is far above any real configuration or bundle of certificates.
const maxFile = 1 << 20

// ReadText reads a small text file as UTF-8, without a byte order mark.
func ReadText(path string) ([]byte, error) { return ReadTextUpTo(path, maxFile>>20) }

// ReadTextUpTo is ReadText with another limit.
func ReadTextUpTo(path string, limitMiB int) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), int64(limitMiB)<<20+1))
	if len(text) > limitMiB<<20 {
		return nil, fmt.Errorf("%s is over the limit of %d MiB", path, limitMiB)
	}
	return text, err
}

func readCredentials(path string) (string, error) {
	if _, err := os.Stat(path); err != nil && strings.Contains(path, ":") {
		return "", errors.New("there is no such file; give the path of a file that holds user:password, not the credentials themselves")
	}
	text, err := ReadText(path)
	if err != nil {
		return "", err
	}
	credentials := strings.TrimSpace(string(text))
	if user, password, _ := strings.Cut(credentials, ":"); user == "" || password == "" || strings.ContainsAny(credentials, "\r\n") {
		return "", fmt.Errorf("%s must hold one line, user:password", path)
	}
	return credentials, nil
}

// readCertPool gives nil, which stands for the host's certificates, for "system".
func readCertPool(path string) (*x509.CertPool, error) {
	if path == "system" {
		return nil, nil
	}
	pem, err := ReadText(path)
	if err != nil {
		return nil, err
	}
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(pem) {
		return nil, fmt.Errorf("%s holds no PEM certificate; export a Java trust store with keytool -exportcert -rfc", path)
	}
	return pool, nil
}

// reread returns a function that reads the files at each call. While they cannot be read, as
// during a renewal or if one was a pipe, that gives the last good value.
func reread[T any](first *T, read func() (*T, error), paths ...string) func() *T {
	var last atomic.Pointer[T]
	last.Store(first)
	// Opening a named pipe again would wait for a writer.
	irregular := func(path string) bool {
		info, err := os.Stat(path)
		return err != nil || !info.Mode().IsRegular()
	}
	return func() *T {
		if !slices.ContainsFunc(paths, irregular) {
			if value, err := read(); err == nil {
				last.Store(value)
			}
		}
		return last.Load()
	}
}

func rereadCertPool(path string, first *x509.CertPool) func() *x509.CertPool {
	return reread(first, func() (*x509.CertPool, error) { return readCertPool(path) }, path)
}

// keyPairFiles are the files of a client certificate.
type keyPairFiles struct{ cert, key string }

// load returns a function that gives the present certificate, or nil if no file is given.
// flags names the two settings in errors.
func (f keyPairFiles) load(flags string) (func() *tls.Certificate, error) {
	switch {
	case f == keyPairFiles{}:
		return nil, nil
	case f.cert == "" || f.key == "":
		return nil, fmt.Errorf("%s work only together; give both", flags)
	}
	first, err := f.read()
	if err != nil {
		return nil, fmt.Errorf("%s: %w; give a PEM certificate and its unencrypted PEM key", flags, err)
	}
	return reread(first, f.read, f.cert, f.key), nil
}

func (f keyPairFiles) read() (*tls.Certificate, error) {
	cert, certErr := ReadText(f.cert)
	key, keyErr := ReadText(f.key)
	pair, pairErr := tls.X509KeyPair(cert, key)
	return &pair, cmp.Or(certErr, keyErr, pairErr)
}

type tlsFiles struct {
	ca   string
	pair keyPairFiles
}

// config is nil if no file is given.
func (f tlsFiles) config() (*tls.Config, error) {
	if f == (tlsFiles{}) {
		return nil, nil
	}
	pool, err := readCertPool(cmp.Or(f.ca, "system"))
	if err != nil {
		return nil, fmt.Errorf("--zk-tls-ca: %w", err)
	}
	config := &tls.Config{RootCAs: pool}
	certificate, err := f.pair.load("--zk-tls-cert and --zk-tls-key")
	if certificate != nil {
		config.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return certificate(), nil }
	}
	return config, err
}
