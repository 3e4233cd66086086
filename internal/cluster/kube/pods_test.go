package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/fission-krm/fission-krm/internal/cluster/kube"
)

func parse[T any](t *testing.T, text string) (value T) {
	t.Helper()
	require.NoError(t, yaml.UnmarshalStrict([]byte(text), &value))
	return value
}

func TestTheRuntimeIsNoSidecar(t *testing.T) {
	const code = "volumeMounts: [{name: userfunc}]"
	for labels, containers := range map[string]string{
		"environmentName: it, functionName: proxy": "{name: proxy, " + code + "}, {name: fetcher}, {name: it}",
		"functionName: it":                         "{name: proxy}, {name: it}",
		"environmentName: python":                  "{name: fetcher, " + code + "}, {name: proxy}, {name: it, " + code + "}",
	} {
		p := parse[corev1.Pod](t, "{metadata: {labels: {"+labels+"}}, spec: {containers: ["+containers+"]}, status: "+
			"{containerStatuses: [{name: proxy, restartCount: 5}, {name: it, restartCount: 1}]}}")
		assert.Equal(t, "it", kube.RuntimeContainer(p), labels)
		assert.Equal(t, 1, kube.Exits(p), labels)
	}
}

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
		against := kube.PolicyAgainst(policies, "shop", kube.ConnectorLabels("orders"), router, 8889)
		assert.Equal(t, map[bool]string{true: "it"}[isShutOut], against, rule)
	}
}

func TestNoImitationTakesTheUsualFissionsPlace(t *testing.T) {
	all := kube.Installations{
		{Namespace: "a-tenant"}, {Namespace: "fission", Watched: []string{"shop"}}, {Namespace: "other", Watched: []string{"x"}},
	}
	assert.Equal(t, "fission/router", all.Router("shop"))
	assert.Len(t, all.Watching("shop"), 1)
	assert.Len(t, all.Watching("x"), 2, "so that the controller refuses to choose")
}

func TestAnImageIsPinnedOnlyByADigestThatItsRegistryHas(t *testing.T) {
	one, other := "@sha256:"+strings.Repeat("1", 64), "@sha256:"+strings.Repeat("2", 64)
	for _, row := range []struct {
		image    string
		imageIDs []string
		want     string
	}{
		{"ghcr.io/a/env:1", []string{"ghcr.io/a/env" + one, "", "ghcr.io/a/env" + one}, "ghcr.io/a/env:1" + one},
		{"python", []string{"docker.io/library/python" + one}, "python" + one},
		{"python:3", []string{"docker-pullable://python" + one}, "python:3" + one},
		{"ghcr.io/a/env:1" + one, []string{"mirror.example.com/env" + other}, "ghcr.io/a/env:1" + one},
		{"ghcr.io/a/env", []string{"ghcr.io/a/env" + one, "ghcr.io/a/env" + other}, ""},
		{"ghcr.io/a/env", []string{"docker.io/library/import-2026-01-01" + one}, ""},
		{"ghcr.io/a/env", []string{one[1:]}, ""},
		{"ghcr.io/a/env", nil, ""},
	} {
		var pods []corev1.Pod
		for _, id := range row.imageIDs {
			pods = append(pods, parse[corev1.Pod](t, fmt.Sprintf("{spec: {containers: [{name: fetcher}, {name: it, "+
				"image: %q}]}, status: {containerStatuses: [{name: fetcher, imageID: f}, {name: it, imageID: %q}]}}", row.image, id)))
		}
		assert.Equal(t, row.want, kube.RunningImage(pods), row)
	}
}
