package apply

import (
	"cmp"
	"context"
	"sync"

	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
	"github.com/fission-krm/fission-krm/internal/rollout/probe"
)

// Routers finds the router of a rollout, from outside the cluster.
type Routers struct {
	// URL and Token, if set, replace the Service and the Secret that a rollout names.
	URL, Token string

	// known is shared by copies.
	known *sync.Map
}

// NewRouters returns Routers that keep their connections.
func NewRouters(url, token string) Routers {
	return Routers{URL: url, Token: token, known: &sync.Map{}}
}

// Of returns the router of a rollout, and the token that this wants. It sends the router no request.
func (rs Routers) Of(
	ctx context.Context, c *kube.Client, all kube.Installations, r *api.FissionRollout,
) (_ *probe.Router, token string, err error) {
	address := probe.Address{Service: cmp.Or(r.Spec.Settings.Router, all.Router(r.Namespace)), URL: rs.URL}
	known, _ := rs.known.LoadOrStore(address, probe.NewRouter(c, address))
	router, _ := known.(*probe.Router)
	if rs.Token != "" {
		return router, rs.Token, nil
	}
	token, err = probe.Token(ctx, c, r)
	return router, token, err
}
