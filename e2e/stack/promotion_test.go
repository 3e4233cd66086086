package stack_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/cluster/operate"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// chain is a project whose overlays dev, staging and prod each have a namespace. Its build differs each time it runs.
type chain struct {
	*project
	// stages has a project for each overlay, all in one directory.
	stages map[string]*project
	// ofDev, ofStaging and ofProd are more YAML for those overlays, and ofSpec for the spec.
	ofDev, ofStaging, ofProd, ofSpec string
}

const differsEachTime = `echo "CODE += ' $(od -An -N6 -tx1 /dev/urandom | tr -d ' ')'" >> version.py`

// newChain has only the stages that it is given, beside dev.
func newChain(t *testing.T, stages []string, adjust ...func(*shop)) *chain {
	t.Helper()
	c := &chain{project: newProject(t, poolmgr, func(s *shop) { s.BuildStep = differsEachTime })}
	c.stages = map[string]*project{"dev": c.project}
	for _, name := range stages {
		c.stages[name] = anotherProject(t)
		c.stages[name].Dir = c.Dir
	}
	c.change(t, adjust...)
	return c
}

func (c *chain) change(t *testing.T, adjust ...func(*shop)) {
	t.Helper()
	c.MoreSpec = c.ofSpec + "\n  overlay: dev\n  overlays:\n    dev: {" + c.ofDev + "}"
	for _, stage := range [][2]string{{"staging", c.ofStaging}, {"prod", c.ofProd}} {
		namespace := "elsewhere"
		if p := c.stages[stage[0]]; p != nil {
			namespace = p.Namespace
		}
		c.MoreSpec += fmt.Sprintf("\n    %s: {lock: %[1]s.lock.yaml, namespace: %s, "+
			`triggers: {"*": {http: {pathPrefix: /%[1]s}}}, %[3]s}`, stage[0], namespace, stage[1])
	}
	c.edit(t, adjust...)
}

func (c *chain) lock(t *testing.T, stage string) string {
	t.Helper()
	return c.Try(t, "cat", stage+".lock.yaml").Stdout
}

func (c *chain) tryPromote(t *testing.T, from, to string, args ...string) testkit.Outcome {
	t.Helper()
	out := c.Try(t, append([]string{"fission-krm", "promote", "--from=" + from, "--to=" + to}, args...)...)
	t.Logf("$ promote --from %s --to %s %s\n%s%s", from, to, strings.Join(args, " "), out.Stdout, out.Stderr)
	return out
}

// promote returns all that it has printed.
func (c *chain) promote(t *testing.T, from, to string, args ...string) string {
	t.Helper()
	out := c.tryPromote(t, from, to, args...)
	require.Zero(t, out.Code, out.Stderr)
	return out.Stdout + out.Stderr
}

// isRefused asserts that promoting from dev fails, with the lock as it was, and returns why.
func (c *chain) isRefused(t *testing.T, args ...string) string {
	t.Helper()
	before := c.lock(t, "prod")
	out := c.tryPromote(t, "dev", "prod", append(args, "--verify")...)
	assert.Equal(t, 1, out.Code)
	assert.Empty(t, out.Stdout)
	assert.Equal(t, before, c.lock(t, "prod"))
	return out.Stderr
}

// devsAnswer names dev's build.
func (c *chain) devsAnswer(t *testing.T) (answer string) {
	t.Helper()
	eventually(t, func() string {
		got := call(t.Context(), c.path("orders"))
		answer = got.body
		return unless(got.status == http.StatusOK && strings.HasPrefix(answer, c.Code+" "), "dev answers %s", got)
	})
	require.Regexp(t, `^\w+ [0-9a-f]{12} hello$`, answer)
	return answer
}

