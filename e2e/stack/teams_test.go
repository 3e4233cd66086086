package stack_test

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestTheScaffoldsDevAndProdShareACluster(t *testing.T) {
	p := newProject(t)
	parent := in{Dir: t.TempDir(), Env: p.Env}
	_, next, _ := strings.Cut(parent.Try(t, "fission-krm", "init", "my shop").Stderr, ":\n\n")
	next, _, _ = strings.Cut(next, "\n\n")
	parent.Run(t, "sh", "-ec", next)
	p.Dir = parent.Dir + "/my shop"
	const prod = "Welcome, world!\n"
	answersAt(t, "/hello", prod)
	answersAt(t, "/dev/hello", "Hello, world!\n")

	losesNothingAt(t, "/hello", "prod beside an edit of dev", []string{prod}, func() {
		p.Run(t, "sed", "-i", "s/world/dev/", "src/hello/main.py")
		p.apply(t, "overlays/dev", "--prune", "--no-wait-for-pods")
		answersAt(t, "/dev/hello", "Hello, dev!\n")
		p.Run(t, "fission-krm", "delete", "--no-wait-for-pods")
		p.Run(t, "fission-krm", "status", "overlays/prod")
	})
	for _, name := range p.live(t).Names() {
		assert.NotContains(t, name, "-dev")
	}
}

func withALock(s *shop) {
	s.Timeout = 4
	s.MoreSpec += "\n  overlay: prod\n  overlays: {dev: {}, prod: {lock: prod.lock.yaml}}"
}

func (p *project) promote(t testing.TB, args ...string) {
	t.Helper()
	p.Run(t, append([]string{"fission-krm", "promote", "--from=dev", "--to=prod"}, args...)...)
}

// splits waits until the route has the weight, and then counts the new answers among 1,000.
func (p *project) splits(t *testing.T, newer string, weight int) {
	t.Helper()
	eventually(t, func() string {
		trigger := get(t, fission.HTTPTrigger, p.Namespace, "orders")
		return unless(field(trigger, "status.conditions.observedGeneration") == field(trigger, "metadata.generation"),
			"the router has not seen the change")
	})
	count := 0
	for range 1000 {
		got := call(t.Context(), p.path("orders"))
		require.Equal(t, http.StatusOK, got.status, got)
		if got.body == newer {
			count++
		}
	}
	t.Logf("with a weight of %d, %d of 1000 requests reached %q", weight, count, newer)
	// Five standard deviations, and the one in 101 that Fission's draw adds to one side.
	assert.InDelta(t, 10*weight, count, map[int]float64{10: 60, 50: 90}[weight])
}

func TestACanary(t *testing.T) {
	needCluster(t)
	for _, s := range spread(1, scenario{byController, fission.Newdeploy, "hashed"}, byDefault(byApply), byDefault(byFluxGit), byDefault(byArgoCD)) {
		t.Run(s.String(), func(t *testing.T) {
			p := newProject(t, readyToRun, withALock, func(shop *shop) {
				shop.Executor = s.executor
			})
			release := s.deployer.setUp(t, p)
			promote := func(args ...string) {
				p.promote(t, args...)
				require.NoError(t, release(t))
				require.NoError(t, p.awaitRollouts(t, api.Status.IsReady))
			}
			promote()
			p.serves(t)
			p.losesNothing(t, "three canaries", []string{"v1 hello", "v2 hello", "v3 hello", "v4 hello"}, func() {
				p.edit(t, code("v2"))
				for _, weight := range []int{10, 50, 100} {
					promote(fmt.Sprint("--weight=", weight))
					p.splits(t, "v2 hello", weight)
				}
				finished := testkit.Read(t, p.Dir)["prod.lock.yaml"]
				p.edit(t, code("v3"), func(s *shop) { s.Image = stack.UnknownImage })
				promote("--weight=50")
				p.splits(t, "v3 hello", 50)
				assert.Regexp(t, `orders \(50%\) +healthy(?s:.*)orders \(50%\) +healthy`, p.Run(t, "fission-krm",
					"status"))
				testkit.Write(t, p.Dir, files{"prod.lock.yaml": finished}) // as git revert does
				require.NoError(t, release(t))
				p.splits(t, "v3 hello", 0)

				p.edit(t, code("v4"), func(s *shop) { s.Image = stack.RuntimeImage })
				promote("--weight=10")
				p.splits(t, "v4 hello", 10)
			})
		})
	}
}

