package pipeline_test

import (
	"archive/zip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const twoFunctions = python + `
  - name: a
    source: {dir: src/a}
    entrypoint: main.main
    executor: newdeploy
    triggers: [{http: {path: /a}}, {watch: {type: pod}}]
  - {name: b, deployment: {dir: src/b}, triggers: [{cron: "@daily"}]}`

func TestOneEditChangesExactlyWhatItMust(t *testing.T) {
	newPods := []string{"+Function a", "+KubernetesWatchTrigger a", "~HTTPTrigger a"}
	newBuild := append([]string{"+Package a"}, newPods...)
	with := func(fields string) string {
		return strings.Replace(twoFunctions, "    executor:", "    "+fields+"\n    executor:", 1)
	}
	before := render(t, project(t, twoFunctions))
	for name, tc := range map[string]struct {
		spec  string
		files files
		want  []string
	}{
		"one byte":   {twoFunctions, files{"src/a/main.py": "A"}, newBuild},
		"a new file": {twoFunctions, files{"src/a/empty": ""}, newBuild},
		"bytecode":   {twoFunctions, files{"src/a/x/y/__pycache__/x.pyc": "x"}, nil},
		"rebuild":    {with(`rebuild: "2"`), nil, newBuild},
		"buildcmd":   {with("buildcmd: make"), nil, newBuild},
		"builder": {strings.Replace(twoFunctions, "python-builder", "python-builder:2", 1), nil,
			append([]string{"~Environment python"}, newBuild...)},
		"runtime image": {
			strings.Replace(twoFunctions, "python-env", "python-env:2", 1), nil, []string{"~Environment python"},
		},
		"entrypoint": {strings.Replace(twoFunctions, "main.main", "main.other", 1), nil, newPods},
		"label":      {with("labels: {team: x}"), nil, newPods},
		"secret":     {with("secrets: [db]"), nil, newPods},
		"resources":  {with("spec: {resources: {limits: {cpu: 1}}}"), nil, newPods},
		"variable":   {with("env: {A: b}"), nil, append([]string{"+Environment python"}, newPods...)},
		"scale":      {with("maxScale: 9"), nil, []string{"~Function a"}},
		"timeout":    {with("spec: {functionTimeout: 9}"), nil, []string{"~Function a"}},
		"annotation": {with("annotations: {note: x}"), nil, []string{"~Function a"}},
		"delivery": {
			with("delivery: {mode: url, url: {base: 'https://cdn.example.com'}}"), nil, []string{"~Package a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			after := render(t, project(t, tc.spec, tc.files))
			assert.ElementsMatch(t, tc.want, changes(before, after))
			fn, pkg := after.Get(t, fission.Function, "a"), after.Get(t, fission.Package, "a")
			assert.Equal(t, pkg.Name(), field(fn, "spec.package.packageref.name"))
			assert.Equal(t, fn.Name(), field(after.Get(t, fission.HTTPTrigger, "a"), "spec.functionref.name"))
			assert.Equal(t, fn.Name(), after.Get(t, fission.WatchTrigger, "a").Name())
			assert.Equal(t, pkg.Annotation(fission.AnnotationContentHash), fn.Annotation(fission.AnnotationContentHash))
			sameContent := before.Get(t, fission.Package,
				"a").Annotation(fission.AnnotationContentHash) == pkg.Annotation(fission.AnnotationContentHash)
			assert.Equal(t, tc.files == nil || tc.want == nil, sameContent)
		})
	}
}

func TestOutputIgnoresPlaceTimesAndModes(t *testing.T) {
	want := render(t, project(t, twoFunctions)).yaml
	for i, mode := range []os.FileMode{0o600, 0o664, 0o777} {
		dir := project(t, twoFunctions)
		require.NoError(t, os.Chmod(filepath.Join(dir, "src/a/main.py"), mode))
		require.NoError(t, os.Chtimes(filepath.Join(dir, "src/a/main.py"), time.Time{}, time.Unix(int64(i)*1e8, 0)))
		require.NoError(t, os.MkdirAll(filepath.Join(dir, "src/a/empty/dir"), 0o700))
		assert.Equal(t, want, render(t, dir).yaml)
	}
}

func TestZippingAgainChangesNothing(t *testing.T) {
	spec := python + "\n  - {name: a, deployment: {file: a.zip}}"
	m, u := zip.FileHeader{Name: "main.py", Comment: "m"}, zip.FileHeader{Name: "util.py", Comment: "u"}
	first := render(t, project(t, spec, files{"a.zip": testkit.Zip(t, m, u)}))
	m.Modified, u.Method = time.Now(), zip.Deflate
	assert.Equal(t, first.yaml, render(t, project(t, spec, files{"a.zip": testkit.Zip(t, u, m)})).yaml)
}

func TestNamespaceDoesNotChangeNames(t *testing.T) {
	dir := project(t,
		strings.Replace(twoFunctions, "    executor:", "    env: {A: b}\n    secrets: [db]\n    executor:", 1))
	moved := render(t, dir, pipeline.Options{Namespace: "prod"})
	assert.Equal(t, render(t, dir).Names(), moved.Names())
	assert.NotContains(t, moved.yaml, "default")
	assert.NotContains(t, moved.yaml, `namespace: ""`)
}

func TestLongNamesStayValidAndDistinct(t *testing.T) {
	stem := strings.Repeat("a", 51) + "-" + strings.Repeat("b", 9)
	entry := func(name string) string {
		return "\n  - {name: " + name + ", deployment: {dir: src/a}, triggers: [{watch: {type: pod}}]}"
	}
	out := render(t, project(t, python+entry(stem+"x")+entry(stem+"y")))
	for _, kind := range []fission.Kind{fission.Package, fission.Function, fission.WatchTrigger} {
		pair := out.OfKind(kind)
		require.Len(t, pair, 2)
		assert.NotEqual(t, pair[0].Name(), pair[1].Name())
		assert.Regexp(t, `^a{51}-[0-9a-f]{10}$`, pair[0].Name())
	}
}

func TestOnlyWhatNeverChangesCarriesTheNameLabel(t *testing.T) {
	out := render(t, project(t, twoFunctions+"\n  - {name: s, package: b, naming: stable, env: {A: b}}"))
	var labelled []string
	for _, o := range out.Objects {
		assert.Equal(t, "shop", o.Generator())
		if node.Get(o.Node, "metadata", "labels") != nil {
			labelled = append(labelled, string(o.Kind())+" "+node.Text(o.Node, "metadata", "labels",
				fission.AnnotationName))
		}
	}
	assert.ElementsMatch(t, []string{"Package a", "Package b", "Function a", "Function b"}, labelled)
	assert.Equal(t, "s", out.Get(t, fission.Function, "s").Name())
	assert.Empty(t, out.Get(t, fission.Package, "a").Archive(fission.Deployment))
	assert.Nil(t, node.Get(out.Get(t, fission.Package, "a").Node, "status"), "a status would start or stop a build")
	assert.Equal(t, "none", field(out.Get(t, fission.Package, "b"), "status.buildstatus"))
}

// Every name in this file is in users' clusters. A change rebuilds their fleets.
func TestGoldenManifests(t *testing.T) {
	out := render(t, "testdata/everything", pipeline.Options{Overlay: "prod"})
	testkit.Golden(t, "testdata/everything.golden", out.yaml)
}
