package pipeline_test

import (
	"archive/zip"
	"io/fs"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// sized returns a source directory whose literal has exactly so many KiB.
func sized(kib int) files {
	const zipOverhead = 22 + 2*(30+46) + 2*len("main.py") + 2*len("model.bin") + len("a")
	return files{"src/a/model.bin": testkit.Noise(1, kib<<10-zipOverhead)}
}

func TestLiteralSizesWithNoRemote(t *testing.T) {
	spec := python + "\n  - {name: a, deployment: {dir: src/a}, triggers: [{cron: '@daily'}]}"
	out := render(t, project(t, spec, sized(190)))
	assert.Len(t, testkit.Literal(t, out.Get(t, fission.Package, "a")), 190<<10)
	assert.Empty(t, out.result.Diagnostics)
	for _, kib := range []int{200, 256} {
		assert.Contains(t, render(t, project(t, spec, sized(kib))).result.Diagnostics.Error(),
			"client-side apply carries only 190.0 KiB")
	}
	assert.ErrorContains(t, failure(t, project(t, spec, sized(257))),
		"The largest files are:\n   256.8 KiB  model.bin\n         1 B  main.py")
}

func TestDeliveryChoice(t *testing.T) {
	const url, oci = "url: {base: 'https://cdn.example.com/fn'}", "oci: {repository: registry.example.com/fn}"
	for name, tc := range map[string]struct {
		delivery, function, more string
		kib                      int
		want                     config.Mode
		fails                    string
	}{
		"small stays inline":       {delivery: url, kib: 190, want: config.Literal},
		"large goes by URL":        {delivery: url + ", " + oci, kib: 191, want: config.URL},
		"or as an image":           {delivery: oci, kib: 191, want: config.OCI},
		"source is never an image": {delivery: oci, function: "source: {dir: src/a}", kib: 191, want: config.Literal},
		"and says so when too big": {delivery: oci, function: "source: {dir: src/a}", kib: 300,
			fails: "delivery.oci does not help, because Fission builds source only from a zip"},
		"the overlay's mode": {delivery: url, more: prod + " {delivery: {mode: url}}", kib: 1, want: config.URL},
		"the package's mode": {delivery: url, function: "deployment: {dir: src/a}, delivery: {mode: literal}",
			more: prod + " {delivery: {mode: url}}", kib: 1, want: config.Literal},
		"url without a base": {delivery: "mode: url", kib: 1, fails: "set delivery.url.base"},
		"oci for source": {delivery: "mode: oci, " + oci, function: "source: {dir: src/a}", kib: 1,
			fails: "Fission builds source only from a zip"},
		"oci for one file": {delivery: "mode: oci, " + oci, function: "deployment: {file: src/a/main.py}",
			kib: 1, fails: "this archive is a single file"},
		"oci for keeparchive": {delivery: "mode: oci, " + oci,
			more: prod + " {environments: {python: {spec: {keeparchive: true}}}}", kib: 1,
			fails: "Environment python has keeparchive"},
		"oci for an older Fission": {
			delivery: "mode: oci, " + oci, more: "\n  fissionVersion: '1.25'", kib: 1, fails: "that needs Fission 1.26",
		},
		"literal that cannot be so": {delivery: "mode: literal, " + url, kib: 300, fails: "let it be delivered by URL"},
	} {
		t.Run(name, func(t *testing.T) {
			if tc.function == "" {
				tc.function = "deployment: {dir: src/a}"
			}
			dir := project(t, "\n  delivery: {"+tc.delivery+"}"+python+"\n  - {name: a, "+tc.function+"}"+tc.more,
				sized(tc.kib))
			if tc.fails != "" {
				require.ErrorContains(t, failure(t, dir), tc.fails)
				return
			}
			out := render(t, dir)
			built, pkg := out.result.Packages[0], out.Get(t, fission.Package, "a")
			assert.Equal(t, tc.want, built.Delivery)
			assert.Equal(t, string(tc.want), field(pkg, "spec."+string(built.Role)+".type"))
			if tc.want == config.URL {
				assert.Equal(t, built.Blob.SHA256, field(pkg, "spec.deployment.checksum.sum"))
				assert.Equal(t, "https://cdn.example.com/fn/a-"+built.Blob.SHA256[:16]+".zip",
					field(pkg, "spec.deployment.url"))
			}
		})
	}
}

func TestArchiveForms(t *testing.T) {
	ready := testkit.Zip(t, zip.FileHeader{Name: "main.py", Comment: "z"})
	out := render(t, project(t, `
  defaults: {environment: python}
  environments: [{name: jvm, image: jvm-env, spec: {keeparchive: true}}]
  functions:
  - {name: one-file, deployment: {dir: src/a}}
  - {name: raw, deployment: {file: src/a/main.py}}
  - {name: raw-source, source: {file: src/a/main.py}}
  - {name: kept, environment: jvm, deployment: {file: ready.zip}}
  - {name: built, source: {dir: src/b, exclude: [./skip]}, buildcmd: ./tools/build --fast}`,
		files{"ready.zip": ready, "src/b/tools/build": "make", "src/b/skip": "", "src/b/tools/skip": ""}))
	literal := func(name string) []byte { return testkit.Literal(t, out.Get(t, fission.Package, name)) }
	for _, name := range []string{"one-file", "raw-source"} {
		got, _ := testkit.Unzip(t, literal(name))
		assert.Equal(t, files{"main.py": "a"}, got)
	}
	assert.Equal(t, "a", string(literal("raw")))
	assert.Equal(t, ready, string(literal("kept")))
	_, modes := testkit.Unzip(t, literal("built"))
	assert.Equal(t, map[string]fs.FileMode{"main.py": 0o644, "tools/build": 0o755, "tools/skip": 0o644}, modes)
}

func TestEach(t *testing.T) {
	spec := python + `
  - each: fn/*.py
    deployment: {dir: fn, include: ["{file}"]}
    entrypoint: "{stem}.main"
    env: {FROM: "{path}"}
    triggers: [{http: {path: "/{name}/{id}"}}]
  - {each: "src/*", name: "dir-{name}", deployment: {dir: "{path}"}}`
	out := render(t, project(t, spec, files{"fn/my_func.py": "1", "fn/Café [v2], {x}.py": "2", "fn/notes.txt": ""}))
	for name, file := range map[string]string{"my-func": "my_func.py", "cafe-v2-x": "Café [v2], {x}.py"} {
		got, _ := testkit.Unzip(t, testkit.Literal(t, out.Get(t, fission.Package, name)))
		assert.Len(t, got, 1)
		assert.Contains(t, got, file)
		assert.Equal(t, file[:len(file)-2]+"main",
			field(out.Get(t, fission.Function, name), "spec.package.functionName"))
		assert.Equal(t, "/"+name+"/{id}", field(out.Get(t, fission.HTTPTrigger, name), "spec.relativeurl"))
		assert.Equal(t, map[string]string{"FROM": "fn/" + file}, out.Variables(t, name))
	}
	got, _ := testkit.Unzip(t, testkit.Literal(t, out.Get(t, fission.Package, "dir-b")))
	assert.Equal(t, files{"main.py": "b"}, got)

	require.ErrorContains(t, failure(t, project(t, spec)), `spec.functions[0].each: "fn/*.py" matches nothing`)
	require.ErrorContains(t, failure(t, project(t, spec, files{"fn/a_b.py": "", "fn/a-b.py": ""})),
		`fn/a-b.py and fn/a_b.py would both be the function "a-b"`)
	require.ErrorContains(t, failure(t, project(t, spec, files{"fn/注文.py": ""})), "fn/注文.py has no letter or digit")
}
