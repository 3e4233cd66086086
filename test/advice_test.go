package test

import (
	"archive/zip"
	"encoding/base64"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

// advised returns the setting of a field that a message gives between backquotes.
func advised(t *testing.T, out testkit.Outcome, field string) string {
	t.Helper()
	match := regexp.MustCompile("`(" + field + ": [^`]+)`").FindStringSubmatch(out.Stderr)
	require.NotNil(t, match, "no %s is advised in %q", field, out.Stderr)
	return match[1]
}

func privateKey() string {
	const marker = "PRIVATE KEY-----\n"
	return "-----BEGIN " + marker + strings.Repeat("A", 64) + "\n-----END " + marker
}

func TestAdviceWorksWhenPasted(t *testing.T) {
	t.Parallel()
	vendored := files{}
	for i := range 40 {
		vendored[fmt.Sprintf("src/vendor/lib%d/test.pem", i)] = privateKey()
	}
	for name, c := range map[string]struct {
		// setting is that of the source before the advice takes its place.
		setting, says string
		files         files
		isWarning     bool
		fields        string
	}{
		"an exclude from the config's directory": {setting: "exclude: [src/tests]", files: files{"src/tests/a.py": ""},
			says: "does not leave out", fields: "exclude"},
		"one with a dot": {setting: "exclude: [./src/tests/]",
			files: files{"src/tests/a.py": ""}, says: "does not leave out", fields: "exclude"},
		"braces": {setting: `exclude: ["*.{md,txt}"]`,
			files: files{"src/a.md": "", "src/b.txt": ""}, says: "does not leave out", fields: "exclude"},
		"links in .bin": {files: files{"src/node_modules/a/cli.js": "",
			"src/node_modules/.bin/a": "-> ../a/cli.js"}, says: "node_modules/.bin", fields: "exclude", isWarning: true},
		"pnpm": {says: "--node-linker=hoisted", fields: "add allow", files: files{
			"src/node_modules/a": "-> .pnpm/a@1/node_modules/a", "src/node_modules/.pnpm/a@1/node_modules/a/i.js": "",
			"src/node_modules/.pnpm/a@1/node_modules/b/i.js": "",
		}},
		"a virtual environment": {says: "Python virtual environment", fields: "exclude", files: files{
			"src/venv/pyvenv.cfg": "", "src/venv/bin/python": "-> /nonexistent/python3",
			"src/venv/bin/python3": "-> python",
		}},
		".npmrc": {files: files{"src/.npmrc": "//registry.example.com/:_authToken=npm_abcdef"},
			says: "password or token", fields: "exclude allow"},
		".pypirc": {files: files{"src/a/.pypirc": utf16("[pypi]\r\npassword = abcdef\r\n")},
			says: "password or token", fields: "exclude allow"},
		"a link to .env": {files: files{".env": "A=b", "src/settings": "-> ../.env"},
			says: "another name for .env", fields: "exclude allow"},
		"a key in UTF-16": {
			files: files{"src/k.txt": utf16("key:\n" + privateKey())}, says: "a private key", fields: "exclude allow",
		},
		"a key in JSON inside JSON": {files: files{"src/k.json": strconv.Quote(strconv.Quote(privateKey()))},
			says: "a private key", fields: "exclude allow"},
		"a name with a pattern's signs": {
			files: files{"src/[id] *ü/.env": "A=b"}, says: "an env file", fields: "exclude allow",
		},
		"many keys": {
			files: vendored, says: "40 files look secret", fields: "exclude allow",
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			project := helloProject(t, "deployment: {dir: src, "+c.setting+"}", c.files)
			out := project.Try(t, ours("render")...)
			assert.Equal(t, c.isWarning, out.Code == 0)
			require.Contains(t, out.Stderr, c.says)
			assert.Equal(t, 1, strings.Count(out.Stderr, "error: ")+strings.Count(out.Stderr, "warning: "), out.Stderr)
			for field := range strings.FieldsSeq(c.fields) {
				testkit.Write(t, project.Dir, files{
					"fission.yaml": helloConfig("deployment: {dir: src, " + advised(t, out, field) + "}"),
				})
				assert.Empty(t, project.Try(t, ours("render")...).Stderr, field)
			}
		})
	}
}

