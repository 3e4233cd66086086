package source

import (
	"bytes"
	"path"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/leaf/text"
)

func lazyPattern(expression string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(expression) })
}

// In these patterns, a value that starts with $ is filled in from the environment, and is no secret.
const urlWithPassword = `://[^\s/:@]+:[^\s/@$]+@`

var (
	loginPattern = lazyPattern(`(?im)^[^#;\n]*?((_auth|token|password|secret_access_key|client-key-data|"auth")` +
		`["']?[ \t]*[=: ][ \t"']*[^\s$"'=:]{4}|` + urlWithPassword + `)`)
	variablePattern = lazyPattern(`(?im)^[^#\n]*?((secret|token|passw|key)\w*[ \t]*=[ \t"']*[^\s$"']{4}|` +
		urlWithPassword + `)`)
	urlPattern    = lazyPattern(`(?m)^[^#\n]*?` + urlWithPassword)
	pgpassPattern = lazyPattern(`(?m)^[^#\n]([^:\n]*:){4}\S`)
	agePattern    = lazyPattern(`(?m)^AGE-SECRET-KEY-1`)
	// SOPS starts each value with ENC[, and Helm with braces.
	secretDataPattern = lazyPattern(`(?m)^(data|stringData):\s*\n\s+[\w.-]+:[ \t]*["']?[\w+/|]+([^\w+/|\[]|$)`)
	secretKindPattern = lazyPattern(`(?m)^kind:[ \t]*Secret\s`)
)

// holdsCredentials looks into the files that tools log in with, or keep their variables in.
func holdsCredentials(name string, data []byte) bool {
	name = strings.ToLower(name)
	var pattern func() *regexp.Regexp
	switch base := path.Base(name); {
	case isLoginFile(base, path.Base(path.Dir(name))):
		pattern = loginPattern
	case isLikeEnvFile(base):
		pattern = variablePattern
	case strings.HasPrefix(base, "requirements") && path.Ext(base) == ".txt", base == "pipfile":
		pattern = urlPattern
	case base == ".pgpass":
		pattern = pgpassPattern
	case path.Ext(base) == ".agekey", base == "key.txt", base == "keys.txt":
		pattern = agePattern
	case isManifestName(base) && bytes.Contains(data, []byte("Secret")) && secretKindPattern().Match(data):
		pattern = secretDataPattern
	}
	return pattern != nil && pattern().Match(text.ToUTF8(data))
}

func isLoginFile(name, dir string) bool {
	return slices.Contains([]string{".npmrc", ".yarnrc", ".yarnrc.yml", ".pypirc", "pip.conf", "pip.ini", ".netrc",
		"_netrc", ".git-credentials", ".dockercfg", "kubeconfig"}, name) ||
		dir == ".aws" && name == "credentials" || dir == ".docker" && name == "config.json" ||
		dir == ".kube" && name == "config"
}

// isLikeEnvFile covers other tools' names for one, and backups. secretByName has the usual names.
func isLikeEnvFile(name string) bool {
	isBackup := slices.Contains([]string{".bak", ".backup", ".old", ".orig", ".save"}, path.Ext(name))
	return (slices.Contains([]string{".envrc", ".flaskenv", ".dev.vars"}, name) || strings.HasPrefix(name, ".env-") ||
		strings.HasPrefix(name, ".env_") || isBackup && strings.Contains(name, ".env.")) && !isExample(name)
}

func isExample(name string) bool {
	return slices.ContainsFunc([]string{"example", "sample", "template"}, func(word string) bool {
		return strings.Contains(name, word)
	})
}
