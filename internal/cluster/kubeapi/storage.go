package kubeapi

import (
	"cmp"
	"context"
	"crypto/hkdf"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// The Secrets from which the pods of a namespace sign their downloads, from Fission 1.23: its own keys if Fission takes
// tenants at run time, and otherwise a copy of the master key.
const (
	tenantKeys = "fission-internal-auth-keys"
	masterKey  = "fission-internal-auth"
)

// BuildStorage returns the way to the storagesvc URLs of a namespace's Packages, through a port-forward. It reads a
// key only if Fission asks for one.
func (c *Client) BuildStorage(namespace string) http.RoundTripper { return buildStorage{c, namespace} }

type buildStorage struct {
	client    *Client
	namespace string
}

// RoundTrip goes nowhere else, since whoever may write a Package chooses its URL.
func (s buildStorage) RoundTrip(request *http.Request) (*http.Response, error) {
	service, rest, _ := strings.Cut(request.URL.Hostname(), ".")
	home, _, _ := strings.Cut(rest, ".")
	if service != "storagesvc" || home == "" || request.URL.Path != "/v1/archive" {
		return nil, fmt.Errorf("%s is not in Fission's storage", fission.Remote{URL: request.URL.String()})
	}
	const port = 80
	next := s.client.ServiceTransport(home+"/"+service, port)
	next.DisableKeepAlives, next.DisableCompression = true, true
	response, err := next.RoundTrip(request)
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	_ = response.Body.Close()
	signed := request.Clone(request.Context())
	theirTime, _ := http.ParseTime(response.Header.Get("Date")) // our clock may be off by more than Fission allows
	if err := s.sign(signed, cmp.Or(theirTime, time.Now())); err != nil {
		return nil, err
	}
	if response, err = next.RoundTrip(signed); err == nil && response.StatusCode == http.StatusUnauthorized {
		_ = response.Body.Close()
		return nil, fmt.Errorf("the storage of Fission refuses the key in the namespace %s; upgrade its chart again",
			s.namespace)
	}
	return response, err
}

func (s buildStorage) sign(request *http.Request, now time.Time) error {
	key, isTenants, err := s.key(request.Context())
	if err != nil {
		return err
	}
	if isTenants {
		request.Header.Set("X-Fission-Auth-Namespace", s.namespace)
	}
	mac := hmac.New(sha256.New, key)
	fmt.Fprintf(mac, "%s\n%s\n%x\n%d", request.Method, request.URL.RequestURI(), sha256.Sum256(nil),
		now.Truncate(time.Minute).Unix())
	request.Header.Set("X-Fission-Auth-Timestamp", strconv.FormatInt(now.Unix(), 10))
	request.Header.Set("X-Fission-Auth-Signature", hex.EncodeToString(mac.Sum(nil)))
	return nil
}

func (s buildStorage) key(ctx context.Context) (key []byte, isTenants bool, err error) {
	read := func(name, key string) ([]byte, error) {
		id := fission.ID{Kind: fission.Secret, Namespace: s.namespace, Name: name}
		secret, err := GetAs[corev1.Secret](ctx, s.client, id)
		return secret.Data[key], err
	}
	if own, err := read(tenantKeys, "storageKey"); err == nil {
		key, err = hex.DecodeString(string(own))
		return key, true, err
	}
	master, err := read(masterKey, "secret")
	if apierrors.IsForbidden(err) || apierrors.IsNotFound(err) {
		return nil, false, fmt.Errorf("the storage of Fission wants a signature; ask for the right to get the "+
			"Secret %s in %s, or %s if that is there (%w)", masterKey, s.namespace, tenantKeys, err)
	} else if err != nil {
		return nil, false, err
	}
	key, err = hkdf.Key(sha256.New, master, nil, "fission-internal-v1:storagesvc", sha256.Size)
	return key, false, err
}
