package stack_test

import (
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"
	"text/template"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// These are the binaries of the last release, and of the one before it.
const released, earlier = stack.Released, stack.Earlier

// shop is what the tests vary in their project. Its function orders answers with Code and Greeting.
type shop struct {
	Namespace string
	Executor  fission.Executor
	Naming    config.Naming
	Code      string
	Greeting  string
	MaxScale  int
	// Image and Builder are the images of the Environment. With no Builder, the code is ready to run.
	Image, Builder string
	// HasExtra adds a second function, which answers "extra".
	HasExtra   bool
	Entrypoint string
	// Timeout is that of a request, in seconds, and so is how long an old Function stays.
	Timeout  int
	PoolSize int
	// GracePeriod is that of a pod, in seconds. The default is 5.
	GracePeriod int
	// Trigger replaces the route of orders.
	Trigger      string
	HasNoTrigger bool
	// BuildStep is one more line for the build command.
	BuildStep string
	// Answer, if set, is the Python expression that orders returns.
	Answer string
	// These are more YAML: fields of the defaults, of the Environment and of orders, and lines of the spec.
	MoreDefaults, MoreEnvironment, MoreFunction, MoreSpec string
}

// Values of Code that do not work.
const (
	doesNotBuild = "does not build"
	buildsSlowly = "builds slowly"
	doesNotLoad  = "does not load"
)

const shopConfig = `
  namespace: {{.Namespace}}
  defaults: {environment: python, spec: {functionTimeout: {{.Timeout}} }, {{.MoreDefaults}} }
  environments:
  - name: python
    image: {{.Image}}
    {{with .Builder}}builder: {{.}}{{end}}
    spec: {poolsize: {{.PoolSize}}, terminationGracePeriod: {{or .GracePeriod 5}} }
    {{if .GreetsFromEnvironment}}env: {GREETING: {{.Greeting}} }{{end}}
    {{.MoreEnvironment}}
  functions:
  - name: orders
    {{if .Builder}}source: {dir: orders}
    buildcmd: ./build.sh{{else}}deployment: {dir: orders}{{end}}
    entrypoint: {{.Entrypoint}}
    executor: {{.Executor}}
    naming: {{.Naming}}
    maxScale: {{.MaxScale}}
    {{if not .GreetsFromEnvironment}}env: {GREETING: {{.Greeting}} }{{end}}
    {{if not .HasNoTrigger -}}
    triggers: [{{with .Trigger}}{{.}}{{else}}{http: {path: /{{.Namespace}}/orders}}{{end}}]{{end}}
    {{.MoreFunction}}
  {{if .HasExtra}}- {name: extra, deployment: {dir: extra}, triggers: [{http: {path: /{{.Namespace}}/extra}}]}{{end}}
  {{.MoreSpec}}`

// GreetsFromEnvironment holds for the one kind of Function that cannot have variables of its own.
func (s shop) GreetsFromEnvironment() bool {
	return s.Executor == fission.Newdeploy && s.Naming == config.Stable
}

func (s shop) files(t testing.TB) files {
	t.Helper()
	var spec strings.Builder
	require.NoError(t, template.Must(template.New("").Parse(shopConfig)).Execute(&spec, s))
	all := files{
		"fission.yaml":  testkit.LocalConfig(spec.String()),
		"extra/main.py": "def main():\n    return 'extra'\n",
		"orders/main.py": "import os\nfrom version import CODE\n\ndef main():\n    return CODE + ' ' + " +
			"os.environ['GREETING']\n",
	}
	if s.Answer != "" {
		all["orders/main.py"] = "from flask import request\nfrom version import CODE\n\n" +
			"def main():\n    return " + s.Answer
	}
	if s.Image == stack.NodeImage {
		delete(all, "orders/main.py")
		all["orders/index.js"] = "const {CODE} = require('./version');\n" +
			"module.exports = async () => ({status: 200, body: `${CODE} ${process.env.GREETING}`});\n"
		all["orders/version.js"] = fmt.Sprintf("exports.CODE = %q;\n", s.Code)
		return all
	}
	version := fmt.Sprintf("CODE = %q\n", s.Code)
	switch s.Code {
	case doesNotBuild:
		version = "CODE = (\n"
	case doesNotLoad:
		version = "raise RuntimeError('no database')\n"
	}
	if s.Builder == "" {
		all["orders/version.py"] = version
		return all
	}
	// The module that main.py imports exists only once the build command has run.
	all["orders/version.txt"] = version
	all["orders/build.sh"] = "#!/bin/sh\necho building\nmv version.txt version.py\n" + s.BuildStep + "\nexec build\n"
	if s.Code == buildsSlowly {
		all["orders/build.sh"] = "#!/bin/sh\nsleep 120\n"
	}
	return all
}

func (s shop) answer() string { return s.Code + " " + s.Greeting }

// project is a shop on disk, with a namespace of its own that Fission watches.
type project struct {
	shop
	in
	// PluginParameters are those of its Argo CD Application, as YAML.
	PluginParameters        string
	SelfHeals, DoesNotPrune bool
	// isLeft means that its objects stay until the cluster ends, since deleting thousands takes minutes.
	isLeft bool
}

// newProject starts a test. The project has source to build, for a hashed newdeploy Function.
func newProject(t *testing.T, adjust ...func(*shop)) *project {
	t.Helper()
	needCluster(t)
	return anotherProject(t, adjust...)
}

func anotherProject(t testing.TB, adjust ...func(*shop)) *project {
	t.Helper()
	return projectIn(t, cluster.unused, adjust...)
}

func projectIn(t testing.TB, unused chan string, adjust ...func(*shop)) *project {
	t.Helper()
	namespace, ok := <-unused
	require.True(t, ok, "every namespace is taken; raise -namespaces")
	t.Log("namespace", namespace)
	p := &project{
		shop: shop{
			Namespace: namespace, Executor: fission.Newdeploy, Naming: config.Hashed, MaxScale: 20,
			Entrypoint: "main.main", Timeout: 6, PoolSize: 1,
			Code: "v1", Greeting: "hello", Image: stack.RuntimeImage, Builder: stack.BuilderImage,
		},
		in: in{Dir: t.TempDir(), Env: []string{kubeconfig(t, cluster.Config, namespace)}},
	}
	p.Run(t, "git", "init", "--quiet", "--initial-branch=main")
	p.edit(t, adjust...)
	t.Cleanup(func() { p.free(t) })
	return p
}

// The adjustments that many tests make.
func readyToRun(s *shop) { s.Builder = "" }
func stable(s *shop)     { s.Naming = config.Stable }
func poolmgr(s *shop)    { s.Executor = fission.Poolmgr }
func withExtra(s *shop)  { s.HasExtra = true }

func code(version string) func(*shop) { return func(s *shop) { s.Code = version } }

func (p *project) edit(t testing.TB, adjust ...func(*shop)) {
	t.Helper()
	for _, f := range adjust {
		f(&p.shop)
	}
	testkit.Write(t, p.Dir, p.files(t))
}

// free ends the project's pods, to leave room for other tests.
func (p *project) free(t testing.TB) {
	t.Helper()
	if p.isLeft {
		return
	}
	if t.Failed() {
		kubectl := exec.CommandContext(lasting(t), "kubectl", "get", "-o", "yaml",
			"fissionrollouts,fissionartifacts,externalartifacts,kustomizations,environments,packages,functions,"+
				"httptriggers,messagequeuetriggers,scaledobjects,deployments,jobs,pods")
		kubectl.Env = append(os.Environ(), kubeconfig(t, cluster.Config, p.Namespace))
		objects, _ := kubectl.CombinedOutput() // whatever it says is worth keeping
		testkit.Write(t, cluster.LogDir, files{p.Namespace + ".yaml": string(objects)})
	}
	for _, kind := range append([]fission.Kind{kustomization, fissionArtifact, gitRepository, ociRepository, fission.Rollout, job, pod},
		fission.Kinds()...) {
		err := resource(t, kind, p.Namespace).DeleteCollection(lasting(t), metav1.DeleteOptions{}, metav1.ListOptions{})
		assert.NoError(t, err)
	}
}

// live returns the project's Fission objects.
func (p *project) live(t testing.TB) testkit.Objects {
	t.Helper()
	return list(t, p.Namespace, fission.Kinds()...)
}

// function returns the Function that the route of orders leads to.
func (p *project) function(t testing.TB) fission.Object {
	t.Helper()
	trigger := get(t, fission.HTTPTrigger, p.Namespace, "orders")
	return get(t, fission.Function, p.Namespace, field(trigger, "spec.functionref.name"))
}

// specs returns what is declared of each object of the given kinds. Fission's controllers write to the rest.
func (p *project) specs(t testing.TB, kinds ...fission.Kind) map[string]string {
	t.Helper()
	specs := map[string]string{}
	for _, o := range list(t, p.Namespace, kinds...) {
		if field(o, "metadata.deletionTimestamp") == "" {
			specs[string(o.Kind())+"/"+o.Name()] = field(o, "metadata.uid") + " at generation " + field(o,
				"metadata.generation")
		}
	}
	return specs
}

// apply runs `fission-krm apply`, which must succeed, and returns its messages.
func (p *project) apply(t testing.TB, args ...string) string {
	t.Helper()
	return p.applyWith(t, "fission-krm", args...)
}

func (p *project) applyWith(t testing.TB, binary string, args ...string) string {
	t.Helper()
	out := p.Try(t, append([]string{binary, "apply", "--timeout=" + patience.String()}, args...)...)
	require.Zero(t, out.Code, out.Stderr)
	p.waitForExecutor(t)
	return out.Stderr
}

// waitForExecutor waits until the executor has made its write to each new Function, and removed each old one.
func (p *project) waitForExecutor(t testing.TB) {
	t.Helper()
	eventually(t, func() string {
		for _, fn := range list(t, p.Namespace, fission.Function) {
			if field(fn, "metadata.finalizers") == "" || field(fn, "metadata.deletionTimestamp") != "" {
				return "the executor has not dealt with " + fn.Name()
			}
		}
		return ""
	})
}

// fails runs a command of ours that must fail, and returns its messages.
func (p *project) fails(t testing.TB, args ...string) string {
	t.Helper()
	out := p.Try(t, append([]string{"fission-krm"}, args...)...)
	require.Equal(t, 1, out.Code, out.Stderr)
	return out.Stderr
}

// refuses runs a command that must fail without changing anything.
func (p *project) refuses(t testing.TB, want string, args ...string) {
	t.Helper()
	before := p.specs(t, fission.Kinds()...)
	assert.Contains(t, p.fails(t, args...), want)
	assert.Equal(t, before, p.specs(t, fission.Kinds()...))
}
