package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"sync"
	"time"

	"github.com/golang-jwt/jwt/v5"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// This file gets past the router's authentication: with a token that a rollout names, or else with one of its own.

// TokenSecret returns the Secret that holds a rollout's token for the router, or the zero ID.
func TokenSecret(r *api.FissionRollout) (id fission.ID) {
	if ref := r.Spec.Settings.TokenSecretRef; ref != nil {
		id = fission.ID{Kind: fission.Secret, Namespace: r.Namespace, Name: ref.Name}
	}
	return id
}

// Token reads that token. It is empty if the rollout names none.
func Token(ctx context.Context, c *kubeapi.Client, r *api.FissionRollout) (string, error) {
	ref := r.Spec.Settings.TokenSecretRef
	if ref == nil {
		return "", nil
	}
	secret, err := kubeapi.GetAs[corev1.Secret](ctx, c, TokenSecret(r))
	token := strings.TrimSpace(string(secret.Data[ref.Key]))
	switch {
	case token != "", ref.Optional && (err == nil || apierrors.IsNotFound(err)):
		return token, nil
	case apierrors.IsForbidden(err):
		return "", fmt.Errorf("rollout.tokenSecretRef: %w; allow that with a Role in %s", err, r.Namespace)
	case err != nil:
		return "", fmt.Errorf("rollout.tokenSecretRef: %w", err)
	}
	return "", fmt.Errorf("rollout.tokenSecretRef: %s has no key %s", TokenSecret(r), ref.Key)
}

type credential struct {
	token string
	// isOurs means that it is the engine's own, which opens the routes of every tenant.
	isOurs bool
}

// tokenLifetime is that of the engine's own. The router looks at a token only when a request arrives.
const tokenLifetime = 20 * time.Second

// signer makes tokens for one router as that does itself, with the key that its pods have. It does not log in, since
// the router hands its login path to any trigger that matches it, and with that the password. The key is read for each
// token, so it follows a `helm upgrade`.
type signer struct {
	client  *kubeapi.Client
	service string

	mu   sync.Mutex
	last credential
}

func (s *signer) current() credential {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// renew returns one in place of another that the router has refused at some time, by its own clock.
func (s *signer) renew(ctx context.Context, refused credential, at time.Time) (credential, error) {
	if last := s.current(); refused.isOurs && last.isOurs && last != refused {
		return last, nil
	}
	key, err := s.readKey(ctx)
	if err != nil {
		return credential{}, err
	}
	claims := jwt.RegisteredClaims{Issuer: kube.FieldManager, ExpiresAt: jwt.NewNumericDate(at.Add(tokenLifetime))}
	token, err := jwt.NewWithClaims(jwt.SigningMethodHS256, claims).SignedString(key)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = credential{token: token, isOurs: err == nil}
	return s.last, err
}

const keyVariable = "JWT_SIGNING_KEY"

func wantsToken(router corev1.Pod) bool {
	_, hasKey := kube.Variable(router.Spec, keyVariable)
	return hasKey
}

func (s *signer) readKey(ctx context.Context) ([]byte, error) {
	backends, err := s.client.ReadBackends(ctx, s.service)
	if err != nil || len(backends.Pods) == 0 {
		return nil, cmp.Or(err, errNoPod)
	}
	pod := backends.Pods[0]
	variable, _ := kube.Variable(pod.Spec, keyVariable)
	if variable.ValueFrom == nil || variable.ValueFrom.SecretKeyRef == nil {
		return nil, fmt.Errorf("%s takes %s from no Secret", kube.PodID(pod), keyVariable)
	}
	ref := variable.ValueFrom.SecretKeyRef
	id := fission.ID{Kind: fission.Secret, Namespace: pod.Namespace, Name: ref.Name}
	secret, err := kubeapi.GetAs[corev1.Secret](ctx, s.client, id)
	if apierrors.IsForbidden(err) {
		return nil, notGrantedError{id}
	}
	return secret.Data[ref.Key], err
}

type notGrantedError struct{ secret fission.ID }

func (e notGrantedError) Error() string { return "it may not read " + e.secret.String() }

// cureFor words what to do if the engine has no token of its own that works.
func cureFor(err error, isController bool) string {
	who, token := "you", "set FISSION_AUTH_TOKEN or rollout.tokenSecretRef to a token that has not expired"
	if isController {
		who, token = "the controller's ServiceAccount", "set rollout.tokenSecretRef to a token that has not expired"
	}
	if refusal, isRefusal := errors.AsType[notGrantedError](err); isRefusal {
		return fmt.Sprintf("allow %s to `get` the %s, or %s", who, refusal.secret, token)
	}
	return fmt.Sprintf("%s, since none can be made (%v)", token, err)
}
