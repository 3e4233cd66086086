package stack_test

import (
	"maps"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestEveryExampleIsAdmitted(t *testing.T) {
	needCluster(t)
	examples := testkit.Examples(t)
	projects := map[string][]string{
		"everything": {testkit.Checkout("internal/render/pipeline/testdata/everything"), "--overlay", "prod"},
	}
	for _, name := range testkit.ExampleProjects(t, examples) {
		projects[name] = []string{filepath.Join(examples, name)}
	}
	for name, args := range projects {
		t.Run(name, func(t *testing.T) {
			manifests := in{}.Run(t, append([]string{"fission-krm", "render", "-n", unwatchedNamespace(t)}, args...)...)
			first, second := apply(t, manifests), apply(t, manifests)
			for _, versions := range []map[string]string{first, second} { // the controller writes their status
				maps.DeleteFunc(versions, func(key, _ string) bool { return strings.HasPrefix(key, "FissionRollout/") })
			}
			assert.Equal(t, first, second, "a second apply changes no resourceVersion")
		})
	}
}

// TestTheServerIsStrict shows that the test above can fail.
func TestTheServerIsStrict(t *testing.T) {
	needCluster(t)
	manifests := in{}.Run(t, "fission-krm", "render", "-n", unwatchedNamespace(t),
		testkit.Checkout("examples/triggers/fission.yaml"))
	for want, broken := range map[string]string{
		"field not declared in schema": strings.Replace(manifests, "poolsize:", "poolSize:", 1),
		"admission webhook": strings.Replace(manifests, "messageQueueType: kafka",
			"messageQueueType: pigeon", 1),
	} {
		_, err := tryApply(t, broken)
		assert.ErrorContains(t, err, want)
	}
}

func TestLargestLiteralIsAdmitted(t *testing.T) {
	needCluster(t)
	dir := testkit.Repo(t, files{"blob": testkit.Noise(1, fission.MaxLiteral),
		"fission.yaml": testkit.Config("\n  functions: [{name: f, environment: e, deployment: {file: blob}}]")})
	apply(t, in{Dir: dir}.Run(t, "fission-krm", "render", "-n", unwatchedNamespace(t)))
}

func TestAnEditGivesOneNewPackage(t *testing.T) {
	needCluster(t)
	dir := filepath.Join(testkit.Examples(t), "python")
	namespace := unwatchedNamespace(t)
	testkit.Write(t, dir, files{
		"kustomization.yaml": testkit.Read(t, dir)["kustomization.yaml"] + "namespace: " + namespace + "\n",
	})
	apply(t, in{}.Run(t, "fission-krm", "render", dir))
	old := list(t, namespace, fission.Kinds()...).Get(t, fission.Package, "invoice")

	testkit.Write(t, dir, files{"src/invoice/billing/totals.py": "# edited"})
	apply(t, in{}.Run(t, "fission-krm", "render", dir))
	objects := list(t, namespace, fission.Kinds()...)
	assert.Len(t, objects.OfKind(fission.Package), 2)
	assert.Equal(t, field(old, "metadata.resourceVersion"),
		field(objects.Get(t, fission.Package, old.Name()), "metadata.resourceVersion"))
	fn := objects.Get(t, fission.Function,
		field(objects.Get(t, fission.HTTPTrigger, "invoice"), "spec.functionref.name"))
	code, _ := testkit.Unzip(t,
		testkit.Literal(t, objects.Get(t, fission.Package, field(fn, "spec.package.packageref.name"))))
	assert.Equal(t, "# edited", code["billing/totals.py"])
}

func TestFluxAdmitsOurInstallManifests(t *testing.T) {
	needCluster(t)
	manifests := testkit.Read(t, testkit.Checkout("deploy/flux"))["install.yaml"]
	dryRun := in{Env: []string{kubeconfig(t, cluster.Config, "default")}, Stdin: manifests}
	dryRun.Run(t, "kubectl", "apply", "--server-side", "--dry-run=server", "-f", "-")
}
