package kubeapi_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

func TestWhichPoliciesShutAPodOut(t *testing.T) {
	router := parse[corev1.Pod](t, "metadata: {namespace: fission, labels: {svc: router}}")
	const inShop = "namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: shop}}"
	for rule, isShutOut := range map[string]bool{
		"":                                       true,
		"{}":                                     false,
		"{ports: [{port: 8888}]}":                true,
		"{ports: [{port: 8000, endPort: 9000}]}": false,
		"{ports: [{port: internal}]}":            false,
		"{from: [{podSelector: {}}]}":            true,
		"{from: [{" + inShop + "}]}":             false,
		"{from: [{" + inShop + ", podSelector: {matchLabels: {app: other}}}]}":           true,
		"{from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: x}}}]}": true,
		"{from: [{namespaceSelector: {matchLabels: {team: a}}}]}":                        false,
		"{from: [{ipBlock: {cidr: 10.0.0.0/8}}]}":                                        false,
	} {
		policies := parse[[]networkingv1.NetworkPolicy](t, `
- {metadata: {name: egress}, spec: {policyTypes: [Egress]}}
- {metadata: {name: other}, spec: {policyTypes: [Ingress], podSelector: {matchLabels: {svc: executor}}, ingress: [{}]}}
- {metadata: {name: it}, spec: {policyTypes: [Ingress], ingress: [`+rule+`]}}`)
		against := kubeapi.PolicyAgainst(policies, "shop", kube.ConnectorLabels("orders"), router, 8889)
		assert.Equal(t, map[bool]string{true: "it"}[isShutOut], against, rule)
	}
}

func TestNoImitationTakesTheUsualFissionsPlace(t *testing.T) {
	all := kubeapi.Installations{
		{Namespace: "a-tenant"}, {Namespace: "fission", Watched: []string{"shop"}}, {Namespace: "other", Watched: []string{"x"}},
	}
	assert.Equal(t, "fission/router", all.Router("shop"))
	assert.Len(t, all.Watching("shop"), 1)
	assert.Len(t, all.Watching("x"), 2, "so that the controller refuses to choose")
}

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}
