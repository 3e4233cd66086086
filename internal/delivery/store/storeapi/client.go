package storeapi

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"

	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

// Client calls a store's write port. Its transport adds the token.
type Client struct {
	Base      string
	Transport http.RoundTripper
}

// Refusal is an answer other than success.
type Refusal struct {
	Status  int
	Message string
}

func (r Refusal) Error() string {
	return fmt.Sprintf("%s (%d %s)", r.Message, r.Status, http.StatusText(r.Status))
}

// absentHeader tells the store's own 404 from that of a proxy on the way to it.
const absentHeader = "Fission-Krm-Absent"

// ErrAbsent means that the store does not have an archive.
var ErrAbsent = errors.New("the store does not have it")

// WriteAbsent is the answer that a Client turns into ErrAbsent.
func WriteAbsent(w http.ResponseWriter) {
	w.Header().Set(absentHeader, "true")
	http.Error(w, ErrAbsent.Error(), http.StatusNotFound)
}

// Claim fails with ErrAbsent unless the archive is there. gc then takes it for new.
func (c Client) Claim(ctx context.Context, sum string) error {
	_, err := c.send(ctx, http.MethodPost, storeurl.ArchivePath+sum+"/claim", nil, 0)
	return err
}

// Pin is Claim, for good.
func (c Client) Pin(ctx context.Context, sum string) error {
	_, err := c.send(ctx, http.MethodPost, storeurl.ArchivePath+sum+"/pin", nil, 0)
	return err
}

// Put stores an archive.
func (c Client) Put(ctx context.Context, sum string, content io.Reader, size int64) error {
	_, err := c.send(ctx, http.MethodPut, storeurl.ArchivePath+sum, content, size)
	return err
}

// Collect removes the archives that nothing needs.
func (c Client) Collect(ctx context.Context, collection Collection) (collected Collected, _ error) {
	body, err := json.Marshal(collection)
	if err == nil {
		body, err = c.send(ctx, http.MethodPost, CollectPath, bytes.NewReader(body), int64(len(body)))
	}
	if err != nil {
		return nil, err
	}
	return collected, json.Unmarshal(body, &collected)
}

// Open reads an archive. It does not count as a use.
func (c Client) Open(ctx context.Context, sum string) (io.ReadCloser, error) {
	return c.stream(ctx, http.MethodGet, storeurl.ArchivePath+sum, nil, 0)
}

const maxAnswer = 64 << 20

func (c Client) send(ctx context.Context, method, path string, content io.Reader, size int64) ([]byte, error) {
	answer, err := c.stream(ctx, method, path, content, size)
	if err != nil {
		return nil, err
	}
	defer answer.Close()
	return io.ReadAll(io.LimitReader(answer, maxAnswer))
}

func (c Client) stream(ctx context.Context, method, path string, content io.Reader, size int64) (io.ReadCloser, error) {
	request, err := http.NewRequestWithContext(ctx, method, c.Base+path, content)
	if err != nil {
		return nil, err
	}
	request.ContentLength = size
	response, err := c.Transport.RoundTrip(request) // which follows no redirect, so the token goes nowhere else
	if err != nil {
		return nil, err
	}
	if response.StatusCode/100 == 2 {
		return response.Body, nil
	}
	defer response.Body.Close()
	if response.Header.Get(absentHeader) != "" {
		return nil, ErrAbsent
	}
	body, _ := io.ReadAll(io.LimitReader(response.Body, maxAnswer)) // the status says enough without it
	return nil, Refusal{response.StatusCode, fmt.Sprintf("%.500s", strings.TrimSpace(string(body)))}
}

// WithToken is a transport that sends a token with each request.
type WithToken struct {
	Next  http.RoundTripper
	Token func(context.Context) (string, error)
}

// RoundTrip implements http.RoundTripper.
func (t WithToken) RoundTrip(request *http.Request) (*http.Response, error) {
	token, err := t.Token(request.Context())
	if err != nil {
		return nil, err
	}
	request = request.Clone(request.Context())
	request.Header.Set(TokenHeader, token)
	return t.Next.RoundTrip(request)
}

// TokenFile is where the controller's Pod and the Argo CD plugin's have a token for their store.
const TokenFile = "/var/run/secrets/fission-krm/token"

// FromPod returns the client of a Pod that has a TokenFile.
func FromPod(s storeurl.Service) Client {
	token := func(context.Context) (string, error) { // each time, as the kubelet renews it
		data, err := os.ReadFile(TokenFile)
		if err != nil {
			return "", fmt.Errorf("this Pod has no token for the store (%w); install the manifests of this release",
				err)
		}
		return string(data), nil
	}
	// It has no proxy, which would see the token.
	return Client{"http://" + s.Audience() + ":" + WritePort, WithToken{&http.Transport{DisableKeepAlives: true},
		token}}
}
