package secrets

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fission-krm/fission-krm/internal/render/git"
	"github.com/fission-krm/fission-krm/internal/render/source"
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
	case !e.IsAllowed && !e.Filter.IsOfFile && !g.isIncludedByName(e) && !g.isBroughtBack(e) && !g.isCompiled(file):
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

// isCompiled reports whether an ignored file is what a build has made: in a folder of output that Git ignores only by
// the kinds of its files, or beside its TypeScript. One that a rule singles out, such as settings.local.js, is not.
func (g *ignoredFiles) isCompiled(file string) bool {
	finder := g.root.Git()
	dir, name := filepath.Dir(file), filepath.Base(file)
	kind := compiledPattern().FindString(name)
	if kind == "" || !finder.Ignores(filepath.Join(dir, git.AnyName+kind)) {
		return false
	}
	for _, extension := range []string{".ts", ".tsx", ".mts", ".cts"} {
		if original := strings.TrimSuffix(name, kind) + extension; g.root.Has(dir, original) {
			return !finder.Ignores(filepath.Join(dir, original))
		}
	}
	for ; g.root.Holds(filepath.Dir(dir)) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if isDependenciesOrOutput(filepath.Base(dir)) {
			return true
		}
	}
	return false
}

var compiledPattern = lazyPattern(`(\.([cm]?js|d\.[cm]?ts|css))(\.map)?$|` +
	`\.(html|tsbuildinfo|wasm|node|so|dll|pdb|exe|class|jar|pyc|pyd)$`)

// isBroughtBack reports whether exclude has "!" and the very path of an ignored folder above a file. Unlike allow,
// that lets no secret in the folder through.
func (g *ignoredFiles) isBroughtBack(e *source.Entry) bool {
	for rel, p := path.Dir(e.InPart), filepath.Dir(e.Origin); rel != "."; rel, p = path.Dir(rel), filepath.Dir(p) {
		if e.Filter.BringsBack(rel) && g.root.Git().IgnoresAllOf(p) {
			return true
		}
	}
	return false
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

// errors gives one error for each part that has ignored files, and one for its ignored folders. Each names them all.
func (g *ignoredFiles) errors() (errs []error) {
	for _, entries := range byPart(g.refused, func(e *source.Entry) *source.Filter { return e.Filter }) {
		var files, folders []ignoredPath
		for _, e := range entries {
			rel, p := e.InPart, e.Origin
			for path.Dir(rel) != "." && g.root.Git().IgnoresAllOf(filepath.Dir(p)) {
				rel, p = path.Dir(rel), filepath.Dir(p)
			}
			folder := ignoredPath{g.root.Display(p) + "/", e.Filter.Pattern(rel + "/")}
			switch {
			case rel == e.InPart && len(files) < mostNamed:
				files = append(files, ignoredPath{g.root.Display(p), e.Filter.Pattern(rel)})
			case rel != e.InPart && len(folders) < mostNamed && !slices.Contains(folders, folder):
				folders = append(folders, folder)
			}
		}
		f := entries[0].Filter
		errs = append(errs, refuseIgnored(f, files, "allow", ""), refuseIgnored(f, folders, "exclude", "!"))
	}
	return errs
}

type ignoredPath struct{ shown, pattern string }

// refuseIgnored advises shipping the paths with a field, in which each has a sign before it.
func refuseIgnored(f *source.Filter, paths []ignoredPath, field, sign string) error {
	if len(paths) == 0 {
		return nil
	}
	var names, patterns, shipping []string
	for _, p := range paths {
		names, patterns = append(names, p.shown), append(patterns, p.pattern)
		shipping = append(shipping, sign+p.pattern)
	}
	return fmt.Errorf("%s would ship although Git ignores it, so no review has seen it; leave it out with %s, or ship "+
		"it with %s", strings.Join(names, ", "), f.Setting("exclude", patterns...), f.Setting(field, shipping...))
}

// byPart groups files by the part that they come from.
func byPart[File any](files []File, partOf func(File) *source.Filter) (groups [][]File) {
	for _, file := range files {
		i := slices.IndexFunc(groups, func(group []File) bool { return partOf(group[0]) == partOf(file) })
		if i < 0 {
			i, groups = len(groups), append(groups, nil)
		}
		groups[i] = append(groups[i], file)
	}
	return groups
}
