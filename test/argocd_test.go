package test

import (
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestArgoCDExample(t *testing.T) {
	t.Parallel()
	examples := testkit.Examples(t)
	application := testkit.Parse(t, testkit.Read(t, examples)["argocd/application.yaml"])[0]
	parameters, err := fission.RNodes(testkit.Objects{{Node: node.Get(application.Spec(), "source", "plugin",
		"parameters")}})[0].MarshalJSON()
	require.NoError(t, err)
	app := testkit.NewArgoApp(t, filepath.Dir(examples), field(application, "spec.source.path"),
		field(application, "spec.destination.namespace"), string(parameters))
	require.True(t, app.Claimed(t))
	out := app.Generate(t)
	require.Zero(t, out.Code, out.Stderr)

	assert.Len(t, testkit.Parse(t, out.Stdout).OfKind(fission.Rollout), 1)
	objects := unfolded(t, out.Stdout)
	assertLinked(t, objects, fission.Kinds()...)
	fn := objects.Get(t, fission.Function, "hello")
	assert.Equal(t, "hello", field(fn, "spec.package.packageref.namespace"))
	assert.Equal(t, "20", field(fn, maxScale))
	assert.Equal(t, "registry.example.com/python-env:1.4",
		field(objects.Get(t, fission.Environment, field(fn, "spec.environment.name")), "spec.runtime.image"))

	plugin := testkit.Parse(t, testkit.Read(t, testkit.Checkout("deploy/argocd"))["plugin.yaml"])[0]
	assert.Equal(t, field(application, "spec.source.plugin.name"), plugin.Name())
	var announced []string
	for _, parameter := range node.Items(plugin.Spec(), "parameters", "static") {
		announced = append(announced, node.Text(parameter, "name"))
	}
	assert.ElementsMatch(t, []string{"overlay", "preview", "image", "publish"}, announced)
}

func TestArgoCDFillsHandWrittenObjects(t *testing.T) {
	t.Parallel()
	out := testkit.NewArgoApp(t, filepath.Dir(testkit.Examples(t)), "examples/transformer/base", "dest",
		"null").Generate(t)
	require.Zero(t, out.Code, out.Stderr)
	objects := unfolded(t, out.Stdout)
	assertLinked(t, objects, append(fission.Kinds(), fission.Secret)...)
	route := objects.Get(t, fission.HTTPTrigger, "search")
	assert.Equal(t, "dest", route.Namespace())
	assert.True(t, deployer.IsNeverPruned(objects.OfKind(fission.Secret)[0]),
		"the old Function needs the old Secret during the build")
}

func TestArgoCDDiscovery(t *testing.T) {
	t.Parallel()
	repo := kustomized(t, files{
		"overlay/kustomization.yaml": "resources: [../base]",
		"broken/fission.yaml":        "kind: FissionPackageGenerator\n\t:",
		"plain/kustomization.yaml":   "resources: [d.yaml]", "plain/d.yaml": "# not a FissionPackageGenerator",
		"forgotten/kustomization.yaml": "resources: [../plain]", "forgotten/fission.yaml": testkit.Config(simple),
		"helm/Chart.yaml": "name: x", "install/fission.yaml": "kind: HelmRelease",
		"loop/kustomization.yaml": "resources: [.]", "specs-only/specs/a.yaml": "kind: Function",
	})
	for path, want := range map[string]bool{"base": true, "overlay": true, "broken": true, "forgotten": true,
		"plain": false,
		"helm":  false, "install": false, "loop": false, "specs-only": false, ".": false} {
		assert.Equal(t, want, testkit.NewArgoApp(t, repo, path, "ns", "").Claimed(t), path)
	}
}

func TestArgoCDAppCannotReadTheSidecar(t *testing.T) {
	t.Parallel()
	fn := func(fields string) string {
		return testkit.Config("\n  functions: [{name: f, environment: e, deployment: " + fields + "}]")
	}
	for name, content := range map[string]files{
		"dir":       {"app/fission.yaml": fn("{dir: ../../sidecar}")},
		"file":      {"app/fission.yaml": fn("{file: /../sidecar/token}")},
		"envFile":   {"app/fission.yaml": fn("{files: {a: b}}, envFile: ../../sidecar/token")},
		"from":      {"app/fission.yaml": testkit.Config(" {from: ../../sidecar/token}")},
		"link":      {"app/fission.yaml": fn("{dir: src}"), "app/src/l": "-> ../../../sidecar/token"},
		"resources": {"app/kustomization.yaml": "resources: [../../sidecar]"},
	} {
		app := testkit.NewArgoApp(t, testkit.Repo(t, content), "app", "ns", "")
		testkit.Write(t, filepath.Join(app.Dir, "../.."), files{".git/HEAD": "", "sidecar/token": "A=hunter2",
			"sidecar/kustomization.yaml": "configMapGenerator: [{name: c, envs: [token]}]"})
		out := app.Generate(t)
		assert.Equal(t, 1, out.Code, name)
		assert.Contains(t, out.Stderr, "leads outside the root (the Argo CD checkout)", name)
		assert.Empty(t, out.Stdout)
	}
}

func TestArgoCDParameters(t *testing.T) {
	t.Parallel()
	repo := kustomized(t, nil)
	for parameters, want := range map[string]string{
		`[{"name": "image", "string": "python=pinned"}]`:  "image: pinned",
		`[{"name": "image", "array": ["python=pinned"]}]`: "image: pinned",
		`[{"name": "image", "map": {"pyton": "x"}}]`:      `did you mean "python"?`,
		`[{"name": "overlay", "string": "prod"}]`:         `unknown overlay "prod"`,
		`[{"name": "overlays", "string": "prod"}]`:        `unknown plugin parameter "overlays"`,
	} {
		out := testkit.NewArgoApp(t, repo, "base", "ns", parameters).Generate(t)
		assert.Contains(t, out.Stdout+out.Stderr, want)
	}
}

func TestArgoCDLinksWithinTheDestination(t *testing.T) {
	t.Parallel()
	for _, namespaces := range [][2]string{{"", "dest"}, {"dest", ""}, {"", ""}} {
		repo := kustomized(t, files{
			"base/fission.yaml": testkit.Config(simple + "\n  defaults: {secrets: [db]}\n  namespace: '" +
				namespaces[0] + "'"),
			"base/route.yaml": strings.NewReplacer("web", "hello", "name: by-hand",
				"name: by-hand, namespace: '"+namespaces[1]+"'").Replace(handWrittenRoute),
			"base/kustomization.yaml": generator + "resources: [route.yaml]\nsecretGenerator: [{name: db, " +
				"namespace: '" + namespaces[1] + "', literals: [k=v]}]\n" +
				"patches: [{patch: '{apiVersion: fission-krm.dev/v1alpha1, kind: FissionPackageMarker, " +
				"metadata: {name: shop}}'}]",
		})
		out := testkit.NewArgoApp(t, repo, "base", "dest", "").Generate(t)
		require.Empty(t, out.Stderr, namespaces)
		assertLinked(t, unfolded(t, out.Stdout), append(fission.Kinds(), fission.Secret)...)
	}
	clash := kustomized(t, files{"base/fission.yaml": testkit.Config(simple + "\n  - {name: twin, package: hello, " +
		"triggers: [{http: {path: /hello}}]}")})
	assert.Contains(t, testkit.NewArgoApp(t, clash, "base", "dest", "").Generate(t).Stderr, "in namespace dest,")
}

func TestArgoCDDropsNoManifestOfAPlainDirectory(t *testing.T) {
	t.Parallel()
	repo := testkit.Repo(t, files{"fission.yaml": testkit.Config(simple), "src/main.py": "x",
		"route.yaml": handWrittenRoute, "package.json": "{}"})
	out := testkit.NewArgoApp(t, repo, ".", "dest", "").Generate(t)
	assert.Contains(t, out.Stderr, "only the config would be deployed, and not route.yaml; add a kustomization")
	assert.Empty(t, out.Stdout)
}
