package secrets

import (
	"bytes"
	"path"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/text"
)

// This file knows private keys by their content, and some secrets by their names.

var (
	// A key's body must follow the marker: libraries that parse keys hold the marker too.
	// `\n` is how a key looks inside JSON, as in a cloud service account. JSON inside JSON doubles each backslash.
	pemKeyPattern = lazyPattern(`^KEY( BLOCK)?-----(\s|\\+([rn]|u000[aAdD]))+` +
		`([A-Za-z0-9+/\\]{40}|Proc-Type: 4|Version: |Comment: )`)
	ageKeyPattern = lazyPattern(`^KEY-(PQ-)?1[0-9A-Z]{3}`)
)

// holdsPrivateKey looks at each KEY in one pass, since every byte of every archive comes through here.
func holdsPrivateKey(data []byte) bool {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		data = text.ToUTF8(data) // as PowerShell saves text
	}
	if bytes.HasPrefix(data, []byte("PuTTY-User-Key-File-")) {
		return true
	}
	for offset := 0; ; offset += len("KEY") {
		i := bytes.Index(data[offset:], []byte("KEY"))
		if i < 0 {
			return false
		}
		offset += i
		before, rest := data[max(0, offset-40):offset], data[offset:]
		isPEM := bytes.HasSuffix(before, []byte("PRIVATE ")) && bytes.Contains(before, []byte("-----BEGIN "))
		if isPEM && pemKeyPattern().Match(rest) ||
			bytes.HasSuffix(before, []byte("AGE-SECRET-")) && ageKeyPattern().Match(rest) {
			return true
		}
	}
}

// LooksSecret reports whether a file is refused unless it is allowed.
func LooksSecret(name string, content []byte) bool {
	return secretByName(path.Base(name)) != "" || holdsPrivateKey(content) || credentialsIn(name, content) != ""
}

// secretByName says what kind of secret a file of this name usually holds.
func secretByName(name string) (kind string) {
	name = strings.ToLower(name)
	ext := path.Ext(name)
	if ext == ".p12" || ext == ".pfx" {
		return keyStore
	}
	if ext != ".env" && !strings.HasPrefix(name, ".env.") {
		return ""
	}
	for part := range strings.SplitSeq(name, ".") {
		if slices.Contains([]string{"example", "sample", "template", "dist"}, part) {
			return ""
		}
	}
	return "an env file"
}

const keyStore = "a private key store"

// keySearch looks for a private key in a stream.
type keySearch struct {
	// seam is the end of the last piece.
	seam     []byte
	hasFound bool
}

func (s *keySearch) Write(piece []byte) (int, error) {
	const longestStartOfKey = 256
	s.seam = append(s.seam, piece[:min(len(piece), longestStartOfKey)]...)
	s.hasFound = s.hasFound || holdsPrivateKey(s.seam) || holdsPrivateKey(piece)
	s.seam = append(s.seam[:0], piece[max(0, len(piece)-longestStartOfKey):]...)
	return len(piece), nil
}
