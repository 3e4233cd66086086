package test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestCredentialsAreKnownByTheirContent(t *testing.T) {
	const token = "users:\n- name: a\n  user:\n    token: abcdef\n"
	inputs := map[string]input{}
	for name, content := range map[string]string{
		".npmrc":           "//registry.example.com/:_authToken=npm_abcdef",
		"npmrc.ci":         "//registry.example.com/:_authToken=npm_abcdef",
		".netrc":           "machine example.com login ci password abcdef",
		"logins":           "machine example.com\n  login ci\n  password abcdef",
		".pypirc":          "[pypi]\npassword = abcdef",
		".git-credentials": "https://abcdef@example.com",
		"remotes.txt":      "https://ci:abcdef@example.com\n",
		"aws.ini":          "[default]\naws_secret_access_key = " + strings.Repeat("a", 40),
		"docker.json":      `{"auths": {"example.com": {"auth": "YTpi"}}}`,
		"demo.kubeconfig":  "apiVersion: v1\nkind: Config\nclusters: []\n" + token,
		"cluster.json":     `{"clusters": [], "users": [{"user": {"client-key-data": "abcdef"}}]}`,
		"age.txt":          "# created\nAGE-SECRET-KEY-1" + strings.Repeat("Q", 58),
		"large.txt":        strings.Repeat("text\n", 1<<20) + privateKey(),
		"secret.json":      `{"kind": "Secret", "data": {"a": "Yg=="}}`,
		"flow.yaml":        "{apiVersion: v1, kind: Secret, stringData: {a: b}}",
		"comment.yaml":     "kind: Secret\nstringData:\n  # the database\n  password: abcdef",
		"second.yml":       "kind: ConfigMap\n---\nkind: 'Secret'\nstringData: {a: 'ENC[x]', b: c}",
		"list.txt":         utf16("kind: List\nitems:\n- {kind: Secret, data: {a: Yg==}}"),
	} {
		inputs[name] = input{files: files{"src/" + name: content}, fails: "src/" + name + " looks like", hides: "abcdef"}
	}
	for name, content := range map[string]string{
		".env.example":    "PASSWORD=abcdef",
		"a/.npmrc":        "//registry.example.com/:_authToken=${NPM_TOKEN}\nalways-auth=true\nbin-links=false",
		".envrc":          "export KEYBOARD_LAYOUT=dvorak",
		"README.md":       "```\n//registry.example.com/:_authToken=abcdef\n```",
		"sops.yaml":       "kind: Secret\nstringData: {a: 'ENC[AES256_GCM,data:abc]'}",
		"template.yaml":   "kind: Secret\nstringData: {a: '${PASSWORD}'}",
		"reference.yaml":  "kind: Kustomization\nspec: {from: {kind: Secret, name: a}}\ndata: {a: b}",
		"exec.kubeconfig": "kind: Config\nclusters: []\nusers: [{user: {exec: {args: [get-token]}}}]",
	} {
		inputs[name+" has none"] = input{files: files{"src/" + name: content}}
	}
	tryInputs(t, inputs)
}

func TestFilesOfVariablesAndSecretsDoNotShip(t *testing.T) {
	withOverlays := func(overlays string) string { return helloConfig("") + "  overlays: {dev: {}, " + overlays + "}" }
	prod := withOverlays("prod: {functions: {hello: {envFile: src/prod.vars}}}")
	const generator = "secretGenerator: [{name: db, files: [password=db.txt]}]\n"
	const whole, ours = "deployment: {dir: .}", "generators: [fission.yaml]\n"
	dev := []string{"fission-krm", "render", "--overlay=dev"}
	tryInputs(t, map[string]input{
		"another overlay's envFile": {files: files{"fission.yaml": prod, "src/prod.vars": "A=b"}, command: dev,
			fails: "src/prod.vars is read as an envFile"},
		"under another name": {files: files{"fission.yaml": prod, "src/prod.vars": "-> ../vars", "vars": "A=b"},
			command: dev, fails: "is read as an envFile"},
		"an overlay directory's": {fails: "src/prod.vars is read as an envFile", files: files{"src/prod.vars": "A=b",
			"overlays/prod/fission.yaml": testkit.Config("\n  defaults: {envFile: ../../src/prod.vars}")}},
		"a secretGenerator's": {function: whole, files: files{"kustomization.yaml": ours + generator, "db.txt": "x"},
			fails: "db.txt is read by a secretGenerator"},
		"under kustomize": {function: whole, files: files{"kustomization.yaml": ours + generator, "db.txt": "x"},
			command: testkit.KustomizeBuild("."), fails: "db.txt is read by a secretGenerator"},
		"another kustomization's": {function: whole, fails: "env/prod/db.txt is read by a secretGenerator",
			files: files{"env/prod/kustomization.yaml": generator, "env/prod/db.txt": "x"}},
		"a ConfigMap's variables": {fails: "src/vars is read by a configMapGenerator", files: files{"src/vars": "A=b",
			"kustomization.yaml": ours + "configMapGenerator: [{name: c, envs: [src/vars]}]"}},

		"a ConfigMap's file": {files: files{
			"kustomization.yaml": ours + "configMapGenerator: [{name: c, files: [src/main.py]}]"}},
		"an empty one": {files: files{"fission.yaml": prod, "src/prod.vars": "# none yet\n"}, command: dev},
	})
}

