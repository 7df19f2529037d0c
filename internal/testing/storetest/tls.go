package storetest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

// StartRedisTLS starts a server that speaks only TLS, and returns the file that vouches for it.
func StartRedisTLS(tb testing.TB, args ...string) (server *Redis, caFile string) {
	certificate, key := SelfSigned(tb)
	return startRedis(tb, func(port string) []string {
		return append([]string{
			"--port", "0", "--tls-port", port, "--tls-auth-clients", "no", "--tls-cert-file", certificate, "--tls-key-file", key,
		}, args...)
	}), certificate
}

// SelfSigned writes a new certificate for 127.0.0.1, and its key.
func SelfSigned(tb testing.TB) (certificateFile, keyFile string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	require.NoError(tb, err)
	template := &x509.Certificate{NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, &key.PublicKey, key)
	require.NoError(tb, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	require.NoError(tb, err)

	write := func(kind string, content []byte) string {
		path := filepath.Join(tb.TempDir(), "file.pem")
		require.NoError(tb, os.WriteFile(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: content}), 0o600))
		return path
	}
	return write("CERTIFICATE", certificate), write("PRIVATE KEY", private)
}
