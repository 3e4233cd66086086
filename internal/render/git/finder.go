// Package git holds all that we ask of Git. It never changes a repository.
//
// A Finder reads Git's index and ignore rules, to tell which files Git ignores and which a checkout lacks. It takes a
// copy that has no index, as under Argo CD, to hold only tracked files. All its paths are absolute, and their
// directories are free of links. A Repository runs the git program, for questions about history.
package git

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Finder finds the checkout that each directory belongs to, and remembers it. It is safe for concurrent use.
type Finder struct {
	// Ceiling, if set, is the top of a copy. Nothing outside it is read, and the git program is never started.
	Ceiling string
	// IsLitter reports the names that do not make a submodule's directory count as checked out.
	IsLitter func(name string) bool

	mu          sync.Mutex
	directories map[string]*directory
}

// directory is what Git knows of one directory, which need not exist.
type directory struct {
	parent   *directory
	path     string
	checkout *checkout
	// gaps holds those at, below and above the directory.
	gaps []Gap
	err  error
	// hasRules means that the checkout has read this directory's .gitignore.
	hasRules bool
}

func (f *Finder) directory(path string) *directory {
	if known := f.directories[path]; known != nil {
		return known
	}
	d := &directory{path: path}
	if path != f.Ceiling && path != filepath.Dir(path) {
		d.parent = f.directory(filepath.Dir(path))
	}
	_, notATop := os.Lstat(filepath.Join(path, ".git"))
	switch {
	case notATop == nil:
		d.checkout, d.err = f.open(path)
		d.gaps = f.gapsOf(d.checkout)
	case d.parent == nil:
		d.checkout = &checkout{top: path}
	default:
		d.checkout, d.gaps, d.err = d.parent.checkout, touching(d.parent.gaps, path), d.parent.err
		if d.checkout.isSubmodule(path) { // its files have been copied without their repository
			d.checkout = &checkout{top: path}
		}
	}
	// A clone has an empty directory for a submodule that it lacks.
	d.gaps = append(d.gaps, f.declaredGaps(path, notATop == nil || isInstalled(d.checkout.name(path)))...)
	if f.directories == nil {
		f.directories = map[string]*directory{}
	}
	f.directories[path] = d
	return d
}

// Gaps returns what the checkout lacks at, below or above a directory.
func (f *Finder) Gaps(dir string) ([]Gap, error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	d := f.directory(dir)
	return d.gaps, d.err
}

func touching(gaps []Gap, path string) (found []Gap) {
	for _, gap := range gaps {
		if Within(path, gap.Path) || Within(gap.Path, path) {
			found = append(found, gap)
		}
	}
	return found
}

// Within reports whether path is dir, or is below it.
func Within(dir, path string) bool {
	rest, isBelow := strings.CutPrefix(path, dir)
	const separator = string(filepath.Separator)
	return isBelow && (rest == "" || strings.HasPrefix(rest, separator) || strings.HasSuffix(dir, separator))
}

// readText returns nothing for a file that cannot be read. Like Git, it follows no link.
func readText(path string) string {
	const limit = 64 << 20
	info, err := os.Lstat(path)
	if err != nil || !info.Mode().IsRegular() || info.Size() > limit {
		return ""
	}
	data, _ := os.ReadFile(path)
	return string(text.ToUTF8(data))
}

func (f *Finder) holdsOnlyLitter(entries []fs.DirEntry) bool {
	return !slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return !f.IsLitter(e.Name()) })
}
