package stack_test

import (
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/engine/api"
)

const guardedRouter = `
apiVersion: v1
kind: ConfigMap
metadata: {name: guarded, namespace: fission}
data: {config.yaml: %s}
---
apiVersion: v1
kind: Service
metadata: {name: guarded, namespace: fission}
spec: {selector: {svc: guarded}, ports: [{port: 80, targetPort: 8888}]}
`

// addGuardedRouter runs a copy of Fission's router as fission/guarded, with what the chart's
// authentication.enabled adds. It serves only some namespaces, and returns its URL.
func addGuardedRouter(t *testing.T, namespaces ...string) string {
	t.Helper()
	features := "auth: {enabled: true, authUriPath: /auth/login, jwtExpiryTime: 3600, jwtIssuer: fission}"
	apply(t, fmt.Sprintf(guardedRouter, base64.StdEncoding.EncodeToString([]byte(features))))
	deployments := cluster.Client.AppsV1().Deployments("fission")
	router, err := deployments.Get(t.Context(), "router", metav1.GetOptions{})
	require.NoError(t, err)
	guarded := &appsv1.Deployment{ObjectMeta: metav1.ObjectMeta{Name: "guarded"}, Spec: router.Spec}
	guarded.Spec.Template.Labels = map[string]string{"svc": "guarded"}
	guarded.Spec.Selector.MatchLabels = guarded.Spec.Template.Labels
	pod := &guarded.Spec.Template.Spec
	pod.Volumes[0].ConfigMap.Name = "guarded"
	for _, name := range []string{"AUTH_USERNAME", "AUTH_PASSWORD", "JWT_SIGNING_KEY"} {
		pod.Containers[0].Env = append(pod.Containers[0].Env, corev1.EnvVar{Name: name, Value: "test"})
	}
	for i, variable := range pod.Containers[0].Env {
		if variable.Name == "FISSION_RESOURCE_NAMESPACES" {
			pod.Containers[0].Env[i].Value = strings.Join(append(namespaces, "default"), ",")
		}
	}
	_, err = deployments.Create(t.Context(), guarded, metav1.CreateOptions{})
	require.NoError(t, err)
	t.Cleanup(func() { assert.NoError(t, deployments.Delete(lasting(t), "guarded", metav1.DeleteOptions{})) })
	eventually(t, func() string {
		return unless(field(get(t, deployment, "fission", "guarded"), "status.readyReplicas") == "1",
			"the guarded router is not ready")
	})
	return "http://" + field(get(t, "Service", "fission", "guarded"), "spec.clusterIP")
}

func TestARouterThatWantsAToken(t *testing.T) {
	const rollout = "rollout: {router: fission/guarded}"
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.Timeout, s.MoreSpec = 2, rollout })
	withSecret := anotherProject(t, readyToRun, poolmgr, func(s *shop) {
		s.MoreSpec = "rollout: {router: fission/guarded, tokenSecretRef: {name: router-token, key: token}}"
	})
	direct := append(slices.Clone(p.Env), "FISSION_ROUTER_URL="+addGuardedRouter(t, p.Namespace, withSecret.Namespace))
	var token string
	eventually(t, func() string {
		out := in{Env: direct}.Try(t, "fission", "token", "create", "--username=test", "--password=test")
		token = strings.TrimSpace(out.Stdout)
		return unless(out.Code == 0, "%s", out.Stderr)
	})

	p.refuses(t, "set FISSION_AUTH_TOKEN", "apply")
	p.Env = slices.Concat(direct, []string{"FISSION_AUTH_TOKEN=" + token + "x"})
	p.refuses(t, "401", "apply")
	p.Env = slices.Concat(direct, []string{"FISSION_AUTH_TOKEN=" + token})
	assert.Regexp(t, `Function \S+ checked`, p.apply(t))
	p.serves(t)

	p = withSecret
	p.Run(t, "kubectl", "create", "secret", "generic", "router-token", "--from-literal=token="+token)
	assert.Regexp(t, `Function \S+ checked`, p.apply(t))

	release := byKubectl.setUp(t, p)
	p.edit(t, code("v2"))
	require.ErrorContains(t, release(t), "the controller may call only fission/router")
	p.edit(t, func(s *shop) { s.MoreSpec = "rollout: {tokenSecretRef: {name: router-token, key: token}}" })
	require.ErrorContains(t, release(t), "allow that with a Role")
	p.Run(t, "kubectl", "create", "role", "token", "--verb=get", "--resource=secrets", "--resource-name=router-token")
	p.Run(t, "kubectl", "create", "rolebinding", "token", "--role=token",
		"--serviceaccount=fission-krm-system:fission-krm-rollouts")
	p.Run(t, "fission-krm", "retry", "orders")
	require.NoError(t, p.awaitRollouts(t, api.Status.IsReady))
	p.serves(t)
}
