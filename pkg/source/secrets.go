package source

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/leaf/text"
)

var (
	// A key's body must follow the marker: libraries that parse keys hold the marker too.
	// `\n` is how a key looks inside JSON, as in a cloud service account.
	privateKeyPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^PRIVATE KEY( BLOCK)?-----(\s|\\[rn])+` +
			`([A-Za-z0-9+/\\]{40}|Proc-Type: 4|Version: |Comment: )`)
	})
	// Inside JSON that is inside JSON, each backslash is doubled.
	escapedKeyPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^PRIVATE KEY( BLOCK)?-----(\s|\\+([rn]|u000[aAdD]))+[A-Za-z0-9+/\\]{40}`)
	})
)

func holdsPrivateKey(data []byte) bool {
	if bytes.HasPrefix(data, []byte("PuTTY-User-Key-File-")) {
		return true
	}
	if bytes.HasPrefix(data, []byte("\xff\xfe-\x00")) { // PEM as PowerShell saves it
		data, _ = text.Decode(data)
	}
	return findKey(data, privateKeyPattern)
}

func holdsDisguisedKey(data []byte) bool {
	if bytes.HasPrefix(data, []byte("\xff\xfe")) || bytes.HasPrefix(data, []byte("\xfe\xff")) {
		return holdsPrivateKey(text.ToUTF8(data)) || findKey(text.ToUTF8(data), escapedKeyPattern)
	}
	return findKey(data, escapedKeyPattern)
}

func findKey(data []byte, pattern func() *regexp.Regexp) bool {
	marker := []byte("PRIVATE KEY")
	for offset := 0; ; offset += len(marker) {
		i := bytes.Index(data[offset:], marker)
		if i < 0 {
			return false
		}
		offset += i
		if bytes.Contains(data[max(0, offset-32):offset], []byte("-----BEGIN ")) &&
			pattern().Match(data[offset:]) {
			return true
		}
	}
}

// LooksSecret reports whether a file is refused or warned of unless it is allowed.
func LooksSecret(name string, content []byte) bool {
	return secretByName(path.Base(name)) != "" || holdsPrivateKey(content) ||
		holdsDisguisedKey(content) || holdsCredentials(name, content)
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

// guard collects the secrets of one scan.
type guard struct {
	*Tree
	keys []entry
}

// judge says why a file must not ship, or what to warn of. It leaves private keys for the end.
func (g *guard) judge(e entry, c *Content) (warning string, err error) {
	switch kind := secretByName(path.Base(e.path)); {
	case e.allowed:
	case c.traits.privateKey || kind == keyStore:
		g.keys = append(g.keys, e)
	case kind != "":
		return "", errors.New(g.advice(e, kind))
	case c.traits.disguisedKey:
		return g.advice(e, "a private key"), nil
	case holdsCredentials(e.path, c.data):
		return g.advice(e, "it holds a password or token"), nil
	case e.blob.path != "" && secretByName(filepath.Base(e.blob.path)) != "":
		return g.advice(e, "another name for "+g.root.Display(e.blob.path)), nil
	}
	return "", nil
}

func (g *guard) advice(e entry, kind string) string {
	pattern := e.filter.pattern(e.rel)
	if e.filter.isOfFile && e.member == "" { // exclude is only for the members of a zip
		return fmt.Sprintf("%s looks like %s, and an archive would hide it from review; "+
			"take it out of the config, or ship it with %s", g.describe(e), kind, e.filter.setting("allow", pattern))
	}
	return fmt.Sprintf("%s looks like %s, and an archive would hide it from review; "+
		"leave it out with %s, or ship it with %s",
		g.describe(e), kind, e.filter.setting("exclude", pattern), e.filter.setting("allow", pattern))
}

// keyErrors names a few keys one by one. Many, as in a vendored library's tests, get one error for each part.
func (g *guard) keyErrors() (errs []error) {
	const few = 3
	for rest := g.keys; len(rest) > 0; {
		f := rest[0].filter
		keys := slices.DeleteFunc(slices.Clone(rest), func(e entry) bool { return e.filter != f })
		rest = slices.DeleteFunc(rest, func(e entry) bool { return e.filter == f })
		if len(keys) > few {
			errs = append(errs,
				fmt.Errorf("%d files look like private keys, such as %s, and an archive would hide them from review; "+
					"exclude them, or if they are only for tests, ship them with %s", len(keys), g.describe(keys[0]),
					f.setting("allow", coveringPatterns(keys)...)))
			continue
		}
		for _, e := range keys {
			kind := "a private key"
			if secretByName(path.Base(e.path)) == keyStore {
				kind = keyStore
			}
			errs = append(errs, errors.New(g.advice(e, kind)))
		}
	}
	return errs
}

// coveringPatterns returns one for each extension below the files' common directory, or for that
// directory if it is not the top.
func coveringPatterns(files []entry) (patterns []string) {
	dir, f := path.Dir(files[0].rel), files[0].filter
	for _, e := range files {
		for dir != "." && !strings.HasPrefix(e.rel, dir+"/") {
			dir = path.Dir(dir)
		}
	}
	top := f.pattern(strings.TrimPrefix(dir+"/", "./"))
	for _, e := range files {
		name := path.Base(f.pattern(e.rel))
		if ext := path.Ext(name); ext != "" {
			name = "*" + ext
		}
		patterns = append(patterns, top+"**/"+name)
	}
	if patterns = slices.Compact(slices.Sorted(slices.Values(patterns))); len(patterns) > 1 && dir != "." {
		return []string{top}
	}
	return patterns
}
