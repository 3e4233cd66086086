package kubeapi

import (
	"context"
	"encoding/json"
	"fmt"
	"net"
	"strconv"
	"time"

	"golang.org/x/oauth2"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

// ReachStore returns the way to a store: through a port-forward, with a token of the ServiceAccount SERVICE-ROLE.
// It sends no request.
func (c *Client) ReachStore(ctx context.Context, service storeurl.Service, role string) storeapi.Client {
	port, _ := strconv.Atoi(storeapi.WritePort) // it is a number
	transport := c.ServiceTransport(string(service), port)
	dial := transport.DialContext
	transport.DialContext = func(ctx context.Context, network, address string) (net.Conn, error) {
		conn, err := dial(ctx, network, address)
		if err != nil {
			return nil, fmt.Errorf("%w; check that this release's deploy/store is installed and ready", err)
		}
		return conn, nil
	}
	tokens := oauth2.ReuseTokenSource(nil, storeTokens{ctx, c, service, role})
	return storeapi.Client{Base: "http://" + service.Audience(), Transport: storeapi.WithToken{
		Next: transport,
		Token: func(context.Context) (string, error) {
			token, err := tokens.Token()
			if err != nil {
				return "", err
			}
			return token.AccessToken, nil
		},
	}}
}

// storeTokens is an oauth2.TokenSource.
type storeTokens struct {
	ctx     context.Context
	client  *Client
	service storeurl.Service
	role    string
}

func (s storeTokens) Token() (*oauth2.Token, error) {
	const lifetime = 10 * time.Minute // the shortest that Kubernetes gives
	namespace, name := s.service.Split()
	account := name + "-" + s.role
	request := fmt.Appendf(nil, `{"spec": {"audiences": [%q], "expirationSeconds": %.0f}}`, s.service.Audience(),
		lifetime.Seconds())
	data, err := s.client.rest.Post().AbsPath("/api/v1/namespaces", namespace, "serviceaccounts", account, "token").
		SetHeader("Content-Type", "application/json").Body(request).DoRaw(s.ctx)
	var answer struct{ Status struct{ Token string } }
	switch {
	case apierrors.IsNotFound(err):
		return nil, fmt.Errorf("the cluster has no ServiceAccount %s/%s; install the store with "+
			"`kubectl apply -k deploy/store`, or correct delivery.store.service", namespace, account)
	case apierrors.IsForbidden(err):
		return nil, fmt.Errorf("you may not get a token for the ServiceAccount %s/%s; have the Role %s-as-%s "+
			"of that namespace bound to you", namespace, account, name, s.role)
	case err == nil:
		err = json.Unmarshal(data, &answer)
	}
	if err != nil {
		return nil, fmt.Errorf("getting a token for the store: %w", err)
	}
	return &oauth2.Token{AccessToken: answer.Status.Token, Expiry: time.Now().Add(lifetime / 2)}, nil
}
