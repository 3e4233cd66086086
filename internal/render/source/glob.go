package source

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
)

// Match is a file or directory that a glob matches.
type Match struct {
	// Path is absolute.
	Path  string
	IsDir bool
}

// Glob returns what pattern matches below dir, in order, less what archives
// leave out by default, and directories that hold nothing else. A pattern that ends in a slash matches
// only directories.
func (r *Root) Glob(dir, pattern string) ([]Match, error) {
	g := globbing{root: r, dirsOnly: strings.HasSuffix(pattern, "/")}
	base, rest := doublestar.SplitPattern(path.Clean(pattern))
	g.pattern = rest
	if !doublestar.ValidatePattern(rest) {
		return nil, fmt.Errorf("%q is not a valid glob; close its brackets and braces", pattern)
	}
	if rest == "." || rest == ".." {
		base, g.pattern = path.Join(base, rest), ""
	}
	top, err := r.start(r.Join(dir, base))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case g.pattern == "":
		return []Match{{top.shown, true}}, nil
	}
	err = g.walk(top)
	if len(g.matches) == 0 {
		r.missed.Store(true)
	}
	if err == nil {
		err = g.refuseGaps(dir, pattern, top)
	}
	return g.matches, err
}

// Sources is Glob, less what is not meant to be a function of its own: what
// ignore files leave out, and, unless the pattern spells them, __init__.py and names that start with a dot.
func (r *Root) Sources(dir, pattern string) ([]Match, error) {
	matches, err := r.Glob(dir, pattern)
	if err != nil {
		return nil, err
	}
	return r.Unignored(dir, slices.DeleteFunc(matches, func(m Match) bool {
		rel, _ := filepath.Rel(dir, m.Path) // both are absolute
		name := filepath.Base(rel)
		return isHidden(filepath.ToSlash(rel)) && !isHidden(pattern) || name == "__init__.py" &&
			path.Base(pattern) != name
	}))
}

// Unignored removes the matches that the ignore files from the directory top down leave out.
func (r *Root) Unignored(top string, matches []Match) ([]Match, error) {
	s := &selection{Tree: &Tree{root: r}}
	filters := map[string]*Filter{}
	matches = slices.DeleteFunc(matches, func(m Match) bool {
		parent := filepath.Dir(m.Path)
		if m.Path == top { // its parent may be outside the root
			return false
		}
		if filters[parent] == nil {
			filters[parent] = &Filter{ignored: rules{prefix: prefixFrom(top, parent)}}
			s.loadOuterIgnoreFiles(filters[parent], top)
			s.loadIgnoreFileIn(filters[parent], parent, filters[parent].ignored.prefix)
		}
		return filters[parent].omits(filepath.Base(m.Path), m.IsDir) != ""
	})
	return matches, errors.Join(s.errs...)
}

func isHidden(p string) bool {
	return slices.ContainsFunc(strings.Split(p, "/"), func(name string) bool {
		return strings.HasPrefix(name, ".") && name != "." && name != ".."
	})
}

type globbing struct {
	root     *Root
	pattern  string
	dirsOnly bool
	visited  int
	matches  []Match
	gaps     []gapInWalk
}

func (g *globbing) walk(dir *place) error {
	entries, err := g.root.List(dir.target)
	if err != nil {
		return g.root.pathError(dir.shown, err)
	}
	gaps, err := g.root.gapsBelow(dir)
	if err != nil {
		return err
	}
	g.gaps = append(g.gaps, gaps...)
	for _, e := range entries {
		g.visited++
		if g.visited > maxVisited {
			return fmt.Errorf("%q ranges over more than %d files; narrow it", g.pattern, maxVisited)
		}
		if isLitter(e.Name()) || !reaches(g.pattern, dir.rel+e.Name()) {
			continue
		}
		p, mode, err := g.root.child(dir, e)
		if err != nil {
			return err
		}
		if doublestar.MatchUnvalidated(g.pattern, p.rel) && (mode.IsDir() && g.root.holdsFiles(p.target) ||
			!mode.IsDir() && !g.dirsOnly) {
			g.matches = append(g.matches, Match{p.shown, mode.IsDir()})
			if mode.IsRegular() {
				g.root.record(p.shown, asPresent)
			}
		}
		p.rel += "/"
		if !mode.IsDir() || !strings.Contains(g.pattern, "**") && p.depth() > strings.Count(g.pattern, "/") {
			continue
		}
		if p.depth() > MaxDepth {
			return g.root.depthError(p.shown)
		}
		if err := g.walk(&p); err != nil {
			return err
		}
	}
	return nil
}

// holdsFiles is false for a directory that another checkout would not have. It leaves errors to whoever reads it.
func (r *Root) holdsFiles(dir string) bool {
	entries, err := r.List(dir)
	return err != nil || slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
		return !isLitter(e.Name()) && (!e.IsDir() || r.holdsFiles(filepath.Join(dir, e.Name())))
	})
}
