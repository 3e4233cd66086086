package source

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fission-krm/fission-krm/internal/git"
	"github.com/fission-krm/fission-krm/internal/text"
)

// This file keeps what Git ignores out of archives, unless it is meant to ship.

// IsGitIgnored reports whether Git leaves out the file at the absolute path p, or the one that it links to.
// In a copy that has no index, nothing is ignored.
func (r *Root) IsGitIgnored(p string) bool {
	return r.git != nil && r.Lacking == nil && slices.ContainsFunc(r.realNames(p), func(name string) bool {
		return r.git.IsUntracked(name) && r.git.Ignores(name)
	})
}

// MayBeGitIgnored is IsGitIgnored, but where there is no index, the rules alone decide.
func (r *Root) MayBeGitIgnored(p string) bool {
	return r.git != nil && slices.ContainsFunc(r.realNames(p), r.git.Ignores)
}

// realNames returns p, and what it leads to if that is another path.
func (r *Root) realNames(p string) []string {
	if target, err := r.store.realPath(p); err == nil && target != p {
		return []string{p, target}
	}
	return []string{p}
}

// isDependenciesOrOutput reports whether a folder of this name is where tools put what code needs to run.
func isDependenciesOrOutput(name string) bool {
	switch strings.ToLower(name) {
	case "node_modules", "bower_components", "jspm_packages", ".yarn", "vendor", "deps", "packages", "site-packages",
		".python_packages", "__pypackages__", "dist", "build", "_build", "out", "output", "target", "bin", "obj", "lib",
		"libs", "publish", ".next", ".nuxt", ".output", ".svelte-kit":
		return true
	}
	return strings.HasSuffix(name, ".dist-info") || strings.HasSuffix(name, ".egg-info")
}

// ignoredFiles judges the files of one scan that Git does not track.
type ignoredFiles struct {
	*Tree
	// shipsWhole remembers, for a real directory and a part, that all below it ships.
	shipsWhole map[folderOfPart]bool
	refused    []entry
}

type folderOfPart struct {
	dir    string
	filter *filter
}

// judge reports whether Git ignores a file, and notes it if the config does not mean it to ship.
func (g *ignoredFiles) judge(e entry) (isIgnored bool) {
	finder, file := g.root.git, e.blob.path
	if e.member != "" {
		file = e.origin
	}
	switch {
	case finder == nil || g.root.Lacking != nil || file == "" || !finder.IsUntracked(file):
		return false
	case g.isInShippedFolder(filepath.Dir(file), e.filter):
		return true
	case !finder.Ignores(file):
		return false
	case !e.allowed && !e.filter.isOfFile && !g.isIncludedByName(e):
		g.refused = append(g.refused, e)
	}
	return true
}

// isInShippedFolder reports whether dir is in an ignored folder: the part's own, or one of dependencies or output.
func (g *ignoredFiles) isInShippedFolder(dir string, f *filter) bool {
	key := folderOfPart{dir, f}
	ships, isKnown := g.shipsWhole[key]
	if isKnown || !within(g.root.dir, dir) {
		return ships
	}
	isCandidate := dir == f.realDir || isDependenciesOrOutput(filepath.Base(dir))
	ships = isCandidate && g.root.git.IgnoresAllOf(dir) ||
		dir != filepath.Dir(dir) && g.isInShippedFolder(filepath.Dir(dir), f)
	g.shipsWhole[key] = ships
	return ships
}

// isIncludedByName reports whether an include asks for an ignored file. It does if it names the file or an ignored
// folder above it, or if Git ignores all that its wildcard could match, as with *.js beside TypeScript.
func (g *ignoredFiles) isIncludedByName(e entry) bool {
	finder := g.root.git
	for _, written := range e.filter.writtenIncludes {
		for _, pattern := range expandBraces(written) {
			for rel, p := e.rel, e.origin; rel != "."; rel, p = path.Dir(rel), filepath.Dir(p) {
				name := path.Base(pattern)
				switch {
				case !doublestar.MatchUnvalidated(pattern, rel):
				case strings.Trim(name, "*") == "":
					if finder.IgnoresAllOf(filepath.Dir(p)) {
						return true
					}
				case rel != e.rel:
					if finder.IgnoresAllOf(p) {
						return true
					}
				case !strings.Contains(name, "*"),
					finder.Ignores(filepath.Join(filepath.Dir(p), strings.ReplaceAll(name, "*", git.AnyName))):
					return true
				}
			}
		}
	}
	return false
}

// errors gives one error for each part, which names each file, or the ignored folder that it is in.
func (g *ignoredFiles) errors() (errs []error) {
	for _, entries := range byPart(g.refused) {
		var names, patterns []string
		for _, e := range entries {
			rel, p, slash := e.rel, e.origin, ""
			for path.Dir(rel) != "." && g.root.git.IgnoresAllOf(filepath.Dir(p)) {
				rel, p, slash = path.Dir(rel), filepath.Dir(p), "/"
			}
			pattern := e.filter.pattern(rel + slash)
			if len(patterns) < maxErrors && !slices.Contains(patterns, pattern) {
				names, patterns = append(names, g.root.Display(p)+slash), append(patterns, pattern)
			}
		}
		f := entries[0].filter
		errs = append(errs, fmt.Errorf("%s would ship although Git ignores it, so no review has seen it; "+
			"leave it out with %s, or ship it with %s", text.List(names), f.setting("exclude", patterns...),
			f.setting("allow", patterns...)))
	}
	return errs
}

// byPart groups entries by the part that they come from.
func byPart(entries []entry) (groups [][]entry) {
	for _, e := range entries {
		i := slices.IndexFunc(groups, func(group []entry) bool { return group[0].filter == e.filter })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], e)
	}
	return groups
}
