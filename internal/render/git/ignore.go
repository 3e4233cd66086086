package git

import (
	"cmp"
	"context"
	"os"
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
	return !isTracked && f.rulesFor(d).match(d.checkout.name(file), false)
}

// AnyName stands for a file that no rule names, and that so is ignored only by a wildcard.
const AnyName = "fission-krm-any-name"

// IgnoresAllOf reports whether Git ignores a directory as a whole: by its name, as in dist/, or by a rule
// such as dist/*, with nothing tracked in it but a .gitkeep or the like.
func (f *Finder) IgnoresAllOf(dir string) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.directory(dir)
	if d.parent != nil && f.rulesFor(d.parent).match(d.parent.checkout.name(dir), true) {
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
	return f.rulesFor(d).match(probe, false)
}

// rulesFor returns the checkout's rules, with those from its top down to a directory. Later ones outrank earlier ones.
func (f *Finder) rulesFor(d *directory) rules {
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
	c.rules.add(readText(filepath.Join(d.path, ".gitignore")), c.name(d.path))
	d.hasRules = true
	return c.rules
}

// outerRules returns the rules that are not in the work tree: those of core.excludesFile, and of info/exclude.
func (f *Finder) outerRules(c *checkout) rules {
	outer := rules{matcher: gitignore.New("")}
	if c.gitDir == "" || f.Ceiling != "" {
		return outer
	}
	home, _ := os.UserHomeDir() // without one, there is no such file
	excludes := filepath.Join(cmp.Or(os.Getenv("XDG_CONFIG_HOME"), filepath.Join(home, ".config")), "git", "ignore")
	// Only Git knows which of its many files of settings apply. Without the program, none do.
	setting := func(kind, name string) (string, error) {
		return Repository{Dir: c.top}.run(context.Background(), "config", "--type="+kind, "--get", name)
	}
	if named, err := setting("path", "core.excludesFile"); err == nil {
		excludes = joinUnlessAbsolute(c.top, named)
	}
	ignoresCase, _ := setting("bool", "core.ignoreCase")
	outer.ignoresCase = ignoresCase == "true"
	excludes, _ = filepath.EvalSymlinks(excludes) // Git follows a link to this one, if it is there
	outer.add(readText(excludes), "")
	shared := joinUnlessAbsolute(c.gitDir, readText(filepath.Join(c.gitDir, "commondir")))
	outer.add(readText(filepath.Join(shared, "info", "exclude")), "")
	return outer
}

// rules are those of one checkout.
type rules struct {
	matcher     *gitignore.Matcher
	ignoresCase bool
}

func (r rules) add(patterns, dir string) {
	r.matcher.AddPatterns([]byte(r.fold(patterns)), r.fold(dir))
}

func (r rules) match(name string, isDir bool) bool { return r.matcher.MatchPath(r.fold(name), isDir) }

func (r rules) fold(s string) string {
	if r.ignoresCase {
		return strings.ToLower(s)
	}
	return s
}
