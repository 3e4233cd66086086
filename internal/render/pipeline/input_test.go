package pipeline_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestTransformerWithoutSourceEqualsGenerator(t *testing.T) {
	dir := testkit.Repo(t, testkit.Read(t, "testdata/everything"))
	base, want := render(t, dir), render(t, dir, pipeline.Options{Overlay: "prod"})
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "src")))
	require.NoError(t, os.RemoveAll(filepath.Join(dir, "functions")))
	once, err := try(t, dir, pipeline.Options{Overlay: "prod"}, base.yaml)
	require.NoError(t, err)
	assert.Equal(t, want.Canonical(), once.Canonical())
	twice, err := try(t, dir, pipeline.Options{Overlay: "prod"}, once.yaml)
	require.NoError(t, err)
	assert.Equal(t, once.Canonical(), twice.Canonical())
}

const handWritten = `
apiVersion: fission.io/v1
kind: Environment
metadata: {name: go, namespace: default}
spec: {version: 3, poolsize: 1, runtime: {image: go-env}}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: legacy, namespace: default}
spec:
  environment: {name: go, namespace: ""}
  package: {packageref: {name: elsewhere}}
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: poolmgr}}
---
apiVersion: fission.io/v1
kind: HTTPTrigger
metadata: {name: split, namespace: default}
spec:
  relativeurl: /split
  functionref: {type: function-weights, name: "", functionweights: {legacy: 90, a: 10}}
---
apiVersion: fission.io/v1
kind: CanaryConfig
metadata: {name: split, namespace: default}
spec: {trigger: split, oldfunction: legacy, newfunction: a}
---
apiVersion: example.com/v1
kind: Function
metadata: {name: legacy}
spec: {foreign: true}
`

func TestHandWrittenObjects(t *testing.T) {
	spec := python + "\n  - {name: a, deployment: {dir: src/a}}" + prod +
		" {functions: {legacy: {maxScale: 3, env: {A: b}}}}"
	for naming, wantName := range map[string]string{"": "^legacy$", "\n  naming: hashed": "^legacy-[0-9a-f]{10}$"} {
		out := transform(t, project(t, spec+naming), handWritten)
		legacy, a := out.Get(t, fission.Function, "legacy"), out.Get(t, fission.Function, "a")
		assert.Regexp(t, wantName, legacy.Name())
		assert.Empty(t, legacy.Generator(), "we do not own it")
		assert.Equal(t, "3", field(legacy, "spec.concurrency"))
		assert.Equal(t, "default", field(legacy, "spec.package.packageref.namespace"))
		assert.Equal(t, map[string]string{"A": "b"}, out.Variables(t, "legacy"))
		weights := node.Get(out.Get(t, fission.HTTPTrigger, "split").Spec(), "functionref", "functionweights")
		assert.Equal(t, 90, node.Number(weights, legacy.Name()))
		assert.Equal(t, 10, node.Number(weights, a.Name()))
		canary := out.Get(t, fission.CanaryConfig, "split")
		assert.Equal(t, []string{legacy.Name(), a.Name()}, []string{
			field(canary, "spec.oldfunction"), field(canary, "spec.newfunction"),
		})
		assert.Contains(t, out.yaml, "metadata: {name: legacy}\nspec: {foreign: true}",
			"another project's Function is left alone")
		assert.Equal(t, out.Canonical(), transform(t, project(t, spec+naming), out.yaml).Canonical(),
			"a second run changes nothing")
	}
}

func TestOverlayThatNeedsSourceFailsOnGeneratedInput(t *testing.T) {
	base := render(t, project(t, twoFunctions))
	_, err := try(t, project(t, twoFunctions+prod+" {delivery: {mode: literal}}"), pipeline.Options{}, base.yaml)
	require.ErrorContains(t, err,
		"spec.overlays.prod.delivery: cannot change Packages that a base has already generated")
}

func TestDeployerAnnotations(t *testing.T) {
	dir := project(t, strings.Replace(twoFunctions, "    executor:", `    env: {A: "${B}"}
    annotations: {argocd.argoproj.io/sync-options: "Prune=confirm", kustomize.toolkit.fluxcd.io/substitute: enabled}
    executor:`, 1))
	annotations := func(tool deployer.Tool, keys ...string) (lines []string) {
		for _, o := range render(t, dir, pipeline.Options{Deployer: tool}).Objects {
			lines = append(lines, strings.TrimSpace(o.String()+": "+o.Annotation(keys[0])+" "+o.Annotation(keys[1])))
		}
		return lines
	}
	assert.Equal(t, []string{
		"Environment python: 1 PruneLast=true", "Environment python: 1 PruneLast=true",
		"Package a: 2 PruneLast=true,ServerSideApply=true", "Package b: 2 PruneLast=true,ServerSideApply=true",
		"Function a: 3 Prune=confirm,PruneLast=true", "Function b: 3 PruneLast=true",
		"HTTPTrigger a: 4 PruneLast=true", "KubernetesWatchTrigger a: 4 PruneLast=true",
		"TimeTrigger b: 4 PruneLast=true",
	}, annotations(deployer.ArgoCD, "argocd.argoproj.io/sync-wave", "argocd.argoproj.io/sync-options"))
	assert.Equal(t, []string{
		"Environment python: disabled disabled", "Environment python: disabled",
		"Package a: disabled disabled", "Package b: disabled disabled",
		"Function a: enabled", "Function b: disabled",
		"HTTPTrigger a: disabled", "KubernetesWatchTrigger a: disabled", "TimeTrigger b: disabled",
	}, annotations(deployer.Flux, "kustomize.toolkit.fluxcd.io/substitute", "kustomize.toolkit.fluxcd.io/prune"))
}
