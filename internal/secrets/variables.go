package secrets

import (
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/text"
)

// This file knows files of variables: which names they go by, and which of their lines hold a secret.

// isEnvFile covers the usual names, under which any value may be a secret.
func isEnvFile(name string) bool {
	return (path.Ext(name) == ".env" || strings.HasPrefix(name, ".env.")) && !isExample(name) && !isSealedEnvFile(name)
}

func isSealedEnvFile(name string) bool {
	return strings.HasPrefix(name, ".env.") && slices.ContainsFunc(strings.Split(name, "."), func(part string) bool {
		return slices.Contains([]string{"enc", "encrypted", "gpg", "asc", "age", "sops", "vault"}, part)
	})
}

// isLikeEnvFile covers other tools' names for one, copies and backups, and what may or may not be encrypted.
func isLikeEnvFile(name string) bool {
	isBackup := slices.Contains([]string{".bak", ".backup", ".old", ".orig", ".save"}, path.Ext(name))
	isCopy := slices.ContainsFunc([]string{".env-", ".env_", ".env "}, func(start string) bool {
		return strings.HasPrefix(name, start)
	})
	return (slices.Contains([]string{".envrc", ".flaskenv", ".dev.vars"}, name) || isCopy || isSealedEnvFile(name) ||
		isBackup && strings.Contains(name, ".env.")) && !isExample(name)
}

// isExample reports whether a name says that the file is there to be copied and filled in, or declares types.
func isExample(name string) bool { return examplePattern().MatchString(name) }

// A word is not enough by itself, since schema-registry.env and sample-app.env are as real as any.
var examplePattern = lazyPattern(`(^|[._-])(example|sample|template)(\.|$)|(^|\.)dist(\.|$)|` +
	`\.(tpl|tmpl|j2|jinja|schema)(\.|$)|\.d\.ts$|^(example|sample)[_-](secrets?|kubeconfig)\b`)

// assignments returns the name and the value of each line that is no comment. A line with no = is all value.
func assignments(data []byte) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for line := range strings.Lines(string(text.ToUTF8(data))) {
			line = strings.TrimSpace(line)
			name, value, isAssignment := strings.Cut(line, "=")
			if !isAssignment {
				name, value = "", line
			}
			name = strings.ToUpper(strings.TrimSpace(name))
			if line != "" && line[0] != '#' && !yield(name, strings.Trim(value, " \t\"'")) {
				return
			}
		}
	}
}

// holdsNoValue reports whether a file has nothing but comments, placeholders and what SOPS or dotenvx has encrypted.
func holdsNoValue(data []byte) bool {
	for name, value := range assignments(data) {
		isOfEncryption := strings.HasPrefix(name, "SOPS_") && !isSecretVariable(name, value) ||
			strings.HasPrefix(name, "DOTENV_PUBLIC_KEY")
		if !isOfEncryption && (name == "" || isLiteral(value)) {
			return false
		}
	}
	return true
}

// holdsSecretVariable reports whether any line is plainly a password, a token or a key.
func holdsSecretVariable(data []byte) bool {
	for name, value := range assignments(data) {
		if urlPattern().MatchString(value) || name != "" && isSecretVariable(name, value) {
			return true
		}
	}
	return false
}

var (
	secretNamePattern = lazyPattern(`(SECRET|TOKEN|PASSW[A-Z]*|(\b|_)PASS|CREDENTIAL|` +
		`(API|ACCESS|PRIVATE|SIGNING|ENCRYPTION|MASTER|LICENSE|AUTH|APP)_?KEY)(_\w*)?$`)
	// Such a variable says something about a secret.
	aboutPattern = lazyPattern(`_(URL|URI|ENDPOINT|NAME|ID|ARN|FILE|PATH|DIR|HEADER|TYPE|TTL|TIMEOUT|EXPIR[A-Z_]*|` +
		`LIFETIME|LENGTH|LIMIT|ENABLED|REQUIRED|ALGORITHM|ISSUER|AUDIENCE|SECONDS|MINUTES|HOURS|DAYS)$`)
	keyNamePattern = lazyPattern(`KEY(_\w*)?$`)
)

func isSecretVariable(name, value string) bool {
	const shortest, shortestKey = 4, 16
	if len(value) < shortest || !isLiteral(value) || strings.ContainsAny(value[:1], "$%{`") ||
		aboutPattern().MatchString(name) {
		return false
	}
	// A key may be that of a sort, a cache or a partition, which is a word.
	isRandom := len(value) >= shortestKey && strings.ContainsAny(value, "0123456789") && !strings.Contains(value, " ")
	return secretNamePattern().MatchString(name) || isRandom && keyNamePattern().MatchString(name)
}

// isLiteral is false for a value that is empty, encrypted, or a placeholder.
func isLiteral(value string) bool {
	return value != "" && !slices.ContainsFunc([]string{"ENC[", "encrypted:", "op://", "${", "{{", "<"},
		func(start string) bool { return strings.HasPrefix(value, start) })
}