// runs asserts that a stage answers with a build, on the image that dev had, and has had nothing to build with.
func (c *chain) runs(t *testing.T, stage, answer string) {
	t.Helper()
	answersAt(t, "/"+stage+c.path("orders"), answer)
	p := c.stages[stage]
	for _, o := range list(t, p.Namespace, fission.Package, fission.Environment, deployment, pod) {
		assert.Empty(t, field(o, "spec.source.type")+field(o, "spec.builder.image"), o.ID())
		assert.NotEqual(t, "buildermgr", field(o, "metadata.labels.owner"), o.ID())
	}
	ran := p.revisions(t)[0].Image
	assert.Regexp(t, "^"+stack.RuntimeImage+"@sha256:[0-9a-f]{64}$", ran)
	assert.Equal(t, ran, field(get(t, fission.Environment, p.Namespace, "python"), "spec.runtime.image"))
	assert.Contains(t, c.lock(t, stage), "image: "+ran)
}

// revisions returns the history of orders, the newest first.
func (p *project) revisions(t *testing.T) (entries []operate.Entry) {
	t.Helper()
	require.NoError(t, json.Unmarshal([]byte(p.onCall(t, "history", "orders", "--output=json").Stdout), &entries))
	return entries
}

// losesDev removes dev, and its build from Fission's storage.
func (c *chain) losesDev(t *testing.T) {
	t.Helper()
	for _, pkg := range list(t, c.Namespace, fission.Package) {
		url := field(pkg, "spec.deployment.url")
		require.Equal(t, http.StatusOK, askFissionsStorage(t, http.MethodDelete, url))
		require.Equal(t, http.StatusNotFound, askFissionsStorage(t, http.MethodGet, url))
	}
	c.free(t)
	c.isGone(t, "orders")
}

// startsAnew deletes the pods of a stage, so that the next must fetch their code.
func (c *chain) startsAnew(t *testing.T, stage string) {
	t.Helper()
	c.stages[stage].Run(t, "kubectl", "delete", "pods", "--all", "--timeout="+patience.String())
}

func TestApplyPromotesTheBuildThatRan(t *testing.T) {
	c := newChain(t, []string{"staging", "prod"})
	c.ofStaging, c.ofProd = "promotion: {verify: true}", "promotion: {soak: 1ms}"
	c.change(t)
	c.apply(t)
	first := c.devsAnswer(t)
	assert.Contains(t, c.promote(t, "dev", "staging"),
		"verified as revision 1 in dev, with build "+fission.ShortBuild(c.revisions(t)[0].Build))
	lock := c.lock(t, "staging")
	assert.Regexp(t, `verification:\n +overlay: dev\n +namespace: `+c.Namespace+`\n +revision: 1\n +servedSince: .*\n`+
		` +verdict: it passed its check.*\n +build: `+c.revisions(t)[0].Build+"\n +image: ", lock)
	assert.Contains(t, lock, "literal: ", "a small build is inline")
	assert.Contains(t, c.promote(t, "dev", "staging"), "is up to date")
	assert.Equal(t, lock, c.lock(t, "staging"))
	c.stages["staging"].apply(t, "--overlay=staging")
	c.runs(t, "staging", first)
	assert.Equal(t, c.revisions(t)[0].Image, c.stages["staging"].revisions(t)[0].Image)

	// dev builds the same source again. That build has not run, until a retry has checked it.
	c.Run(t, "fission-krm", "render", "--overlay=staging", "-o", "before")
	c.Run(t, "kubectl", "delete", "packages", "--all")
	c.apply(t)
	eventually(t, func() string {
		return unless(list(t, c.Namespace, fission.Package)[0].Build() != "", "it has not been built")
	})
	assert.Regexp(t, "orders in dev: Package .* has been built again since revision 1 was checked", c.isRefused(t))
	c.operates(t, "retry", "orders")
	c.apply(t)
	second := c.devsAnswer(t)
	require.NotEqual(t, first, second)
	assert.Regexp(t, "update +orders +changes build; ", c.promote(t, "dev", "staging"))
	inDev := c.revisions(t)
	builds := []string{fission.ShortBuild(inDev[1].Build), fission.ShortBuild(inDev[0].Build)}
	diff := c.Try(t, "fission-krm", "diff", "--overlay=staging", "--against=before").Stdout
	assert.Contains(t, diff, fmt.Sprintf("the same source, from build %s to build %s", builds[0], builds[1]))
	assert.Contains(t, diff, "+CODE += ' "+strings.Fields(second)[1])
	c.stages["staging"].apply(t, "--overlay=staging")
	assert.Regexp(t, "(?s)BUILD.*"+builds[1]+" +serving +another build of the same source.*"+builds[0]+" +replaced",
		c.stages["staging"].onCall(t, "history", "orders").Stdout)

	c.losesDev(t)
	assert.Contains(t, c.promote(t, "staging", "prod"), "verified as revision 2 in staging, with build "+builds[1])
	c.stages["prod"].apply(t, "--overlay=prod")
	c.runs(t, "prod", second)
	assert.Contains(t, c.promote(t, "dev", "staging"), "staging has this release of orders already")
}

