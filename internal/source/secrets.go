package source

import (
	"bytes"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/text"
)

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

// guard collects the secrets of one scan.
type guard struct {
	*Tree
	keys []entry
}

// judge reports whether a file is a secret, and says why it must not ship unless it is allowed.
// It leaves private keys for the end.
func (g *guard) judge(e entry, c *Content) (isSecret bool, _ error) {
	byName := secretByName(path.Base(e.path))
	if c.traits.privateKey || byName == keyStore {
		if !e.allowed {
			g.keys = append(g.keys, e)
		}
		return true, nil
	}
	what := ""
	switch {
	case e.withheld != "" && (c.Size > maxHeldFile || !isBlank(c.data)):
		what = "is " + e.withheld
	case byName != "":
		what = "looks like " + byName
	case c.traits.credentials != "":
		what = "looks like " + c.traits.credentials
	case e.blob.path != "" && secretByName(filepath.Base(e.blob.path)) != "":
		what = "looks like another name for " + g.root.Display(e.blob.path)
	}
	switch {
	case what == "":
		return false, nil
	case e.allowed:
		return true, nil
	}
	return true, g.refusal(e, what)
}

func (g *guard) refusal(e entry, what string) error {
	pattern := e.filter.pattern(e.rel)
	leaveOut := "leave it out with " + e.filter.setting("exclude", pattern)
	if e.filter.isOfFile && e.member == "" { // exclude is only for the members of a zip
		leaveOut = "take it out of the config"
	}
	return fmt.Errorf("%s %s, and an archive would hide it from review; %s, or ship it with %s", g.describe(e), what,
		leaveOut, e.filter.setting("allow", pattern))
}

// Withhold makes Scan refuse the files for which why has an answer, such as "the envFile of prod".
// It is asked for each file on disk, by its real path.
func (t *Tree) Withhold(why func(file string) string) {
	for i := range t.entries {
		if e := &t.entries[i]; e.blob.path != "" {
			e.withheld = why(e.blob.path)
		}
	}
}

// keyErrors names a few keys one by one. Many, as in a vendored library's tests, get one error for each part.
func (g *guard) keyErrors() (errs []error) {
	const few = 3
	for _, keys := range byPart(g.keys) {
		f := keys[0].filter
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
			errs = append(errs, g.refusal(e, "looks like "+kind))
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
