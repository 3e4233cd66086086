package store

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"time"

	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/fission-krm/fission-krm/internal/delivery/store/storeapi"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
)

// Reviewer has the API server say whose a token is, and whether RBAC allows it a verb on `archives` in the store's
// namespace. The token alone would not do, since any Pod can get one for any audience.
type Reviewer struct {
	client  rest.Interface
	service storeurl.Service
}

// NewReviewer sends no request.
func NewReviewer(cluster *rest.Config, service storeurl.Service) (Reviewer, error) {
	cluster = dynamic.ConfigFor(cluster)
	cluster.QPS, cluster.Timeout = 200, 30*time.Second
	cluster.Burst = int(cluster.QPS)
	client, err := rest.UnversionedRESTClientFor(cluster)
	return Reviewer{client, service}, err
}

// The parts of Kubernetes' reviews that we use. Its own types would slow every start of the program.
type (
	tokenQuestion struct {
		Token     string   `json:"token"`
		Audiences []string `json:"audiences"`
	}
	tokenAnswer struct {
		Authenticated bool
		Audiences     []string
		User          struct {
			Username string
			Groups   []string
		}
	}
	accessQuestion struct {
		User     string   `json:"user"`
		Groups   []string `json:"groups"`
		Resource resource `json:"resourceAttributes"`
	}
	resource struct {
		Namespace string `json:"namespace"`
		Verb      string `json:"verb"`
		Group     string `json:"group"`
		Resource  string `json:"resource"`
	}
	accessAnswer struct{ Allowed bool }
)

// Authorize is a Server's.
func (r Reviewer) Authorize(ctx context.Context, token, verb string) (user string, _ error) {
	audience := r.service.Audience()
	unauthorized := storeapi.Refusal{
		Status: http.StatusUnauthorized, Message: "the store wants a ServiceAccount token for the audience " + audience,
	}
	if token == "" {
		return "", unauthorized
	}
	who, err := review[tokenAnswer](ctx, r.client, "authentication.k8s.io/v1/tokenreviews",
		tokenQuestion{token, []string{audience}})
	if err != nil {
		return "", err
	}
	if !who.Authenticated || !slices.Contains(who.Audiences, audience) {
		return "", unauthorized
	}
	namespace, _ := r.service.Split()
	user = who.User.Username
	access, err := review[accessAnswer](ctx, r.client, "authorization.k8s.io/v1/subjectaccessreviews",
		accessQuestion{user, who.User.Groups, resource{namespace, verb, fission.OurGroup, "archives"}})
	if err == nil && !access.Allowed {
		err = storeapi.Refusal{Status: http.StatusForbidden, Message: fmt.Sprintf(
			"%s may not %s archives.%s in the namespace %s; bind a Role that allows it", user, verb, fission.OurGroup,
			namespace)}
	}
	return user, err
}

func review[Answer, Question any](ctx context.Context, c rest.Interface, path string, q Question) (Answer, error) {
	var reviewed struct{ Status Answer }
	body, err := json.Marshal(map[string]Question{"spec": q})
	if err == nil {
		body, err = c.Post().AbsPath("/apis", path).SetHeader("Content-Type", "application/json").Body(body).DoRaw(ctx)
	}
	if err == nil {
		err = json.Unmarshal(body, &reviewed)
	}
	return reviewed.Status, err
}