func TestFluxPromotesTheBuildThatRan(t *testing.T) {
	c := newChain(t, []string{"staging", "prod"}, func(s *shop) {
		s.Executor, s.Naming = fission.Newdeploy, config.Stable
		s.BuildStep += "\nhead -c 1000000 /dev/urandom > model.bin"
	})
	dir, url := cluster.Files()
	c.ofStaging, c.ofProd = "delivery: {store: {}}", fmt.Sprintf("delivery: {url: {base: %q, upload: uploads}}", url)
	c.change(t)
	c.Run(t, "sh", "-ec", "echo uploads > .gitignore")
	require.NoError(t, c.renderInCluster(t)(t))
	answer := c.devsAnswer(t)
	remote := strings.TrimSpace(c.Run(t, "git", "remote", "get-url", "origin"))
	deploy := func(stage string) {
		p, commit := c.stages[stage], c.push(t)
		printed := p.fluxObjects(t, "--in-cluster", "--source=GitRepository/shop", "--overlay="+stage)
		apply(t, fmt.Sprintf("{apiVersion: source.toolkit.fluxcd.io/v1, kind: GitRepository, metadata: {name: shop, "+
			"namespace: %s}, spec: {interval: 1h, url: %q, ref: {branch: main}}}", p.Namespace, remote))
		patch(t, gitRepository, p.Namespace, "shop", pasted(printed))
		apply(t, printed)
		require.NoError(t, p.waitForController(t, commit))
		require.NoError(t, p.awaitPhase(t, api.Ready))
	}
	require.NoError(t, c.awaitPhase(t, api.Ready))
	assert.Contains(t, c.promote(t, "dev", "staging", "--verify"), "uploaded store fission-krm/store")
	assert.Less(t, len(c.lock(t, "staging")), 10_000)
	c.Run(t, "kubectl", "delete", "kustomizations", "--all", "--wait=false")
	c.losesDev(t)
	deploy("staging")
	c.runs(t, "staging", answer)

	assert.Contains(t, c.promote(t, "staging", "prod", "--verify"), "1 uploaded")
	assert.Contains(t, c.lock(t, "prod"), "url: "+url+"/orders-")
	c.Run(t, "sh", "-ec", `cp uploads/* "$0"`, dir)
	deploy("prod")
	c.runs(t, "prod", answer)
	c.startsAnew(t, "prod")
	c.runs(t, "prod", answer)
}

