package secrets

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file knows credentials other than private keys: by a file's content, and by its name where the content is vague.

func lazyPattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// A value such as ${TOKEN}, %TOKEN%, {{ token }} or <token> is filled in later, and is no secret.
const (
	literalValue    = `["']?[^\s$%{<"'=:][^\s$"'=:]{3}`
	urlWithPassword = `://[^\s/:@]+:[^\s/@$%{<][^\s/@$]*@`
)

var (
	loginPattern = lazyPattern(`(?im)^[^#;\n]*?((_auth|token|password|secret_access_key|"auth")` +
		`["']?[ \t]*[=: ][ \t]*` + literalValue + `|` + urlWithPassword + `)`)
	urlPattern    = lazyPattern(`(?m)^[^#\n]*?` + urlWithPassword)
	urlWithUser   = lazyPattern(`(?m)^https?://[^\s/@$]+@`)
	fetchPattern  = lazyPattern(`(?i)https?(` + urlWithPassword + `|://[\w-]{20,}@)|extraheader\s*=\s*authorization`)
	pgpassPattern = lazyPattern(`(?m)^[^#\n]([^:\n]*:){4}\S`)
	// This is for a manifest that does not parse, as a Helm template does not. SOPS starts each value with ENC[.
	secretDataPattern = lazyPattern(`(?m)^(data|stringData):\s*\n(\s*#.*\n)*` +
		`\s+[\w.-]+:[ \t]*["']?[\w+/|]+([^\w+/|\[]|$)`)
	secretKindPattern = lazyPattern(`\bkind["']?[ \t]*:[ \t]*["']?Secret\b`)
)

// signature is a format of login file. Only a file that has the marker is matched against the pattern.
type signature struct {
	marker  string
	pattern func() *regexp.Regexp
}

var signatures = []signature{
	{":_auth", lazyPattern(`(?m)^//\S+:_auth(Token)?[ \t]*=[ \t]*` + literalValue)},
	{":_password", lazyPattern(`(?m)^//\S+:_password[ \t]*=[ \t]*` + literalValue)},
	{"machine", lazyPattern(`(?m)^machine\s+\S+\s+(login\s+\S+\s+)?password\s+` + literalValue)},
	{"pypi-", lazyPattern(`(?m)^[ \t]*password[ \t]*[=:][ \t]*pypi-[\w-]{20}`)},
	{"aws_secret_access_key", lazyPattern(`(?m)^aws_secret_access_key[ \t]*=[ \t]*[\w/+]{40}`)},
	{`"auths"`, lazyPattern(`(?s)\A\s*\{.*"auths"\s*:.*"(auth|password)"\s*:\s*"[\w/+]{4}`)},
	{"@", lazyPattern(`\A(https?` + urlWithPassword + `\S+\s*)+\z`)},
}

// IsCodeOrProse reports whether a file of this name is no tool's settings, so that a login in it is an example.
func IsCodeOrProse(name string) bool { return isCode(name) || isProse(name) }

func isCode(name string) bool {
	switch strings.ToLower(path.Ext(name)) {
	case ".py", ".pyi", ".js", ".mjs", ".cjs", ".jsx", ".ts", ".mts", ".cts", ".tsx", ".map", ".go", ".rb", ".php",
		".java", ".cs", ".rs", ".c", ".h", ".pl", ".css":
		return true
	}
	return false
}

func isProse(name string) bool {
	switch name = strings.ToLower(path.Base(name)); path.Ext(name) {
	case ".md", ".mdx", ".markdown", ".rst", ".adoc", ".html", ".1", ".5", ".7":
		return true
	}
	return slices.Contains([]string{"readme", "readme.txt", "metadata", "pkg-info"}, name) // the last two hold a README
}

// credentialsIn says what kind of credentials a file holds, or "" if it holds none.
func credentialsIn(name string, data []byte) (kind string) {
	name = strings.ToLower(name)
	if IsCodeOrProse(name) || len(data) == 0 {
		return ""
	}
	data = text.ToUTF8(data)
	if bytes.IndexByte(data[:min(len(data), 512)], 0) >= 0 {
		return ""
	}
	base := path.Base(name)
	if kind := credentialsInManifests(data); kind != "" && !isExample(base) {
		return kind
	}
	hasSignature := slices.ContainsFunc(signatures, func(s signature) bool {
		return bytes.Contains(data, []byte(s.marker)) && s.pattern().Match(data)
	})
	pattern := patternForPath(name)
	if hasSignature && !isExample(base) || pattern != nil && pattern().Match(data) ||
		isLikeEnvFile(base) && holdsSecretVariable(data) {
		return "it holds a password or token"
	}
	return ""
}

func patternForPath(file string) func() *regexp.Regexp {
	switch name, dir := path.Base(file), path.Base(path.Dir(file)); {
	case strings.Contains("/"+file, "/.git/"), name == "direct_url.json": // which say where a build has fetched code
		return fetchPattern
	case name == ".git-credentials":
		return urlWithUser
	case isLoginFile(name, dir):
		return loginPattern
	case strings.HasPrefix(name, "requirements") && path.Ext(name) == ".txt", name == "pipfile":
		return urlPattern
	case name == ".pgpass":
		return pgpassPattern
	}
	return nil
}

func isLoginFile(name, dir string) bool {
	return slices.Contains([]string{".npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc", "pip.conf", "pip.ini", ".netrc",
		"_netrc", ".dockercfg", "kubeconfig"}, name) ||
		dir == ".aws" && name == "credentials" || dir == ".docker" && name == "config.json" ||
		dir == ".kube" && name == "config"
}

const (
	plainSecret = "a Secret that is not encrypted"
	kubeconfig  = "a kubeconfig with credentials"
)

// credentialsInManifests finds a plain Secret or a kubeconfig, in any spelling of YAML or JSON.
func credentialsInManifests(data []byte) (kind string) {
	maybeSecret := bytes.Contains(data, []byte("Secret")) && secretKindPattern().Match(data)
	maybeKubeconfig := bytes.Contains(data, []byte("clusters")) && bytes.Contains(data, []byte("users")) ||
		bytes.Contains(data, []byte("kind: Config"))
	if !maybeSecret && !maybeKubeconfig {
		return ""
	}
	docs, err := node.Parse(data)
	if err != nil && maybeSecret && secretDataPattern().Match(data) {
		return plainSecret
	}
	for len(docs) > 0 {
		doc := docs[0]
		docs = slices.Concat(docs[1:], node.Items(doc), node.Items(doc, "items"))
		if node.Text(doc, "kind") == "Secret" && hasLiteral(node.Get(doc, "data"), node.Get(doc, "stringData")) {
			return plainSecret
		}
		for _, user := range node.Items(doc, "users") {
			for key, value := range node.Entries(user, "user") {
				isLogin := slices.Contains([]string{"token", "password", "client-key-data"}, key.Value)
				if isLogin && isLiteral(value.Value) || key.Value == "auth-provider" && hasProviderToken(value) {
					return kubeconfig
				}
			}
		}
	}
	return ""
}

func hasProviderToken(provider *node.Node) bool {
	return slices.ContainsFunc([]string{"access-token", "id-token", "refresh-token", "client-secret"},
		func(key string) bool { return isLiteral(node.Text(provider, "config", key)) })
}

func hasLiteral(maps ...*node.Node) bool {
	for _, values := range maps {
		for _, value := range node.Entries(values) {
			if isLiteral(value.Value) {
				return true
			}
		}
	}
	return false
}
