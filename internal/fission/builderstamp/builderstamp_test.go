package builderstamp_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func environment(t *testing.T, metadata, spec string) fission.Object {
	t.Helper()
	return testkit.Parse(t,
		"{apiVersion: fission.io/v1, kind: Environment, metadata: {"+metadata+"}, spec: {"+spec+"}}")[0]
}

func stamped(t *testing.T, metadata, spec string) fission.Object {
	t.Helper()
	env := environment(t, metadata, spec)
	builderstamp.Update(env)
	return env
}

func TestTheStampFollowsTheMetadataThatReachesTheCluster(t *testing.T) {
	const builder = "builder: {image: b}"
	plain := builderstamp.Get(stamped(t, "name: e", builder))
	assert.Equal(t, "42b4adf567", plain, "a changed stamp restarts every builder")
	for metadata, changes := range map[string]bool{
		"name: prefixed-e, namespace: elsewhere":                        false,
		"labels: {}, annotations: {}":                                   false,
		"annotations: {internal.config.kubernetes.io/previousNames: e}": false,
		"annotations: {config.kubernetes.io/path: e.yaml}":              false,
		"annotations: {team: a}":                                        true,
		"annotations: {team: ''}":                                       true,
		"labels: {team: a}":                                             true,
	} {
		assert.Equal(t, changes, builderstamp.Get(stamped(t, metadata, builder)) != plain, metadata)
	}
}

func TestOnlyABuilderIsStampedAndRemoveUndoesIt(t *testing.T) {
	for spec, wantsStamp := range map[string]bool{
		"runtime: {image: r}":             false,
		"version: 1, builder: {image: b}": false,
		"builder: {image: b}":             true,
		"builder: {image: b, container: {name: own, env: [{name: A, value: b}]}}": true,
	} {
		env := stamped(t, "", spec)
		assert.Equal(t, wantsStamp, builderstamp.Get(env) != "", spec)
		builderstamp.Update(env) // Fission fails on a duplicate variable
		assert.Equal(t, node.Canonical(stamped(t, "", spec).Node), node.Canonical(env.Node), spec)
		builderstamp.Remove(env)
		assert.Equal(t, node.Canonical(environment(t, "", spec).Node), node.Canonical(env.Node), spec)
	}
}

func TestARenewalLastsUntilTheMetadataChanges(t *testing.T) {
	live := stamped(t, "resourceVersion: '7'", "builder: {image: b}")
	own := builderstamp.Get(live)
	builderstamp.Renew(live)
	builderstamp.Renew(live)
	assert.Equal(t, own+"-7", builderstamp.Get(live))

	same, changed := stamped(t, "", "builder: {image: b}"), stamped(t, "labels: {a: b}", "builder: {image: b}")
	builderstamp.KeepRenewal(same, live)
	builderstamp.KeepRenewal(changed, live)
	assert.Equal(t, own+"-7", builderstamp.Get(same))
	assert.NotContains(t, builderstamp.Get(changed), own)
}