func TestOnlyWhatHasProvedItselfIsPromoted(t *testing.T) {
	c := newChain(t, []string{"prod"}, withExtra)
	assert.Regexp(t, `orders in dev: the namespace `+c.Namespace+` of the context "test" has no history of orders`,
		c.isRefused(t))
	c.apply(t, "--no-check")
	assert.Contains(t, c.isRefused(t), "orders in dev: revision 1 serves, but no check of it is on record")
	for _, function := range []string{"orders", "extra"} {
		c.operates(t, "retry", function)
	}
	c.apply(t)
	v1 := c.devsAnswer(t)

	c.ofProd = "promotion: {soak: 1h}"
	c.change(t)
	why := c.isRefused(t)
	for _, function := range []string{"orders", "extra"} {
		assert.Regexp(t, function+` in dev: revision 2 has served for \w+, and must soak for 1h; at least (5\dm\w*|1h) is left`, why)
	}
	assert.Contains(t, c.promote(t, "dev", "prod", "--if-soaked"), "too early")
	c.ofProd = "promotion: {verify: true}"
	c.change(t)
	assert.Regexp(t, "(?s)add +orders .*with build.*was not written", c.promote(t, "dev", "prod", "--dry-run"))
	assert.Empty(t, c.lock(t, "prod"))
	c.promote(t, "dev", "prod")

	c.change(t, func(s *shop) { s.Greeting, s.Timeout = "welcome", 7 })
	assert.Contains(t, c.isRefused(t), "orders in dev: it is not what the cluster serves (against revision 2: "+
		"variable GREETING changed; functionTimeout)")
	c.change(t, code(doesNotLoad), func(s *shop) { s.Greeting, s.Timeout = "hello", 6 })
	testkit.Write(t, c.Dir, files{"extra/more": "a change"})
	c.fails(t, "apply")
	why = c.isRefused(t, "--dry-run")
	assert.Regexp(t, "orders in dev: revision 3 has failed: .*no database", why)
	assert.NotContains(t, why, "extra")
	assert.Equal(t, 1, c.tryPromote(t, "dev", "prod", "--if-soaked").Code)
	assert.Regexp(t, "^update +extra +changes code.*verified as revision 3 in dev\nwrote",
		c.promote(t, "dev", "prod", "--only=extra"))

	c.change(t, code("v2"))
	c.apply(t)
	c.operates(t, "rollback", "orders")
	assert.Contains(t, c.isRefused(t, "--weight=10"), "orders in dev: it was rolled back")
	c.operates(t, "retry", "orders")
	c.apply(t)
	v2 := c.devsAnswer(t)
	c.Run(t, "kubectl", "delete", "httptrigger", "orders")
	assert.Regexp(t, "orders in dev: it is not what the cluster serves, as HTTPTrigger .*orders has been changed",
		c.isRefused(t))
	c.apply(t)

	assert.Regexp(t, "split +orders +50% of requests.*with build", c.promote(t, "dev", "prod", "--weight=50"))
	c.stages["prod"].apply(t, "--overlay=prod")
	answers := map[string]bool{}
	eventually(t, func() string {
		answers[call(t.Context(), "/prod"+c.path("orders")).body] = true
		return unless(answers[v1] && answers[v2], "prod has answered only %v", answers)
	})
	assert.Regexp(t, "finish +orders .*not verified", c.promote(t, "dev", "prod", "--no-verify"))
	assert.Contains(t, c.lock(t, "prod"), "skipped: true")
	c.stages["prod"].apply(t, "--overlay=prod")
	c.runs(t, "prod", v2)
}

