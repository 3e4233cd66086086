package test

import (
	"crypto/ed25519"
	"crypto/rsa"
	"crypto/sha256"
	"crypto/x509"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

// rsaKey is made for each run, so that none is in the repository.
var rsaKey = sync.OnceValue(func() string {
	key, err := rsa.GenerateKey(rand.NewChaCha8([32]byte{}), 2048)
	if err != nil {
		panic(err)
	}
	return string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)}))
})

func TestAKeyIsToldFromTextAboutKeys(t *testing.T) {
	der, err := x509.MarshalPKCS8PrivateKey(ed25519.NewKeyFromSeed(make([]byte, ed25519.SeedSize)))
	require.NoError(t, err)
	block := func(kind string, headers map[string]string, body string) string {
		return string(pem.EncodeToMemory(&pem.Block{Type: kind, Headers: headers, Bytes: []byte(body)}))
	}
	lines := strings.Split(strings.TrimSpace(rsaKey()), "\n")
	begin, end := lines[0], lines[len(lines)-1]
	inputs := map[string]input{}
	for name, content := range map[string]string{
		"a file":         rsaKey(),
		"the shortest":   block("PRIVATE KEY", nil, string(der)),
		"one line":       strings.Join(lines, " "),
		"no line ends":   strings.Join(lines, ""),
		"a comment":      "# " + strings.Join(lines, "\n# "),
		"joined strings": `key = "` + strings.Join(lines, "\\n\" +\n        \"") + `"`,
		"escaped":        strings.ReplaceAll(strconv.Quote(rsaKey()), "/", `\/`),
		"without an end": strings.Join(lines[:len(lines)-3], "\n"),
		"encrypted":      block("RSA PRIVATE KEY", map[string]string{"Proc-Type": "4,ENCRYPTED", "DEK-Info": "AES-128-CBC,00"}, "0\x82\xff\xff"+testkit.Noise(1, 600)),
		"OpenSSH's":      block("OPENSSH PRIVATE KEY", nil, "openssh-key-v1\x00"+testkit.Noise(1, 220)),
		"PGP's":          block("PGP PRIVATE KEY BLOCK", map[string]string{"Comment": "https://example.com/a/long/address/of/the/tool"}, "\xc5"+testkit.Noise(1, 300)),
		"a large file":   strings.Repeat("x", 17*256<<10-800) + "\n" + rsaKey(), // across two reads
	} {
		inputs[name] = input{files: files{"src/a.js": content}, fails: "src/a.js looks like a private key"}
	}
	for name, content := range map[string]string{
		"cut off":             "/** as in `" + begin + " " + lines[1] + ". " + end + "` */",
		"a few lines":         strings.Join(append(lines[:4:4], "...", lines[len(lines)-2], end), "\n"),
		"a placeholder":       begin + "\n" + strings.Repeat("X", 64) + "\n" + end,
		"one in words":        begin + "\n<paste the whole of your private key here, with all of its lines>\n" + end,
		"the start of SSH's":  block("OPENSSH PRIVATE KEY", nil, "openssh-key-v1\x00"+testkit.Noise(1, 40)),
		"a parser":            "if (line == '" + begin + "') {\n" + strings.Repeat("  readTheNextLineOfTheBody();\n", 20) + "}",
		"a certificate after": begin + "\n" + end + "\n" + block("CERTIFICATE", nil, testkit.Noise(1, 600)),
	} {
		inputs[name+" is none"] = input{files: files{"src/a.js": content}}
	}
	tryInputs(t, inputs)
}

