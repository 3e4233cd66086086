package source

import (
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/parallel"
)

// place is a directory during a walk.
type place struct {
	rel    string // below the start, slash-separated; empty or ending in a slash
	shown  string // absolute, through any links
	target string // absolute, without links
	parent *place
	info   fs.FileInfo // of the target
}

func (p *place) depth() int { return strings.Count(p.rel, "/") }

// child follows one entry of dir, and returns where it leads and what is there.
func (r *Root) child(dir *place, e fs.DirEntry) (place, fs.FileMode, error) {
	const sep = string(filepath.Separator)
	p := place{rel: dir.rel + e.Name(), target: strings.TrimSuffix(dir.target, sep) + sep + e.Name(), parent: dir}
	p.shown = p.target
	if dir.shown != dir.target {
		p.shown = filepath.Join(dir.shown, e.Name())
	}
	if e.Type()&(fs.ModeSymlink|fs.ModeIrregular) == 0 { // a Windows junction is irregular
		var err error
		if p.info, err = e.Info(); err != nil {
			return p, 0, r.pathError(p.shown, err)
		}
		return p, e.Type(), nil
	}
	link, err := r.follow(p)
	if err != nil {
		return p, 0, err
	}
	p.target, p.info = link.target, link.info
	for up := dir; up != nil && link.info.IsDir(); up = up.parent {
		if within(link.target, up.target) {
			return p, fs.ModeDir, r.loopError(p.shown)
		}
	}
	return p, link.info.Mode().Type(), nil
}

type link struct {
	target string
	info   fs.FileInfo
}

