package stack_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// hasStatus waits until `status` gives a function a state for a reason, and returns what it says to a person.
func (p *project) hasStatus(t *testing.T, function string, state status.State, reason string, args ...string) string {
	t.Helper()
	args = append([]string{"fission-krm", "status"}, args...)
	eventually(t, func() string {
		out := p.Try(t, append(args, "--output=json")...)
		var found status.Status
		require.NoError(t, json.Unmarshal([]byte(out.Stdout), &found), out.Stderr)
		require.Equal(t, found.Healthy, out.Code == 0)
		for _, fn := range found.Functions {
			if fn.Name != function || fn.State != state {
				continue
			}
			for _, problem := range append(fn.Problems, status.Problem{}) {
				if problem.Reason == reason && found.Healthy == (state == status.Healthy) {
					return ""
				}
			}
		}
		return out.Stdout
	})
	shown := p.Try(t, args...).Stdout
	t.Log("\n" + shown)
	return shown
}

// applyAtOnce deploys as kubectl would, with none of the refusals of our own apply.
func (p *project) applyAtOnce(t *testing.T, args ...string) {
	t.Helper()
	apply(t, p.Run(t, append([]string{"fission-krm", "render"}, args...)...))
}

func TestStatusAndDiffFollowTheCluster(t *testing.T) {
	needCluster(t)
	for _, d := range spread(1, byFluxGit, byApply, byArgoCD) {
		t.Run(d.name, func(t *testing.T) {
			p := newProject(t, withExtra, func(s *shop) {
				s.Trigger = "{http: {path: /" + s.Namespace + "/orders}}, {cron: '@every 1h'}"
				s.MoreFunction = `spec: {resources: {requests: {cpu: "0.01"}}}`
			})
			p.hasStatus(t, "orders", status.Missing, "Missing")
			require.NoError(t, d.setUp(t, p)(t))
			p.hasStatus(t, "orders", status.Healthy, "")
			assert.Equal(t, "no changes\n", p.Try(t, "fission-krm", "diff", "--against=cluster").Stdout)

			p.edit(t, func(s *shop) { s.MaxScale = 8 })
			shown := p.hasStatus(t, "orders", status.Outdated, "Outdated")
			assert.Contains(t, shown, "spec.MaxScale")
			assert.Equal(t, d.name == byApply.name, strings.Contains(shown, "fission-krm apply"),
				"the advice fits the deployer")
			p.edit(t, code("v2"), func(s *shop) { s.HasExtra = false })
			p.hasStatus(t, "orders", status.Outdated, "Outdated")
			p.hasStatus(t, "extra", status.Undeclared, "Undeclared")
			changes := p.Try(t, "fission-krm", "diff", "--against=cluster").Stdout
			assert.Contains(t, changes, `+CODE = "v2"`)
			assert.Contains(t, changes, "1 function to rebuild, 1 function to remove")
		})
	}
}

func TestStatusFindsAFailedBuildAndALostBuilder(t *testing.T) {
	p := newProject(t, code(doesNotBuild))
	p.fails(t, "apply")
	assert.Contains(t, p.hasStatus(t, "orders", status.Stalled, "BuildFailed"), "SyntaxError")

	p.edit(t, code("v2"))
	p.Run(t, "kubectl", "label", "environment", "python", "team=shop")
	apply(t, p.Run(t, "sh", "-c", "fission-krm render --stage build | sed -n '/^---/,$p'")) // the Package alone
	assert.Contains(t, p.hasStatus(t, "orders", status.Stalled, "NoBuilder"), "kubectl delete pod -n fission")
}

func TestStatusFindsAnEnvironmentWithNoBuilder(t *testing.T) {
	p := newProject(t)
	apply(t, fmt.Sprintf("{apiVersion: fission.io/v1, kind: Environment, metadata: {name: theirs, namespace: %s}, "+
		"spec: {version: 3, poolsize: 0, runtime: {image: %s}}}", p.Namespace, p.Image))
	p.edit(t, func(s *shop) { s.MoreSpec = "- {name: other, environment: theirs, source: {dir: extra}}" })
	p.applyAtOnce(t)
	assert.Contains(t, p.hasStatus(t, "other", status.Stalled, "NoBuilder"), "theirs has no builder")
}

