package testkit

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/kio/kioutil"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// HasKpt reports whether the real kpt is on PATH. It cannot be installed from any source that the tests may use.
func HasKpt() bool {
	_, err := exec.LookPath("kpt")
	return err == nil
}

// Kptfile returns one whose pipeline runs one function on fission.yaml, as in Kptfile("exec: fission-krm").
func Kptfile(function string) string {
	return `apiVersion: kpt.dev/v1
kind: Kptfile
metadata:
  name: package
  annotations:
    config.kubernetes.io/local-config: "true"
pipeline:
  mutators:
  - ` + function + `
    configPath: fission.yaml
`
}

// LocalConfig is Config, marked so that kpt does not apply it.
func LocalConfig(spec string) string {
	const annotations = "  annotations:\n"
	return strings.Replace(Config(spec), annotations, annotations+"    config.kubernetes.io/local-config: \"true\"\n",
		1)
}

// KptRender runs `kpt fn render` on the package in dir, from another directory. A package that has no Kptfile gets
// one that runs fission-krm, and a .krmignore for src/. Without kpt, it says so and runs a stand-in.
// The outcome's Stderr has the function's results too.
func KptRender(t testing.TB, dir string) Outcome {
	t.Helper()
	for name, content := range (Files{"Kptfile": Kptfile("exec: fission-krm"), ".krmignore": "src/\n"}) {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			Write(t, dir, Files{name: content})
		}
	}
	elsewhere := Command{Dir: t.TempDir(), Env: []string{"KUBECONFIG=" + os.DevNull}}
	if HasKpt() {
		return elsewhere.Try(t, "kpt", "fn", "render", "--allow-exec", "--truncate-output=false", dir)
	}
	Announce(t, "STAND-IN", "kpt is not on PATH, so this test plays its part")
	function := node.Items(Parse(t, Read(t, dir)["Kptfile"])[0].Node, "pipeline", "mutators")[0]
	if image := node.Text(function, "image"); image != "" {
		return PlayKpt(t, dir, elsewhere, "docker", "run", "--rm", "-i", "--network=none", "--user=nobody", image)
	}
	return PlayKpt(t, dir, elsewhere, strings.Fields(node.Text(function, "exec"))...)
}

// PlayKpt does to the package in dir what `kpt fn render` does with one function, which is run as the given
// command: it sends every file that is not under src/, and replaces them with what comes back. Unlike kpt,
// it returns all that the function has printed.
func PlayKpt(t testing.TB, dir string, function Command, args ...string) Outcome {
	t.Helper()
	const packagePath = "internal.config.kubernetes.io/package-path"
	files := &kio.LocalPackageReadWriter{
		PackagePath: dir, MatchFilesGlob: []string{"*.yaml", "Kptfile"}, PreserveSeqIndent: true,
		SetAnnotations: map[string]string{packagePath: dir},
		FileSkipFunc:   func(rel string) bool { return strings.HasPrefix(filepath.ToSlash(rel), "src/") },
	}
	items, err := files.Read()
	require.NoError(t, err)
	var input bytes.Buffer
	writer := kio.ByteWriter{Writer: &input, KeepReaderAnnotations: true, WrappingKind: kio.ResourceListKind,
		WrappingAPIVersion: kio.ResourceListAPIVersion}
	for _, item := range items {
		if item.GetAnnotations()[kioutil.PathAnnotation] == "fission.yaml" {
			writer.FunctionConfig = item.Copy()
		}
	}
	require.NoError(t, writer.Write(items))
	function.Stdin = input.String()
	out := function.Try(t, args...)
	if out.Code != 0 {
		return out
	}
	items, err = (&kio.ByteReader{Reader: strings.NewReader(out.Stdout), OmitReaderAnnotations: true}).Read()
	require.NoError(t, err)
	for _, item := range items {
		require.NoError(t, item.PipeE(yaml.ClearAnnotation(packagePath)))
	}
	require.NoError(t, files.Write(items))
	return out
}

// KptObjects returns what `kpt live apply` would take from the package in dir.
func KptObjects(t testing.TB, dir string) (objects Objects) {
	t.Helper()
	for name, content := range Read(t, dir) {
		if !strings.HasSuffix(name, ".yaml") || strings.HasPrefix(name, "src/") {
			continue
		}
		for _, o := range Parse(t, content) {
			if o.IsFission() || o.Kind() == fission.ConfigMap {
				objects = append(objects, o)
			}
		}
	}
	return objects
}

// RolloutTransformer is a file that kustomize and kpt can list.
const RolloutTransformer = `
apiVersion: fission-krm.dev/v1alpha1
kind: FissionRolloutTransformer
metadata:
  name: rollout
  annotations:
    config.kubernetes.io/local-config: "true"
    config.kubernetes.io/function: "exec: {path: fission-krm}"
`