func TestWhatOnlyLooksLikeSettings(t *testing.T) {
	inputs := map[string]input{}
	for name, content := range map[string]string{
		"secret.example.yaml": "apiVersion: v1\nkind: Secret\nstringData: {password: changeme}",
		"example-secret.yml":  "kind: Secret\nstringData: {password: changeme}",
		"kubeconfig.tmpl":     "kind: Config\nclusters: []\nusers: [{user: {token: changeme}}]",
		".env.tpl":            "PASSWORD=changeme",
		".env.j2":             "PASSWORD={{ password }}",
		".env.enc":            "U2FsdGVkX1+" + base64.StdEncoding.EncodeToString([]byte(testkit.Noise(1, 100))),
		".env.d.ts":           "declare const API_KEY: string",
		".env":                "# nothing yet\nPASSWORD=\n",
		"prod.env":            "PASSWORD=ENC[AES256_GCM,data:abc]\nsops_version=3.9.0",
		".flaskenv":           "SORT_KEY=name\nPARTITION_KEY=customerAccountId\nCACHE_KEY_PREFIX=shop\nTOKEN_URL=https://example.com\nPASSWORD_MIN_LENGTH=1024\nMAX_TOKENS=4096",
		"METADATA":            "[pypi]\npassword = pypi-" + strings.Repeat("a", 40),
		"upload.txt":          "[pypi]\npassword = pypi-token",
	} {
		inputs[name] = input{files: files{"src/" + name: content}}
	}
	for name, content := range map[string]string{
		"key.example.pem":      rsaKey(),
		"a/.env.enc":           "PASSWORD=hunter2",
		".env.local.js":        "module.exports = {password: 'hunter2'}",
		"half.env":             "A=ENC[AES256_GCM,data:abc]\nPASSWORD=hunter2",
		"a/.flaskenv":          "SORT_KEY=name\nSTRIPE_KEY=sk_live_4eC39HqLyjWDarjt",
		"b/.flaskenv":          "DB_PASSWORD_PROD=hunter2",
		"schema-registry.env":  "PASSWORD=hunter2",
		"sample-app.yaml":      "kind: Secret\nstringData: {a: hunter2}",
		"example.com-tls.yaml": "kind: Secret\nstringData: {a: hunter2}",
		"default.env":          "PASSWORD=${PASSWORD:-hunter2}",
		"sign.env":             "PASSWORD=\"<hunter2\"",
		"comment.env":          "#PASSWORD=hunter2",
		"a/.envrc":             "export SECRET_ID=hunter2",
		"b/.envrc":             "export AWS_SECRETKEY=hunter2",
		"exampled.yaml":        "kind: Secret\nstringData: {a: hunter2}",
	} {
		inputs[name] = input{files: files{"src/" + name: content}, fails: name + " looks like", hides: "hunter2"}
	}
	tryInputs(t, inputs)
}

// publishedLibraries are small ones of each kind, with the keys that such have. The first path of each is its code.
func publishedLibraries() map[string]files {
	inTest := "const key = `" + rsaKey() + "`"
	hash := sha256.Sum256([]byte(rsaKey()))
	return map[string]files{
		"node_modules/@a/b": {
			"package.json": `{"name": "@a/b"}`, "index.js": "// as in readFileSync('server.key')", ".env": "REDIS_PORT=6379", "README.md": "```\n" + rsaKey(),
			"test/sign.js": inTest, "test/tls.js": "read(\n'./keys/tls.pem')", "test/keys/tls.pem": rsaKey(),
			"test/fixtures/a": rsaKey(), "test/fixtures/b": rsaKey(), "test/fixtures/c": rsaKey(), "test/fixtures/d": rsaKey(),
			"lib/serve.js": `read(join("certs", "localhost.key"))`, "certs/localhost.key": rsaKey(), "certs/localhost.pfx": "",
			".gitmodules": "[submodule \"x\"]\n\tpath = x\n",
		},
		"pip": {
			"../pip-1.0.dist-info/RECORD": "pip/__init__.py,,\npip/data/any.pem,sha256=" + base64.RawURLEncoding.EncodeToString(hash[:]) + ",1\n",
			"__init__.py":                 "", "data/any.pem": rsaKey(),
		},
		"debian": {
			"../Debian-1.0.egg-info/top_level.txt": "debian\n", "test_keys.py": inTest,
			"test/tls.py": `load(os.path.join(here, "test.key"))`, "test/test.key": rsaKey(),
		},
		"vendor/example.com/a/b": {
			"../../../modules.txt": "# example.com/a/b v1.0.0\n## explicit\n", "testdata/keys.go": inTest,
			"certs.go": inTest + "\nconst ca = `-----BEGIN CERTIFICATE-----\nMIIF`", "ca.key": rsaKey(), "README.md": inTest,
			".gitmodules": "[submodule \"x\"]\n\tpath = x\n",
		},
	}
}

func below(dir string, some files) files {
	moved := files{}
	for name, content := range some {
		moved[dir+"/"+name] = content
	}
	return moved
}