func TestOtherFilesWithCredentials(t *testing.T) {
	const secret = "apiVersion: v1\nkind: Secret\nstringData:\n  password: "
	inputs := map[string]input{}
	for name, contents := range map[string][2]string{
		".envrc":           {"export API_TOKEN=abcdef", "use flake\nexport API_TOKEN=$(pass show api)"},
		".env-prod":        {"DB=postgres://shop:abcdef@db", "DB=postgres://db"},
		"prod.env.bak":     {"SECRET_KEY='abcdef'", "LEVEL=info"},
		".flaskenv":        {"PASSWORD = abcdef", "# PASSWORD=abcdef"},
		".dev.vars":        {`API_KEY="abcdef"`, "API_KEY="},
		".pgpass":          {"db:5432:*:shop:abcdef", "#host:port:database:user:password"},
		".kube/config":     {"  user:\n    token: abcdef", "  user:\n    exec: {command: login}"},
		"age.agekey":       {"# created\nAGE-SECRET-KEY-1ABC", "age1abc"},
		"requirements.txt": {"-i https://ci:abcdef@example.com/simple", "-i https://ci:${TOKEN}@example.com/simple"},
		"secret.yaml":      {secret + "abcdef\n", secret + "ENC[AES256_GCM,data:abc]\n"},
	} {
		inputs[name] = input{files: files{"src/" + name: contents[0]}, fails: name + " looks like"}
		inputs[name+" with none"] = input{files: files{"src/" + name: contents[1]}}
	}
	tryInputs(t, inputs)
}

func TestAdviceForAddedFiles(t *testing.T) {
	t.Parallel()
	for entry, fields := range map[string]string{"dir: lib": "exclude allow", "file: lib/.env": "allow"} {
		function := "deployment: {dir: src, add: [{" + entry + ", %s}]}"
		project := helloProject(t, fmt.Sprintf(function, ""), files{"lib/.env": "A=b", "lib/a.py": ""})
		out := project.Try(t, ours("render")...)
		assert.Contains(t, out.Stderr, "in its entry under add")
		assert.Equal(t, strings.Contains(fields, "exclude"), strings.Contains(out.Stderr, "exclude"))
		for field := range strings.FieldsSeq(fields) {
			pasted := fmt.Sprintf(function, advised(t, out, field))
			testkit.Write(t, project.Dir, files{"fission.yaml": helloConfig(pasted)})
			assert.Empty(t, project.Try(t, ours("render")...).Stderr, field)
		}
	}
}

func TestDiffHidesValuesFromEnvFiles(t *testing.T) {
	t.Parallel()
	const overlays = "  overlays: {dev: {}, prod: {lock: prod.yaml}}\n"
	project := helloProject(t, "", files{
		"fission.yaml": helloConfig("deployment: {dir: src}, envFile: a.env") + overlays, "a.env": "PASSWORD=hunter1",
	})
	promote := ours("promote", "--from=dev", "--to=prod")
	project.Run(t, promote...)
	project.Run(t, ours("render", "--overlay=prod", "-o", "out")...)
	diff := func(overlay string) {
		t.Helper()
		report := project.Run(t, ours("diff", "--overlay="+overlay, "--against=out", "--exit-zero")...)
		assert.Contains(t, report, "env.PASSWORD: (hidden)")
		assert.NotContains(t, report, "hunter")
	}
	testkit.Write(t, project.Dir, files{"a.env": "PASSWORD=hunter2"})
	project.Run(t, promote...)
	diff("prod")
	const moved = "deployment: {dir: src}, env: {PASSWORD: {secretKeyRef: {name: s, key: k}}}"
	testkit.Write(t, project.Dir, files{"fission.yaml": helloConfig(moved) + overlays})
	diff("dev")
}

func TestAnAdvisedAllowCoversOneFile(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "", files{"src/.env": "A=b"})
	allow := advised(t, project.Try(t, ours("render")...), "allow")
	testkit.Write(t, project.Dir, files{
		"fission.yaml": helloConfig("deployment: {dir: src, " + allow + "}"), "src/later/.env": "A=b",
	})
	assert.Contains(t, project.Try(t, ours("render")...).Stderr, "src/later/.env looks like an env file")
}