func TestPromotingOneOfTwoFunctionsThatShareAPackage(t *testing.T) {
	p := newProject(t, func(s *shop) {
		s.MoreSpec = "- {name: sibling, package: orders, entrypoint: main.main, executor: newdeploy, env: {GREETING: " +
			"hi}, triggers: [{http: {path: /" + s.Namespace + "/sibling}}]}"
	}, withALock)
	p.promote(t)
	p.apply(t)
	p.serves(t)
	p.answers(t, "sibling", "v1 hi")
	sibling := field(p.live(t).Get(t, fission.Function, "sibling"), "metadata.uid")
	losesNothingAt(t, p.path("sibling"), "the function that stays", []string{"v1 hi"}, func() {
		p.releases(t, "the function that moves", func(t testing.TB) error {
			p.promote(t, "--only=orders")
			return setUpApply(t, p)(t)
		}, code("v2"))
	})
	assert.Equal(t, sibling, field(p.live(t).Get(t, fission.Function, "sibling"), "metadata.uid"))
	assert.Len(t, p.live(t).OfKind(fission.Package), 2)
	p.promote(t)
	p.apply(t, "--prune")
	p.answers(t, "sibling", "v2 hi")
}

func TestTwoPreviewsBesideTheirBase(t *testing.T) {
	p := newProject(t, func(s *shop) {
		s.Timeout, s.Trigger = 2, "{http: {path: /"+s.Namespace+"/orders}}, {cron: '@every 1h'}"
	})
	path := func(preview string) string { return strings.TrimSuffix("/"+preview, "/") + p.path("orders") }
	flags := func(preview string) []string {
		return slices.DeleteFunc([]string{"--preview=" + preview}, func(string) bool { return preview == "" })
	}
	deploy := func(preview, version string) {
		p.edit(t, code(version))
		p.apply(t, append(flags(preview), "--prune")...)
		answersAt(t, path(preview), version+" hello")
	}
	remove := func(preview string) string {
		out := p.Try(t, append([]string{"fission-krm", "delete"}, flags(preview)...)...)
		require.Zero(t, out.Code, out.Stderr)
		eventually(t, func() string {
			return unless(call(t.Context(), path(preview)).status == http.StatusNotFound, "it still answers")
		})
		return out.Stderr
	}
	deploy("", "base")
	deploy("pr-1", "one")
	deploy("pr-2", "two")
	assert.Equal(t, []string{"TimeTrigger/orders"}, p.live(t).OfKind(fission.TimeTrigger).Names(), "no preview has one")

	losesNothingAt(t, path("pr-2"), "a preview", []string{"two hello"}, func() {
		losesNothingAt(t, path(""), "the base", []string{"base hello", "base2 hello"}, func() {
			deploy("pr-1", "one2")
			losesNothingAt(t, path("pr-1"), "the other preview", []string{"one2 hello"}, func() { deploy("", "base2") })
			remove("pr-1")
		})
		assert.Regexp(t, `Environment \S+/python kept: Package \S+-pr-2 needs it`, remove(""))
	})
	deploy("pr-2", "two2") // it still builds
	assert.NotContains(t, remove("pr-2"), "kept")
	p.waitForExecutor(t)
	assert.Equal(t, []string{"Environment/python"}, p.live(t).Names())
	assert.Contains(t, remove("pr-2"), "nothing of it is deployed")
}

func TestAPreviewInTheController(t *testing.T) {
	p := newProject(t, readyToRun, func(s *shop) { s.Timeout = 2 })
	require.NoError(t, p.renderInCluster(t)(t))
	p.serves(t)
	p.losesNothing(t, "the base", []string{p.answer()}, func() {
		printed := p.fluxObjects(t, "--in-cluster", "--source=GitRepository/shop", "--preview=pr-3")
		apply(t, printed)
		answersAt(t, "/pr-3"+p.path("orders"), p.answer())
		assert.Contains(t, p.fails(t, "delete", "--preview=pr-3"), "which would create it again")
		in{Env: p.Env, Stdin: printed}.Run(t, "kubectl", "delete", "-f", "-")
		p.Run(t, "fission-krm", "delete", "--preview=pr-3")
	})
	p.waitForExecutor(t)
	assert.NotContains(t, fmt.Sprint(p.live(t).Names(), list(t, p.Namespace, fission.Rollout).Names()), "pr-3")
	p.Run(t, "fission-krm", "status")
}