func TestALibraryAsPublishedNeedsNoAllow(t *testing.T) {
	inputs := map[string]input{}
	for dir, library := range publishedLibraries() {
		inputs[dir] = input{files: below("src/"+dir, library)}
		for _, planted := range []string{"server.key", "lib/deploy.pem", "test/deploy.pem", "lib/settings.js", "notes.md", "../.env"} {
			with := maps.Clone(library)
			with[planted] = privateKey()
			if strings.HasSuffix(planted, ".js") {
				with[planted] = "exports.key = " + strconv.Quote(privateKey())
			}
			inputs[dir+" with "+planted] = input{files: below("src/"+dir, with), fails: strings.TrimLeft(planted, "./") + " looks like a private key"}
		}
	}
	own := func(dir string, more files) input {
		library := publishedLibraries()[dir]
		maps.Copy(library, more)
		return input{files: below("src/"+dir, library), fails: "look"}
	}
	inputs["a password in its .env"] = own("node_modules/@a/b", files{".env": "REDIS_PASSWORD=hunter2"})
	inputs["a token in its .env"] = own("node_modules/@a/b", files{".env": "GITHUB=ghp_4eC39HqLyjWDarjt"})
	inputs["a copy by npm"] = own("node_modules/@a/b", files{"../../../package.json": `{"dependencies": {"@a/b": "file:../b"}}`})
	inputs["a copy of its dependency"] = own("node_modules/@a/b", files{
		"../../.package-lock.json": `{"packages": {"node_modules/@a/b": {"version": "1", "resolved": "file:../b"}}}`})
	inputs["a copy by pnpm"] = own("node_modules/@a/b", files{"../../.pnpm/lock.yaml": "packages:\n  '@a/b@file:../b': {}"})
	inputs["a folder called vendor"] = input{fails: "keys/a.key looks like", files: files{
		"src/vendor/b/a.py": `open(join("keys", "a.key"))`, "src/vendor/b/keys/a.key": rsaKey()}}
	inputs["a private package"] = own("node_modules/@a/b", files{"package.json": `{"private": true}`})
	inputs["a file that has been changed"] = own("pip", files{"data/any.pem": rsaKey() + "\n"})
	inputs["what pip has from a directory"] = own("pip", files{"../pip-1.0.dist-info/direct_url.json": `{"url": "file:///work/shop"}`})
	inputs["a module that is replaced"] = own("vendor/example.com/a/b", files{"../../../modules.txt": "# example.com/a/b v0.0.0 => ../b\n"})
	linked := below("packages/b", publishedLibraries()["node_modules/@a/b"])
	delete(linked, "packages/b/.gitmodules")
	linked["src/node_modules/b"] = "-> ../../packages/b"
	inputs["a package of the workspace"] = input{files: linked, fails: "look secret"}
	inputs["the project's own tests"] = input{fails: "src/shop/test/a.key looks like", files: files{
		"src/shop.egg-info/top_level.txt": "shop", "src/shop/test/a.py": "open('a.key')", "src/shop/test/a.key": rsaKey()}}
	tryInputs(t, inputs)
}

func TestAnIgnoredLibraryCanBeEmbedded(t *testing.T) {
	t.Parallel()
	project := committed(t, "", files{".gitignore": "node_modules"})
	testkit.Write(t, project.Dir, below("src/node_modules/@a/b", publishedLibraries()["node_modules/@a/b"]))
	project.Run(t, ours("embed")...)
}

func TestAdviceShipsOnlyWhatItsErrorNames(t *testing.T) {
	t.Parallel()
	all := files{"src/server.key": rsaKey(), "src/node_modules/a/package.json": "{}"}
	for i := range 4 {
		all[fmt.Sprintf("src/node_modules/a/lib/%d/test.key", i)] = rsaKey()
	}
	project := helloProject(t, "", all)
	own, ofLibrary, _ := strings.Cut(project.Try(t, ours("render")...).Stderr, "\n")
	assert.Contains(t, own, "src/server.key looks like a private key", "the project's own come first")
	for i := range 4 {
		assert.Contains(t, ofLibrary, fmt.Sprintf("src/node_modules/a/lib/%d/test.key looks like", i))
	}
	testkit.Write(t, project.Dir, files{
		"fission.yaml":                       helloConfig("deployment: {dir: src, " + advised(t, testkit.Outcome{Stderr: ofLibrary}, "allow") + "}"),
		"src/node_modules/a/lib/0/later.key": rsaKey(),
	})
	out := project.Try(t, ours("render")...)
	assert.Contains(t, out.Stderr, "src/server.key looks like")
	assert.Contains(t, out.Stderr, "later.key looks like")
	assert.NotContains(t, out.Stderr, "test.key")
}

func TestAdviceOnAFolderLetsNoSecretThrough(t *testing.T) {
	t.Parallel()
	ignored := committed(t, "", files{".gitignore": "made/"})
	testkit.Write(t, ignored.Dir, files{"src/made/a.txt": ""})
	linked := helloProject(t, "", files{"src/node_modules/a": "-> ../../made", "made/package.json": `{"dependencies": {"b": "1"}}`,
		"node_modules/b/index.js": ""})
	for dir, project := range map[string]in{"src/made": ignored, "made": linked} {
		stderr := project.Try(t, ours("render")...).Stderr
		advice := strings.Split(stderr, "`")
		require.Greater(t, len(advice), 2, stderr)
		testkit.Write(t, project.Dir, files{"fission.yaml": helloConfig("deployment: {dir: src, " + advice[len(advice)-2] + "}"), dir + "/next.txt": ""})
		project.Run(t, ours("render")...)
		testkit.Write(t, project.Dir, files{dir + "/server.key": rsaKey()})
		assert.Contains(t, project.Try(t, ours("render")...).Stderr, "server.key looks like", dir)
	}
}
