package stack_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// routedFunction returns the Function that a route leads to, and asserts that its pods run an image.
func (p *project) routedFunction(t *testing.T, route, image string) fission.Object {
	t.Helper()
	trigger := get(t, fission.HTTPTrigger, p.Namespace, route)
	fn := get(t, fission.Function, p.Namespace, field(trigger, "spec.functionref.name"))
	pods := p.podsOf(t, fn)
	require.NotEmpty(t, pods)
	for _, name := range pods {
		assert.Equal(t, image, field(get(t, pod, p.Namespace, name), "spec.containers.image"))
	}
	return fn
}

func TestAnOverlayOnTheScaffoldDeploysThroughKustomize(t *testing.T) {
	p := newProject(t)
	p.Shell(t, "rm -r ./*; fission-krm init --name "+p.Namespace)
	written := testkit.Read(t, p.Dir)
	testkit.Write(t, p.Dir, files{
		"fission.yaml": strings.Replace(written["fission.yaml"], "    triggers:\n    - http: {path: /hello}",
			"    env: {GREETING: {secretKeyRef: {name: db, key: greeting}}}\n    triggers:\n    - http: {path: "+p.path("hello")+"}", 1),
		"overlays/dev/kustomization.yaml": written["overlays/dev/kustomization.yaml"] +
			"secretGenerator: [{name: db, literals: [greeting=Hello]}]\n",
	})
	release := func(greeting, tag string) {
		testkit.Write(t, p.Dir, files{"overlays/eu/kustomization.yaml": fmt.Sprintf(`
resources: [../dev]
namespace: %s
namePrefix: eu-
secretGenerator: [{name: db, behavior: merge, literals: [greeting=%s]}]
images: [{name: %s, newTag: "%s"}]
patches: [{target: {kind: Function}, patch: '[{"op": "add", "path": "/spec/functionTimeout", "value": 6}]'}]`,
			p.Namespace, greeting, stack.RuntimeImage, tag)})
		p.Run(t, "bash", "-c", strings.Replace(kubectlApply, " . ", " overlays/eu ", 1))
		require.NoError(t, p.awaitRollouts(t, api.Status.IsReady))
	}
	release("Hallo", "1")
	route := &client{path: "/dev" + p.path("hello"), right: []string{"Hallo, world!\n", "Salut, world!\n"}, atOnce: maxInFlight}
	answersAt(t, route.path, route.right[0])
	count := route.during(t, func() {
		release("Salut", "2")
		route.awaitAnswer(t, route.right[1])
	})
	promises(t, count.noneFailed(), count.noneWrong())
	assert.Equal(t, "6", field(p.routedFunction(t, "eu-hello-dev", stack.RuntimeImage+":2"), "spec.functionTimeout"))
}

func TestFluxsOwnSettingsReachTheCodeInRenderedOutput(t *testing.T) {
	p := newProject(t, readyToRun, poolmgr, func(s *shop) { s.Greeting = "{secretKeyRef: {name: db, key: greeting}}" })
	// The Secret has no namespace, which Flux refuses.
	testkit.Write(t, p.Dir, files{"kustomization.yaml": "generators: [fission.yaml]\nsecretGenerator: [{name: db, " +
		"literals: [greeting=hello], options: {annotations: {fission-krm.dev/allow-plain: 'true'}}}]"})
	release := setUpFluxGit(t, p)
	change := func(spec string) { patch(t, kustomization, p.Namespace, "shop-serve", "spec: {"+spec+"}") }
	change("namePrefix: eu-")
	require.NoError(t, release(t))
	p.answers(t, "orders", "v1 hello")

	count := p.client("v1 hello").during(t, func() {
		first := p.routedFunction(t, "eu-orders", stack.RuntimeImage)
		change(fmt.Sprintf("images: [{name: %s, newTag: '2'}]", stack.RuntimeImage))
		eventually(t, func() string {
			serving := field(get(t, fission.HTTPTrigger, p.Namespace, "eu-orders"), "spec.functionref.name")
			return unless(serving != first.Name(), "%s still serves", serving)
		})
		p.routedFunction(t, "eu-orders", stack.RuntimeImage+":2")
	})
	promises(t, count.noneFailed(), count.noneWrong())

	// kustomize has no way to bring this one into the rollout, or to fail.
	change(`patches: [{patch: '{apiVersion: fission.io/v1, kind: Environment, metadata: {name: python, namespace: ` +
		p.Namespace + `}, spec: {terminationGracePeriod: 9}}'}]`)
	eventually(t, func() string {
		r := get(t, fission.Rollout, p.Namespace, "eu-orders")
		phase, message := field(r, "status.phase"), field(r, "status.message")
		namesCause := strings.Contains(message, "eu-python differs in spec.terminationGracePeriod")
		return unless(phase == string(api.Failed) && namesCause, "it is %s: %s", phase, message)
	})
	p.answers(t, "orders", "v1 hello")
}
