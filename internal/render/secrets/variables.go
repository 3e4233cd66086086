package secrets

import (
	"bytes"
	"iter"
	"path"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/text"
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

// A word is not enough by itself, since schema-registry.env, sample-app.env and example.com.yaml are as real as any.
var examplePattern = lazyPattern(`(^|[._-])(example|sample|template)(\.[a-z]+)?$|(^|\.)dist(\.[a-z]+)?$|` +
	`\.(tpl|tmpl|j2|jinja|schema)(\.[a-z]+)?$|\.d\.ts$|^(example|sample)[._-](secrets?|kubeconfig)\b`)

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
	return !holdsSecretVariable(bytes.ReplaceAll(text.ToUTF8(data), []byte("#"), nil)) // one that is commented out
}

// holdsOnlyPlainValues reports whether a file has only the likes of ports, hosts and switches.
func holdsOnlyPlainValues(data []byte) bool {
	for _, value := range assignments(data) {
		if isLiteral(value) && !plainValuePattern().MatchString(value) {
			return false
		}
	}
	return !holdsSecretVariable(data)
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
	secretNamePattern = lazyPattern(`(SECRET|TOKEN|PASSW[A-Z]*|(\b|_)(PASS|PAT)|_PWD|CREDENTIAL|` +
		`(API|ACCESS|PRIVATE|SECRET|SIGNING|ENCRYPTION|MASTER|LICENSE|AUTH|APP)_?KEY)(_\w*)?$`)
	// Such a variable says something about a secret.
	aboutPattern = lazyPattern(`_(URL|URI|ENDPOINT|NAME|KEY_ID|ARN|FILE|PATH|DIR|HEADER|TYPE|TTL|TIMEOUT|` +
		`EXPIR[A-Z_]*|LIFETIME|LENGTH|LIMIT|ENABLED|REQUIRED|ALGORITHM|ISSUER|AUDIENCE|SECONDS|MINUTES|HOURS|DAYS)$`)
	keyNamePattern = lazyPattern(`KEY(_\w*)?$`)
	// This is a number, an address, or short words.
	plainValuePattern  = lazyPattern(`^([A-Za-z]{1,12}\d?|\d{1,10})?([ ._:/,*-]+([A-Za-z]{1,12}\d?|\d{1,10}|$))*$`)
	placeholderPattern = lazyPattern(`^(ENC\[|encrypted:|op://|\{\{|<.*>\s*$|\$\{)`)
	// One that has a default, as in ${NAME:-value}, is none.
	defaultPattern = lazyPattern(`^\$\{\w+:?[-=][^}$]`)
)

func isSecretVariable(name, value string) bool {
	const shortest = 4
	isComputed := strings.HasPrefix(value, "$") && !defaultPattern().MatchString(value)
	if len(value) < shortest || !isLiteral(value) || isComputed || strings.ContainsAny(value[:1], "%{`") ||
		aboutPattern().MatchString(name) {
		return false
	}
	// A key may be that of a sort, a cache or a partition, which is made of words.
	const longestWords = 24
	isRandom := !plainValuePattern().MatchString(value) &&
		(strings.ContainsAny(value, "0123456789") || len(value) > longestWords)
	return secretNamePattern().MatchString(name) || isRandom && keyNamePattern().MatchString(name)
}

// isLiteral is false for a value that is empty, encrypted, or a placeholder.
func isLiteral(value string) bool {
	return value != "" && (!placeholderPattern().MatchString(value) || defaultPattern().MatchString(value))
}
