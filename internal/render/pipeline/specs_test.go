package pipeline_test

import (
	"archive/zip"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

const fromSpecs = "\n  specs: {dir: specs}"

// specOf returns the three documents that `fission function create --spec` writes.
func specOf(name, upload string) string {
	return fmt.Sprintf(`kind: ArchiveUploadSpec
name: %[1]s-Up_1
%[2]s
---
apiVersion: fission.io/v1
kind: Package
metadata: {name: %[1]s, namespace: default, creationTimestamp: null}
spec:
  environment: {name: e, namespace: default}
  source: {type: url, url: "archive://%[1]s-Up_1", checksum: {}}
  deployment: {checksum: {}}
status: {buildstatus: succeeded}
---
apiVersion: fission.io/v1
kind: Function
metadata: {name: %[1]s, namespace: default}
spec:
  environment: {name: e, namespace: ""}
  package: {packageref: {name: %[1]s, namespace: default, resourceversion: "7"}}
  secrets: [{name: db, namespace: default}]
`, name, upload)
}

func TestSpecLayouts(t *testing.T) {
	tree := files{
		"fn/main.py": "m", "fn/.hidden": "", "fn/lib/u.py": "", "fn/lib/u_test.py": "", "fn/__pycache__/m.pyc": "",
		"fn/{a}.txt":   "",
		"lone/main.py": "lone", "lone/__pycache__/m.pyc": "", "lone/old/__pycache__/m.pyc": "", "lone/debug.log": "",
		".fissionignore": "*.log", "ready.zip": testkit.Zip(t, zip.FileHeader{Name: "z/main.py"}),
	}
	for upload, want := range map[string]string{
		"include: [fn/*]":                                         ".hidden lib/u.py lib/u_test.py main.py {a}.txt",
		"include: [fn/**]":                                        ".hidden lib/u.py lib/u_test.py main.py {a}.txt",
		"include: [fn/lib]":                                       "lib/u.py lib/u_test.py",
		"include: [./lone/]":                                      "lone/main.py",
		`include: ['fn\lib\u.py', fn/main.py]`:                    "main.py u.py",
		"include: [fn/*.py, gone, 'fn/{a}.txt']":                  "main.py {a}.txt",
		"include: [fn/main.py]":                                   "raw: m",
		"include: [lone/*]":                                       "raw: lone",
		"include: [ready.zip]":                                    "z/main.py",
		"include: [ready.zip, fn/main.py]":                        "main.py ready.zip",
		"rootdir: fn\ninclude: [lib/*]":                           "u.py u_test.py",
		"Include: [fn/*]\nexclude: ['*_test.py', fn/.*, '*.txt']": "lib/u.py main.py",
		"rootdir: fn\ninclude: [lib]\nexclude: [lib/u.py]":        "lib/u_test.py",
		"rootdir: fn\ninclude: [lib]\nexclude: [lib/*, '!lib/u.py', lib/u.py/]": "lib/u.py",
		"include: [fn/lib/*]\nexclude: [u.py]":                                  "u_test.py",
	} {
		out := render(t, project(t, fromSpecs, tree, files{"specs/f.yaml": specOf("f", upload)}))
		literal := testkit.Literal(t, out.Get(t, fission.Package, "f"))
		got := "raw: " + string(literal)
		if !out.result.Packages[0].Raw {
			unzipped, _ := testkit.Unzip(t, literal)
			got = strings.Join(slices.Sorted(maps.Keys(unzipped)), " ")
		}
		assert.Equal(t, want, got, upload)
	}
}

func TestSpecsAreCleanedAndMoved(t *testing.T) {
	out := render(t, project(t, fromSpecs, files{"specs/f.yaml": specOf("f", "include: [src/a]")}),
		pipeline.Options{Namespace: "prod"})
	assert.NotRegexp(t,
		`default|namespace: ""|status|deployment|checksum|creationTimestamp|resourceversion|ArchiveUploadSpec`,
		out.yaml)
	assert.Equal(t, 6, strings.Count(out.yaml, "namespace: prod"))
	fn := out.Get(t, fission.Function, "f")
	assert.Equal(t, "f", fn.Name(), "a Function that was written out stays stable")
	assert.Equal(t, out.Get(t, fission.Package, "f").Name(), field(fn, "spec.package.packageref.name"))
	assert.Equal(t, "poolmgr", field(fn, "spec.InvokeStrategy.ExecutionStrategy.ExecutorType"))
}

func TestSpecOddities(t *testing.T) {
	out := render(t,
		project(t, fromSpecs+"\n  naming: hashed"+prod+" {functions: {f: {maxScale: 4, env: {PORT: '1'}}}}", files{
			"specs/.specignore": "old/\nspecs/draft-*.yaml\n", "specs/old/f.yaml": "]", "specs/draft-1.yaml": "]",
			"specs/README": "]",
			"specs/deep/f.yml": strings.Replace(specOf("f", "include: [src/a]"), "  secrets:",
				"  Concurrency: 9\n  colour: red\n  secrets:", 1),
			"specs/unused.yaml": strings.Split(specOf("unused", "include: [gone.zip]"),
				"status:")[0] + "---\nkind: ArchiveUploadSpec\nname: spare\n---\nkind: CanaryConfig\n",
			"specs/remote.yaml": strings.NewReplacer("archive://remote-Up_1", "https://example.com/r.zip",
				"ArchiveUploadSpec", "DeploymentConfig").Replace(specOf("remote", "")),
			"specs/env.yaml": `Kind: Environment
Metadata: {Name: e, namespace: default, labels: {tier: 1}}
Spec: {version: 3, poolsize: 1, keeparchive: no, builder: {image: b}, runtime: {image: i, podspec: {containers: [{name: e, env: [{name: PORT, value: 8080}, {name: V, value: 1.10}]}]}}}
---
kind: Function
metadata: {name: web}
spec:
  InvokeStrategy: {ExecutionStrategy: {ExecutorType: Container}}
  environment: {name: "", namespace: elsewhere}
  package: {packageref: {name: "", namespace: ""}}
  podspec: {containers: [{name: web, image: i, ports: [{containerPort: 80}]}]}
---
kind: HTTPTrigger
metadata: {name: f, namespace: default}
spec: {prefix: /f, methods: [get], functionref: {type: name, name: f, functionweights: null}}`,
		}))
	assert.Equal(t, map[string]string{"PORT": "1", "V": "1.10"}, out.Variables(t, "f"))
	assert.Equal(t, "4", field(out.Get(t, fission.Function, "f"), "spec.concurrency"))
	assert.Equal(t, "GET", field(out.Get(t, fission.HTTPTrigger, "f"), "spec.methods"))
	assert.Regexp(t, "^f-[0-9a-f]{10}$", field(out.Get(t, fission.HTTPTrigger, "f"), "spec.functionref.name"))
	assert.Equal(t, "https://example.com/r.zip", field(out.Get(t, fission.Package, "remote"), "spec.source.url"))
	web := out.Get(t, fission.Function, "web")
	assert.Nil(t, node.Get(web.Spec(), "environment", "name"), "the CRD refuses an empty name")
	assert.Equal(t, "default", field(web, "spec.environment.namespace"))
	assert.Equal(t, "360", field(web, "spec.podspec.terminationGracePeriodSeconds"))
	assert.Len(t, out.OfKind(fission.Package), 2)
	for _, want := range []string{
		`specs/deep/f.yml:21: spec.colour: ignored: Fission 1.27 has no field "colour"`,
		"Package unused is skipped, as no Function uses it",
		`ArchiveUploadSpec "spare" is skipped`, `the kind "CanaryConfig" is skipped`,
	} {
		assert.Contains(t, out.result.Diagnostics.Error(), want)
	}
}

func TestSpecFaults(t *testing.T) {
	for spec, want := range map[string]string{
		specOf("f", "include: [dist/app.zip]"): "specs/f.yaml:1: dist/app.zip does not exist; " +
			"build it first",
		specOf("f", "include: [src/a, dist/app.zip]"):  "dist/app.zip does not exist",
		specOf("f", "include: [gone/*]"):               "is empty, as nothing matches gone/*",
		specOf("f", "include: []"):                     "has no include",
		specOf("f", "include: [src/a/*, src/b/*]"):     "src/a/main.py and src/b/main.py both go to main.py",
		specOf("f", "rootdir: /home/me\ninclude: [a]"): "is a path on one machine",
		specOf("f", "include: [secret/*]"):             "secret/.env looks like an env file",
		strings.Replace(specOf("f", ""), "f-Up_1", "g",
			1): "uses archive://f-Up_1, and no ArchiveUploadSpec has that name",
		specOf("f", "include: [src/a/*]\nexclude: [main.py]"): "src/a/main.py is the archive's only file, " +
			"and exclude leaves it out",
		"kind: Function\n":         "this Function needs metadata.name and spec",
		"kind: DeploymentConfig\n": "specs holds no Fission objects",
		"a: [":                     "specs/f.yaml: not valid YAML",
	} {
		assert.ErrorContains(t,
			failure(t, project(t, fromSpecs, files{"specs/f.yaml": spec, "secret/.env": "A=b", "secret/m": ""})), want)
	}
}

func TestSpecsTakeExcludeAllowAndOverlays(t *testing.T) {
	dir := project(t, "\n  specs: {dir: specs, exclude: [src/a/main.py], allow: [src/a/.env]}\n  overlays: {other: "+
		"{specs: {dir: other}}}", files{
		"specs/f.yaml": specOf("f", "include: [src/a/*]"), "other/g.yaml": specOf("g", "include: [src/b]"),
		"src/a/.env": "A=b",
	})
	got, _ := testkit.Unzip(t, testkit.Literal(t, render(t, dir).Get(t, fission.Package, "f")))
	assert.Equal(t, files{".env": "A=b"}, got)
	assert.Contains(t, render(t, dir, pipeline.Options{Overlay: "other"}).Names(), "Function/g")
}

func TestManyPackagesOfOneDirectory(t *testing.T) {
	specs := files{}
	for i := range 59 {
		specs[fmt.Sprintf("specs/%02d.yaml", i)] = specOf(fmt.Sprint("f", i), "include: [src/*]")
	}
	out := render(t, project(t, fromSpecs, specs))
	require.Len(t, out.result.Packages, 59)
	for _, p := range out.result.Packages {
		assert.Same(t, out.result.Packages[0].Archive, p.Archive, "the directory is read and zipped once")
	}
	assert.Contains(t, out.result.Diagnostics.Error(), "59 Packages hold the same files")
}