// follow resolves each link once, however many paths lead to it.
func (r *Root) follow(p place) (link, error) {
	r.mu.Lock()
	known, ok := r.links[p.target]
	r.mu.Unlock()
	if ok {
		return known, nil
	}
	target, info, err := r.Resolve(p.shown)
	if err != nil {
		return link{}, err
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.links[p.target] = link{target, info}
	return r.links[p.target], nil
}

func (r *Root) start(dir string) (*place, error) {
	target, info, err := r.Resolve(dir)
	if err != nil {
		return nil, err
	}
	if !info.IsDir() {
		return nil, fmt.Errorf("%s is not a directory; use `file` for a single file", r.Display(dir))
	}
	return &place{shown: dir, target: target}, nil
}

func (s *selection) addDir(part Part, f *Filter) {
	top, err := s.root.start(part.Dir)
	if err != nil {
		s.fail(err)
		return
	}
	f.RealDir = top.target
	s.loadOuterIgnoreFiles(f, part.ConfigDir)
	s.walk(part, f, top)
}

// loadOuterIgnoreFiles adds those of top, and of the directories between it and the filter's own.
func (s *selection) loadOuterIgnoreFiles(f *Filter, top string) {
	for i, c := range "/" + f.ignored.prefix {
		scope := f.ignored.prefix[:i]
		if c == '/' && scope != f.ignored.prefix {
			s.loadIgnoreFileIn(f, filepath.Join(top, scope), scope)
		}
	}
}

func (s *selection) loadIgnoreFileIn(f *Filter, dir, scope string) {
	entries, _ := s.root.List(dir) // a directory above may well be closed to listing
	if hasIgnoreFile(entries) {
		s.loadIgnoreFile(f, filepath.Join(dir, ignoreFile), scope)
	} else if gaps, _ := s.root.gaps(filepath.Join(dir, ignoreFile)); len(gaps) > 0 {
		s.fail(s.root.gapError(gaps[0]))
	}
}

func hasIgnoreFile(sorted []fs.DirEntry) bool {
	_, found := findEntry(sorted, ignoreFile)
	return found
}

func findEntry(sorted []fs.DirEntry, name string) (index int, found bool) {
	return slices.BinarySearchFunc(sorted, name, func(e fs.DirEntry, name string) int {
		return strings.Compare(e.Name(), name)
	})
}

func (s *selection) walk(part Part, f *Filter, dir *place) {
	entries, err := s.root.List(dir.target)
	if err != nil {
		s.fail(s.root.pathError(dir.shown, err))
		return
	}
	if len(entries) == 0 {
		s.root.missed.Store(true)
	}
	if hasIgnoreFile(entries) {
		s.loadIgnoreFile(f, filepath.Join(dir.shown, ignoreFile), f.ignored.prefix+dir.rel)
	}
	entries = s.refuseGaps(f, dir, entries)
	defer s.adviseOnDirectory(f, dir, entries, len(s.errs))
	s.listAhead(f, dir, entries)
	unmatched := 0
	for _, e := range entries {
		if s.exhausted(part.Dir) {
			return
		}
		if rel := dir.rel + e.Name(); !f.include.reaches(rel) {
			unmatched++
			if unmatched <= maxUnmatchedListed {
				s.omit(path.Join(part.To, rel), e.IsDir(), notIncluded)
			}
			continue
		}
		p, mode, err := s.root.child(dir, e)
		if err == nil && e.Type() == fs.ModeSymlink {
			s.adviseOnLink(f, p)
		}
		if err == nil && mode.IsRegular() {
			if s.root.Output == nil || !os.SameFile(p.info, s.root.Output) {
				s.add(part, f, p.rel, Entry{Origin: p.shown, blob: s.root.blob(p.target, p.info)})
			}
			continue
		}
		// What a broken link stands for is unknown, so `name/` excludes it too.
		reason := f.omits(p.rel, mode.IsDir() || err != nil)
		if reason == "" && !mode.IsDir() && len(f.include.patterns) > 0 && !f.include.match(p.rel) && err == nil {
			reason = notIncluded
		}
		switch {
		case reason != "":
			s.omit(path.Join(part.To, p.rel), mode.IsDir(), reason)
		case err != nil:
			s.fail(err)
		case !mode.IsDir():
			s.fail(s.root.irregularError(p.shown, mode))
		case dir.depth() >= MaxDepth:
			s.fail(s.root.depthError(p.shown))
		default:
			if !e.IsDir() {
				s.links = append(s.links, Directory{path.Join(part.To, p.rel), p.rel, p.target, f})
			}
			p.rel += "/"
			s.walk(part, f, &p)
		}
	}
	if more := unmatched - maxUnmatchedListed; more > 0 {
		s.omit(path.Join(part.To, dir.rel, "*"), false, fmt.Sprintf("%d more that are %s", more, notIncluded))
	}
}

// listAhead lists a directory's subdirectories on all cores, if there are many. A listing also measures its files.
func (s *selection) listAhead(f *Filter, dir *place, entries []fs.DirEntry) {
	var names []string
	for _, e := range entries {
		if e.IsDir() && f.include.reaches(dir.rel+e.Name()) && f.omits(dir.rel+e.Name(), true) == "" {
			names = append(names, e.Name())
		}
	}
	if many := 8; len(names) >= many {
		_ = parallel.Each(len(names), func(i int) error { // the walk asks again, and reports errors in order
			if s.ctx.Err() == nil {
				_, _ = s.root.List(filepath.Join(dir.target, names[i]))
			}
			return nil
		})
	}
}

// maxUnmatchedListed is how many entries of one directory are named as not included. With `each`
// over the files of a directory, every archive would otherwise list the files of all the others.
const maxUnmatchedListed = 100

func (r *Root) depthError(p string) error {
	return fmt.Errorf("%s is more than %d directories deep; flatten or exclude it", r.Display(p), MaxDepth)
}

// maxVisited bounds a walk that selects little, such as one through links that fan out.
const maxVisited = 5 * MaxFiles

func (s *selection) exhausted(p string) bool {
	if s.visited > maxVisited {
		return true
	}
	if s.visited%1024 == 0 && s.ctx.Err() != nil {
		s.visited, s.entries = maxVisited+1, nil
		return true
	}
	s.visited++
	if len(s.entries) > MaxFiles || s.visited > maxVisited {
		s.fail(fmt.Errorf("%s has more than %d files, the limit for one archive; "+
			"exclude some, or use a container function", s.root.Display(p), MaxFiles))
		s.visited, s.entries = maxVisited+1, nil
		return true
	}
	return false
}
