package source

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/fission-krm/fission-krm/internal/render/git"
)

// This file refuses to take for deleted what a checkout only lacks.

// gaps returns what the checkout lacks at, below or above a real directory.
func (r *Root) gaps(dir string) ([]git.Gap, error) {
	if r.git == nil || r.Lacking != nil {
		return nil, nil
	}
	return r.git.Gaps(dir)
}

func (r *Root) gapError(gap git.Gap) error {
	name := r.Display(gap.Path)
	switch gap.Cause {
	case git.Sparse:
		return fmt.Errorf("%s is in Git, and this sparse checkout lacks it; run `git sparse-checkout disable`, "+
			"or add it to the checkout", name)
	case git.LinkAsText:
		return fmt.Errorf("%s is a symbolic link in Git, and this checkout has only the link's text; "+
			"clone again with `git clone -c core.symlinks=true`, or exclude it and ship its target with `add`", name)
	}
	return fmt.Errorf("%s is a Git submodule that is not checked out; run `git submodule update --init --recursive`, "+
		"or turn on submodules where the repository is checked out, or list it in %s. "+
		"If .gitmodules does not name it, commit its files in its place", name, ignoreFile)
}

// CheckNotLacking fails if Git has a file in a real directory, and the checkout does not have it as it is there.
func (r *Root) CheckNotLacking(file string) error { return r.refuseGapAt(file, false) }

// refuseGapAt fails for a real path that exists, but not as it is in Git.
func (r *Root) refuseGapAt(target string, isDir bool) error {
	dir := target
	if !isDir {
		dir = filepath.Dir(target)
	}
	gaps, err := r.gaps(dir)
	i := slices.IndexFunc(gaps, func(gap git.Gap) bool { return gap.Path == target })
	if i >= 0 && !isDir {
		return r.gapError(gaps[i])
	}
	return err
}

// refuseMissingGap fails for a path that does not exist, if Git has it.
func (r *Root) refuseMissingGap(p string) error {
	for up := filepath.Dir(p); up != filepath.Dir(up); up = filepath.Dir(up) {
		if target, err := r.store.realPath(up); err == nil {
			gaps, err := r.gaps(filepath.Join(target, p[len(up):]))
			if len(gaps) > 0 {
				return r.gapError(gaps[0])
			}
			return err
		}
	}
	return nil
}

// gapInWalk is a gap, with its slash-separated path from the start of a walk.
type gapInWalk struct {
	git.Gap
	rel string
}

func (r *Root) gapsBelow(dir *place) (found []gapInWalk, _ error) {
	gaps, err := r.gaps(dir.target)
	for _, gap := range gaps {
		rel := dir.rel
		if within(dir.target, gap.Path) {
			rel += strings.TrimPrefix(filepath.ToSlash(gap.Path[len(dir.target):]), "/")
		}
		found = append(found, gapInWalk{gap, strings.TrimSuffix(rel, "/")})
	}
	return found, err
}

// refuseGaps fails for each gap that would ship, other than those that the walk will meet further down.
// It returns the entries that are not gaps themselves.
func (s *selection) refuseGaps(f *Filter, dir *place, entries []fs.DirEntry) []fs.DirEntry {
	gaps, err := s.root.gapsBelow(dir)
	s.fail(err)
	for _, gap := range gaps {
		first, _, _ := strings.Cut(strings.TrimPrefix(gap.rel, dir.rel), "/")
		i, isThere := findEntry(entries, first)
		if isThere && entries[i].IsDir() && len(gap.rel) >= len(dir.rel) {
			continue
		}
		if isThere && gap.Cause == git.LinkAsText {
			entries = slices.Delete(slices.Clone(entries), i, i+1)
		}
		if f.wouldShip(gap) {
			s.fail(s.root.gapError(gap.Gap))
		}
	}
	return entries
}

func (f *Filter) wouldShip(gap gapInWalk) bool {
	switch {
	case gap.rel == "":
		return true
	case path.Base(gap.rel) == ignoreFile: // it decides what ships
		return path.Dir(gap.rel) == "." || f.omitsWithParents(path.Dir(gap.rel), true) == ""
	case f.omitsWithParents(gap.rel, gap.MayBeDir) != "":
		return false
	case gap.MayBeDir:
		return f.include.reaches(gap.rel)
	}
	return len(f.include.patterns) == 0 || f.include.match(gap.rel)
}

// wouldMatch returns what the glob would have matched, or looked into, if the checkout had a gap's path.
func (g *globbing) wouldMatch(gap gapInWalk) (rel string, does bool) {
	names := strings.Split(gap.rel, "/")
	if slices.ContainsFunc(names, func(name string) bool { return name != "" && isLitter(name) }) {
		return "", false
	}
	for i := range names {
		isFile := i == len(names)-1 && !gap.MayBeDir
		if rel := path.Join(names[:i+1]...); doublestar.MatchUnvalidated(g.pattern, rel) && (!isFile || !g.dirsOnly) {
			return rel, true
		}
	}
	isDeepEnough := strings.Contains(g.pattern, "**") || len(names) <= strings.Count(g.pattern, "/")+1
	return gap.rel, gap.MayBeDir && isDeepEnough && reaches(g.pattern, gap.rel)
}

// refuseGaps fails for a gap that hides a match, unless an ignore file leaves that out.
func (g *globbing) refuseGaps(dir, pattern string, top *place) error {
	var hidden []Match
	causes := map[string]git.Gap{}
	for _, gap := range g.gaps {
		rel, wouldMatch := g.wouldMatch(gap)
		match := Match{filepath.Join(top.shown, rel), rel != gap.rel || gap.MayBeDir}
		// A directory that is there in part is walked later, with its own exclude.
		isMatched := rel != gap.rel && slices.Contains(g.matches, match)
		_, isKnown := causes[match.Path]
		if wouldMatch && !isKnown && !isMatched &&
			(!isHidden(rel) || isHidden(pattern)) {
			hidden, causes[match.Path] = append(hidden, match), gap.Gap
		}
	}
	hidden, err := g.root.Unignored(dir, hidden)
	if len(hidden) > 0 {
		return g.root.gapError(causes[hidden[0].Path])
	}
	return err
}