func TestAnIgnoredEnvFileStaysOutOfTheLock(t *testing.T) {
	locked := func(function, prod string) files {
		return files{".gitignore": ".env", "fission.yaml": helloConfig("deployment: {dir: src}"+function) +
			"  overlays: {dev: {}, prod: {lock: prod.yaml" + prod + "}}"}
	}
	promote := ours("promote", "--from=dev", "--to=prod")
	tryCheckouts(t, map[string]checkout{
		"a function's": {input{files: locked(", envFile: .env", ""), command: promote, hides: "hunter2",
			fails: "use secretKeyRef, or make it the overlay's envFile"}, "echo A=hunter2 > .env"},
		"an empty one": {input{files: locked(", envFile: .env", ""), command: promote, warns: "wrote"}, "touch .env"},
		"the overlay's": {input{files: locked("", ", functions: {hello: {envFile: .env}}"), command: promote,
			warns: "wrote"}, "echo A=hunter2 > .env"},
	})
}

func TestAPlainSecretIsNotPushed(t *testing.T) {
	tryInputs(t, map[string]input{"push": {
		files:   files{"kustomization.yaml": "generators: [fission.yaml]\nsecretGenerator: [{name: s, literals: [a=b]}]"},
		command: ours("push", "oci://127.0.0.1:1/shop:main"), fails: "would be written unencrypted",
	}})
}

func TestAnErrorRepeatsNoSecret(t *testing.T) {
	const generator = "generators: [fission.yaml]\nsecretGenerator: [{name: s, envs: [db.vars]}]"
	tryInputs(t, map[string]input{
		"Latin-1": {files: files{"kustomization.yaml": generator, "db.vars": "A=b\nP=hunter2\xe9"},
			fails: "db.vars: line 2 is not UTF-8", hides: "hunter2"},
		"UTF-16": {files: files{"kustomization.yaml": generator, "db.vars": utf16("P=hunter2")},
			fails: "db.vars: line 1 is not UTF-8"},
	})
}

func TestDiffShowsNoSecret(t *testing.T) {
	t.Parallel()
	for name, row := range map[string]struct{ before, after, says string }{
		"a check's header": {"check: {headers: {Authorization: hunter1}}", "check: {headers: {Authorization: hunter2}}",
			"check.headers.Authorization: (hidden) -> (hidden)"},
		"a password in a URL": {"env: {A: 'amqp://a:hunter1@old'}", "env: {A: 'amqp://a:hunter2@new'}",
			"amqp://a:(hidden)@new"},
		"a file that stops shipping": {"deployment: {dir: src}", "deployment: {dir: src, exclude: [vars]}", "remove vars"},
		"a file that is allowed": {"deployment: {dir: src}", "envFile: src/vars, deployment: {dir: src, allow: [vars]}",
			"update vars (a secret, so not shown)"},
	} {
		complete := func(fields string) string {
			if strings.Contains(fields, "deployment") {
				return fields
			}
			return fields + ", deployment: {file: src/main.py}"
		}
		project := helloProject(t, complete(row.before), files{"src/vars": "P=hunter1\n"})
		project.Run(t, ours("render", "-o", "old")...)
		testkit.Write(t, project.Dir, files{"fission.yaml": helloConfig(complete(row.after)), "src/vars": "P=hunter2\n"})
		out := project.Try(t, ours("diff", "--against=old")...)
		assert.Contains(t, out.Stdout, row.says, name)
		assert.NotContains(t, out.Stdout+out.Stderr, "hunter", name)
	}
}