func TestAReleaseThatIsObservedIsNotPromoted(t *testing.T) {
	c := newChain(t, nil, readyToRun)
	c.ofSpec = "rollout: {observe: 10m}"
	c.change(t)
	release := byKubectl.setUp(t, c.project)
	require.NoError(t, release(t))
	c.client("v1 hello", "v2 hello").during(t, func() {
		c.change(t, code("v2"))
		require.NoError(t, release(t))
		require.NoError(t, c.awaitPhase(t, api.Observing))
		assert.Regexp(t, `orders in dev: revision 2 is still observed; at least (\d|10)m\w* is left`, c.isRefused(t))
		c.operates(t, "approve", "orders")
		require.NoError(t, c.awaitPhase(t, api.Ready))
	})
	c.promote(t, "dev", "prod", "--verify")
	assert.Regexp(t, `verdict: .?it was approved; until then 0 of \d+`, c.lock(t, "prod"))

	// The controller goes on watching it.
	c.ofSpec = "rollout: {observe: 2s}"
	c.change(t, func(s *shop) {
		s.Answer = `({}["total"] if "break" in request.headers.get("X-Mode", "") else CODE)`
	})
	require.NoError(t, release(t))
	require.NoError(t, c.awaitPhase(t, api.Ready))
	eventually(t, func() string {
		for range 10 {
			send(t.Context(), http.MethodGet, "http://"+cluster.Router+c.path("orders"), http.Header{"X-Mode": {"break"}})
		}
		failing := condition(get(t, fission.Rollout, c.Namespace, "orders"), api.ConditionFailing)
		return unless(failing.Status == "True", "it is not known to fail")
	})
	assert.Regexp(t, "orders in dev: it has passed, but .* has started to do badly", c.isRefused(t))
}

func TestADeployersOwnMarksAreNoOtherRelease(t *testing.T) {
	needCluster(t)
	for _, d := range spread(2, byArgoCD, byFluxGit, byFluxOCI) {
		t.Run(d.name, func(t *testing.T) {
			c := newChain(t, nil, readyToRun, func(s *shop) {
				s.Greeting, s.Trigger = "{secretKeyRef: {name: db, key: greeting}}", "{http: {path: /"+s.Namespace+"/orders}}, {cron: '@daily'}"
				s.MoreFunction = "secrets: [db]\n    check: {contains: hello}"
			})
			testkit.Write(t, c.Dir, files{"kustomization.yaml": "namespace: " + c.Namespace + "\ngenerators: [fission.yaml]\n" +
				"secretGenerator: [{name: db, literals: [greeting=hello], options: {annotations: {fission-krm.dev/allow-plain: 'true'}}}]"})
			require.NoError(t, d.setUp(t, c.project)(t))
			require.NoError(t, c.awaitPhase(t, api.Ready))
			assert.Contains(t, c.promote(t, "dev", "prod", "--verify"), "verified as revision 1 in dev")
		})
	}
}

func TestTheScaffoldIsVerifiedThroughItsKustomizations(t *testing.T) {
	c := &chain{project: newProject(t)}
	c.Shell(t, "rm -r ./*; fission-krm init --name "+c.Namespace)
	c.Run(t, "sed", "-i", "s,path: /hello,path: "+c.path("hello")+",", "fission.yaml")
	written := testkit.Read(t, c.Dir)
	const dev, prod = "overlays/dev/kustomization.yaml", "overlays/prod/kustomization.yaml"
	testkit.Write(t, c.Dir, files{
		dev:  written[dev] + "namespace: " + c.Namespace + "\nnamePrefix: eu-\n",
		prod: written[prod] + "images: [{name: " + stack.RuntimeImage + ", newTag: '2'}]\n",
	})
	c.apply(t, "overlays/dev")
	assert.Contains(t, c.isRefused(t), `this overlay would run it on "`+stack.RuntimeImage+`:2"`)
	testkit.Write(t, c.Dir, files{prod: written[prod]})
	assert.Contains(t, c.promote(t, "dev", "prod", "--verify"), "verified as revision 1 in dev")

	c.Run(t, "mv", "overlays/dev", "overlays/europe")
	assert.Contains(t, c.promote(t, "dev", "prod", "--verify"), "has no history of hello-dev")
	assert.NotContains(t, c.promote(t, "dev", "prod", "--verify", "--from-path=overlays/europe"), "warning")
	c.Run(t, "sed", "-i", "s/^namespace: .*/namespace: elsewhere/", "overlays/europe/kustomization.yaml")
	assert.NotContains(t, c.promote(t, "dev", "prod", "--verify", "--from-path=overlays/europe",
		"--from-namespace="+c.Namespace), "warning")
}
