package kube_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/yaml"

	"github.com/fission-krm/fission-krm/internal/fission/kube"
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
