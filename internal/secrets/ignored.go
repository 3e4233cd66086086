package secrets

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fission-krm/fission-krm/internal/git"
	"github.com/fission-krm/fission-krm/internal/source"
	"github.com/fission-krm/fission-krm/internal/text"
)

// This file keeps what Git ignores out of archives, unless it is meant to ship.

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
	root *source.Root
	// shipsWhole remembers, for a real directory and a part, that all below it ships.
	shipsWhole map[folderOfPart]bool
	refused    []*source.Entry
}

type folderOfPart struct {
	dir    string
	filter *source.Filter
}

// judge reports whether Git ignores a file, and notes it if the config does not mean it to ship.
func (g *ignoredFiles) judge(e *source.Entry) (isIgnored bool) {
	finder, file := g.root.Git(), e.RealPath()
	if e.Member != "" {
		file = e.Origin
	}
	switch {
	case finder == nil || file == "" || !finder.IsUntracked(file):
		return false
	case g.isInShippedFolder(filepath.Dir(file), e.Filter):
		return true
	case !finder.Ignores(file):
		return false
	case !e.IsAllowed && !e.Filter.IsOfFile && !g.isIncludedByName(e):
		g.refused = append(g.refused, e)
	}
	return true
}

// isInShippedFolder reports whether dir is in an ignored folder: the part's own, or one of dependencies or output.
func (g *ignoredFiles) isInShippedFolder(dir string, f *source.Filter) bool {
	key := folderOfPart{dir, f}
	ships, isKnown := g.shipsWhole[key]
	if isKnown || !g.root.Holds(dir) {
		return ships
	}
	isCandidate := dir == f.RealDir || isDependenciesOrOutput(filepath.Base(dir))
	ships = isCandidate && g.root.Git().IgnoresAllOf(dir) ||
		dir != filepath.Dir(dir) && g.isInShippedFolder(filepath.Dir(dir), f)
	g.shipsWhole[key] = ships
	return ships
}

// isIncludedByName reports whether an include asks for an ignored file. It does if it names the file or an ignored
// folder above it, or if Git ignores all that its wildcard could match, as with *.js beside TypeScript.
func (g *ignoredFiles) isIncludedByName(e *source.Entry) bool {
	finder := g.root.Git()
	for _, written := range e.Filter.WrittenIncludes {
		for _, pattern := range source.ExpandBraces(written) {
			for rel, p := e.InPart, e.Origin; rel != "."; rel, p = path.Dir(rel), filepath.Dir(p) {
				name := path.Base(pattern)
				switch {
				case !doublestar.MatchUnvalidated(pattern, rel):
				case strings.Trim(name, "*") == "":
					if finder.IgnoresAllOf(filepath.Dir(p)) {
						return true
					}
				case rel != e.InPart:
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
			rel, p, slash := e.InPart, e.Origin, ""
			for path.Dir(rel) != "." && g.root.Git().IgnoresAllOf(filepath.Dir(p)) {
				rel, p, slash = path.Dir(rel), filepath.Dir(p), "/"
			}
			pattern := e.Filter.Pattern(rel + slash)
			if len(patterns) < source.MaxErrors && !slices.Contains(patterns, pattern) {
				names, patterns = append(names, g.root.Display(p)+slash), append(patterns, pattern)
			}
		}
		f := entries[0].Filter
		errs = append(errs, fmt.Errorf("%s would ship although Git ignores it, so no review has seen it; "+
			"leave it out with %s, or ship it with %s", text.List(names), f.Setting("exclude", patterns...),
			f.Setting("allow", patterns...)))
	}
	return errs
}

// byPart groups entries by the part that they come from.
func byPart(entries []*source.Entry) (groups [][]*source.Entry) {
	for _, e := range entries {
		i := slices.IndexFunc(groups, func(group []*source.Entry) bool { return group[0].Filter == e.Filter })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], e)
	}
	return groups
}