func TestStatusFindsANamespaceThatIsNotWatched(t *testing.T) {
	p := newProject(t)
	namespace := "--namespace=" + unwatchedNamespace(t)
	p.applyAtOnce(t, namespace)
	assert.Contains(t, p.hasStatus(t, "orders", status.Stalled, "NamespaceNotWatched", namespace),
		"additionalFissionNamespaces")
}

func TestStatusFindsARouteConflict(t *testing.T) {
	first := newProject(t, readyToRun)
	first.apply(t)
	p := anotherProject(t, readyToRun, func(s *shop) { s.Trigger = "{http: {path: " + first.path("orders") + "}}" })
	p.applyAtOnce(t)
	eventually(t, func() string {
		verdict := condition(get(t, fission.HTTPTrigger, p.Namespace, "orders"), "RouteAdmitted")
		return unless(verdict.Status == "False", "the router says %v", verdict)
	})
	assert.Contains(t, p.hasStatus(t, "orders", status.Stalled, "RouteConflict"), first.Namespace+"/orders")
	first.hasStatus(t, "orders", status.Healthy, "")
}

func TestStatusFindsAFrozenFunction(t *testing.T) {
	p := newProject(t, readyToRun, stable)
	p.applyAtOnce(t)
	p.hasStatus(t, "orders", status.Healthy, "")
	p.edit(t, code("v2"), func(s *shop) { s.MoreFunction = "labels: {team: shop}" })
	p.applyAtOnce(t)
	p.hasStatus(t, "orders", status.Stalled, "Frozen")
	p.answers(t, "orders", "v1 hello")
}

func TestStatusFindsAMissingArchive(t *testing.T) {
	p := newProject(t, readyToRun)
	dir, url := cluster.Files()
	dir = filepath.Join(dir, p.Namespace)
	p.edit(t, func(s *shop) { s.MoreSpec = "delivery: {mode: url, url: {base: " + url + "/" + p.Namespace + "}}" })
	p.Run(t, "fission-krm", "publish", "--to", dir)
	p.apply(t)
	p.hasStatus(t, "orders", status.Healthy, "")
	require.NoError(t, os.RemoveAll(dir))
	p.hasStatus(t, "orders", status.Stalled, "MissingArchive")

	p.edit(t, code("stored by "+p.Namespace), func(s *shop) { s.MoreSpec = "delivery: {mode: store}" })
	p.applyAtOnce(t)
	p.hasStatus(t, "orders", status.Stalled, "MissingArchive")
}

func TestPromoteCopiesFromTheStore(t *testing.T) {
	p := newProject(t, readyToRun)
	dir, url := cluster.Files()
	p.Env = append(p.Env, "FISSION_KRM_ROOT=/")
	p.edit(t, func(s *shop) {
		s.MoreSpec = "delivery: {mode: store}\n  overlays: {dev: {}, staging: {lock: staging.yaml}, prod: {lock: " +
			"prod.yaml, delivery: {mode: url, url: {base: " + url + ", upload: " + dir + "}}}}"
	})
	writer := in{Dir: p.Dir, Env: []string{"FISSION_KRM_ROOT=/", kubeconfig(t, as(p.Namespace), p.Namespace)}}
	p.bindStoreRole(t, "store-as-writer", p.Namespace)
	writer.Run(t, "fission-krm", "promote", "--from=dev", "--to=staging")
	writer.Run(t, "fission-krm", "promote", "--from=staging", "--to=prod")
	p.apply(t, "--overlay=prod")
	p.serves(t)
	assert.Contains(t, field(p.live(t).Get(t, fission.Package, "orders"), "spec.deployment.url"), url)
}
