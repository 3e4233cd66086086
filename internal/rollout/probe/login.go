package probe

import (
	"bytes"
	"cmp"
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

// This file gets past the router's authentication: with a token that a rollout names, or else by logging in.

// TokenSecret returns the Secret that holds a rollout's token for the router, or the zero ID.
func TokenSecret(r *api.FissionRollout) (id fission.ID) {
	if ref := r.Spec.Settings.TokenSecretRef; ref != nil {
		id = fission.ID{Kind: fission.Secret, Namespace: r.Namespace, Name: ref.Name}
	}
	return id
}

// Token reads that token. It is empty if the rollout names none.
func Token(ctx context.Context, c *kube.Client, r *api.FissionRollout) (string, error) {
	ref := r.Spec.Settings.TokenSecretRef
	if ref == nil {
		return "", nil
	}
	secret, err := kube.GetAs[corev1.Secret](ctx, c, TokenSecret(r))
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
	token       string
	isFromLogin bool
}

// session is the login at one router. The password is that of the router's own pods, so it follows each `helm upgrade`,
// and goes only to a Service that has it already. It is read for each login, and never kept.
type session struct {
	client       *kube.Client
	service, url string
	http         *http.Client

	mu   sync.Mutex
	last credential
}

func (s *session) current() credential {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.last
}

// renew returns one in place of another that the router has refused.
func (s *session) renew(ctx context.Context, refused credential) (credential, error) {
	if last := s.current(); refused.isFromLogin && last != refused {
		return last, nil
	}
	token, err := s.logIn(ctx)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.last = credential{token: token, isFromLogin: err == nil}
	return s.last, err
}

func (s *session) logIn(ctx context.Context) (token string, _ error) {
	backends, err := s.client.ReadBackends(ctx, s.service)
	if err != nil || len(backends.Pods) == 0 {
		return "", cmp.Or(err, errNoPod)
	}
	pod := backends.Pods[0]
	username, err := s.valueOf(ctx, pod, "AUTH_USERNAME")
	password, passwordErr := s.valueOf(ctx, pod, "AUTH_PASSWORD")
	if err := cmp.Or(err, passwordErr); err != nil {
		return "", err
	}
	body, _ := json.Marshal(map[string]string{"username": username, "password": password}) // it is only text
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, s.url+s.loginPath(ctx, pod), bytes.NewReader(body))
	if err != nil {
		return "", err
	}
	response, err := s.http.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	var answer struct {
		Token string `json:"accesstoken"`
	}
	switch err := json.NewDecoder(response.Body).Decode(&answer); { // no error shows that, since it might be an echo
	case response.StatusCode == http.StatusUnauthorized:
		return "", errors.New("it refuses the password in its Secret, so it must be restarted")
	case err != nil || answer.Token == "":
		return "", fmt.Errorf("%s answers %d, with no token", request.URL.Path, response.StatusCode)
	}
	return answer.Token, nil
}

func (s *session) valueOf(ctx context.Context, pod corev1.Pod, name string) (string, error) {
	variable, _ := kube.Variable(pod.Spec, name)
	if variable.ValueFrom == nil || variable.ValueFrom.SecretKeyRef == nil {
		return "", fmt.Errorf("%s takes %s from no Secret", kube.PodID(pod), name)
	}
	ref := variable.ValueFrom.SecretKeyRef
	id := fission.ID{Kind: fission.Secret, Namespace: pod.Namespace, Name: ref.Name}
	secret, err := kube.GetAs[corev1.Secret](ctx, s.client, id)
	if apierrors.IsForbidden(err) {
		return "", notGrantedError{id}
	}
	return string(secret.Data[ref.Key]), err
}

type notGrantedError struct{ secret fission.ID }

func (e notGrantedError) Error() string { return "it may not read " + e.secret.String() }

// loginPath returns the chart's authentication.authUriPath, or its default if that cannot be read.
func (s *session) loginPath(ctx context.Context, pod corev1.Pod) string {
	for _, volume := range pod.Spec.Volumes {
		if volume.ConfigMap == nil {
			continue
		}
		id := fission.ID{Kind: fission.ConfigMap, Namespace: pod.Namespace, Name: volume.ConfigMap.Name}
		features, _ := kube.GetAs[corev1.ConfigMap](ctx, s.client, id)
		decoded, _ := base64.StdEncoding.DecodeString(features.Data["config.yaml"])
		if parsed, err := yaml.Parse(string(decoded)); err == nil {
			if path := node.Text(parsed.YNode(), "auth", "authUriPath"); strings.HasPrefix(path, "/") {
				return path
			}
		}
	}
	return "/auth/login"
}

// cureFor words what to do about a login that has failed.
func cureFor(err error, isController bool) string {
	who, token := "you", "FISSION_AUTH_TOKEN or rollout.tokenSecretRef"
	if isController {
		who, token = "the controller's ServiceAccount", "rollout.tokenSecretRef"
	}
	if refusal, isRefusal := errors.AsType[notGrantedError](err); isRefusal {
		return fmt.Sprintf("to log in, %s must be allowed to `get` the %s; or set %s to a token that has not expired",
			who, refusal.secret, token)
	}
	return fmt.Sprintf("logging in fails (%v); or set %s to a token that has not expired", err, token)
}
