package git

import (
	"path"
	"path/filepath"
	"strings"

	"github.com/git-pkgs/gitignore"
)

// IsUntracked reports whether the checkout has an index, and that does not list a file.
func (f *Finder) IsUntracked(file string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	c := f.directory(filepath.Dir(file)).checkout
	_, isTracked := c.find(file)
	return c.hasIndex && !isTracked
}

// Ignores reports whether `git add` would skip a file, which need not exist. Where there is no index,
// the rules alone decide.
func (f *Finder) Ignores(file string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.directory(filepath.Dir(file))
	_, isTracked := d.checkout.find(file)
	return !isTracked && f.rulesFor(d).MatchPath(d.checkout.name(file), false)
}

// AnyName stands for a file that no rule names, and that so is ignored only by a wildcard.
const AnyName = "fission-krm-any-name"

// IgnoresAllOf reports whether Git ignores a directory as a whole: by its name, as in dist/, or by a rule
// such as dist/*, with nothing tracked in it but a .gitkeep or the like.
func (f *Finder) IgnoresAllOf(dir string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.directory(dir)
	if d.parent != nil && f.rulesFor(d.parent).MatchPath(d.parent.checkout.name(dir), true) {
		return true
	}
	probe := d.checkout.name(filepath.Join(dir, AnyName))
	below := strings.TrimSuffix(probe, AnyName)
	for _, e := range d.checkout.from(below) {
		if !strings.HasPrefix(e.Name, below) {
			break
		}
		if !strings.HasPrefix(path.Base(e.Name), ".") {
			return false
		}
	}
	return f.rulesFor(d).MatchPath(probe, false)
}

// rulesFor returns the checkout's rules, with those from its top down to a directory. Later ones outrank earlier ones.
func (f *Finder) rulesFor(d *directory) *gitignore.Matcher {
	c := d.checkout
	if d.hasRules {
		return c.rules
	}
	if d.path == c.top {
		c.rules = f.outerRules(c)
	} else {
		f.rulesFor(d.parent)
	}
	// Git skips a bad line, and so does the matcher.
	c.rules.AddPatterns([]byte(readText(filepath.Join(d.path, ".gitignore"))), c.name(d.path))
	d.hasRules = true
	return c.rules
}

// outerRules returns the rules that are not in the work tree: the user's own, and the repository's info/exclude.
func (f *Finder) outerRules(c *checkout) *gitignore.Matcher {
	if c.gitDir == "" || f.Ceiling != "" {
		return gitignore.New("")
	}
	rules := gitignore.New(c.gitDir) // given a directory, it reads the user's excludes
	shared := joinUnlessAbsolute(c.gitDir, readText(filepath.Join(c.gitDir, "commondir")))
	rules.AddPatterns([]byte(readText(filepath.Join(shared, "info", "exclude"))), "")
	return rules
}