func TestSecretsStayOutOfWhatIsCommitted(t *testing.T) {
	const secret = "generators: [fission.yaml]\nsecretGenerator: [{name: s, literals: [a=b]%s}]"
	const withFile = "deployment: {dir: src}, envFile: env/prod.env"
	tryInputs(t, map[string]input{
		"a token from the environment": {files: files{"src/.npmrc": "//registry.example.com/:_authToken=${NPM_TOKEN}"}},
		"an ignored envFile": {function: withFile, files: files{"env/prod.env": "A=b", ".gitignore": "*.env"},
			command: ours("embed"), fails: "Git ignores env/prod.env"},
		"one in an ignored directory": {function: withFile, files: files{"env/prod.env": "A=b", ".gitignore": "/env/"},
			command: ours("embed"), fails: "Git ignores env/prod.env"},
		"an ignored envFile, rendered": {function: withFile, files: files{"env/prod.env": "A=b", ".gitignore": "*.env"},
			command: ours("render", "-o", "out"), fails: "Git ignores env/prod.env"},
		"a plain value beside SOPS's": {command: ours("render", "-o", "out"), fails: "would be written unencrypted",
			files: files{"kustomization.yaml": "generators: [fission.yaml]\nresources: [s.yaml]",
				"s.yaml": "{apiVersion: v1, kind: Secret, metadata: {name: s}, sops: {}, " +
					"stringData: {a: 'ENC[x]', b: c}}"}},
		"a plain Secret": {files: files{"kustomization.yaml": fmt.Sprintf(secret, "")},
			command: ours("render", "-o", "out"), fails: "would be written unencrypted"},
		"one that is meant to be": {command: ours("render", "-o", "out"), warns: "out", hides: "unencrypted",
			files: files{"kustomization.yaml": fmt.Sprintf(secret,
				`, options: {annotations: {fission-krm.dev/allow-plain: "true"}}`)}},
	})
}

func TestEmbedLeavesOutWhatAZipDoesNotShip(t *testing.T) {
	t.Parallel()
	project := helloProject(t, "deployment: {file: a.zip, exclude: [.env]}", files{
		"a.zip": testkit.Zip(t, zip.FileHeader{Name: "main.py", Comment: "x"},
			zip.FileHeader{Name: ".env", Comment: "A=hunter2"}),
	})
	want := project.Run(t, ours("render")...)
	project.Run(t, ours("embed")...)
	zips := 0
	for _, content := range testkit.Read(t, project.Dir) {
		for _, encoded := range regexp.MustCompile(`UEsDB[\w+/=]+`).FindAllString(content, -1) {
			data, err := base64.StdEncoding.DecodeString(encoded)
			require.NoError(t, err)
			members, _ := testkit.Unzip(t, data)
			assert.Equal(t, files{"main.py": "x"}, members)
			zips++
		}
	}
	assert.Equal(t, 1, zips)
	assert.Equal(t, want, project.Run(t, ours("render")...))
}

func TestALinkedFileShipsByEachOfItsNames(t *testing.T) {
	t.Parallel()
	for _, dirs := range [][2]string{{"a", "b"}, {"b", "a"}} {
		project := helloProject(t, "", files{
			"shared": helloConfig(""), "a/m": "a", "b/m": "b", dirs[0] + "/x.yaml": "-> ../shared",
			dirs[1] + "/x.txt": "-> ../shared",
			"fission.yaml": helloConfig("deployment: {dir: src}") +
				"  - {name: a, deployment: {dir: a}}\n  - {name: b, deployment: {dir: b}}\n",
		})
		objects := testkit.Parse(t, project.Run(t, ours("render")...))
		asYAML, _ := testkit.Unzip(t, testkit.Literal(t, objects.Get(t, fission.Package, dirs[0])))
		asText, _ := testkit.Unzip(t, testkit.Literal(t, objects.Get(t, fission.Package, dirs[1])))
		assert.NotContains(t, asYAML, "x.yaml")
		assert.Contains(t, asText, "x.txt")
	}
}
