package source

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/fission-krm/fission-krm/internal/text"
)

// Spec says what goes into one archive.
type Spec struct {
	Parts []Part
	// Command is the path, in the archive, of a file that must be executable.
	Command string
	// Lone applies when the only part is a File.
	Lone SingleFile
	// IsBuilt means that a builder installs the dependencies.
	IsBuilt bool
}

// SingleFile says what becomes of a file that is alone in its archive.
type SingleFile int

const (
	// Wrap puts it in a zip, like any other.
	Wrap SingleFile = iota
	// RepackOrWrap repacks a zip, passes a jar as it is, and wraps anything else.
	RepackOrWrap
	// RepackOrPass repacks a zip, and passes anything else as it is.
	RepackOrPass
	// Pass passes it as it is.
	Pass
)

// Part is a directory, a file, or inline files. Paths on disk are absolute.
type Part struct {
	Dir   string
	File  string
	Files map[string]string
	// To is the directory in the archive that the part goes under.
	To string

	// Include and Executable are globs, relative to Dir or to the inside of a zip.
	Include, Executable []string
	// WrittenInclude holds the user's own globs, if Include holds what they matched.
	WrittenInclude []string
	// Optional lets an Include pattern match nothing.
	Optional bool
	// Exclude and Allow are in gitignore syntax. Allow lets secrets through.
	Exclude, Allow []string
	// PatternDir anchors Exclude and Allow at a directory above Dir.
	PatternDir string
	// IgnoreDir is a directory above Dir from which ignore files count.
	IgnoreDir string
}

// Tree is the selected files of one archive, sorted by path.
type Tree struct {
	root     *Root
	entries  []entry
	raw      bool
	size     int64
	omitted  []Omission
	warnings []string
}

// Omission is a path that is left out of an archive. That of a directory ends in a slash.
type Omission struct {
	Path, Reason string
}

type entry struct {
	path   string // in the archive
	origin string // on disk, as the user knows it; empty for inline files
	member string // inside origin, if that is a zip
	// rel is the path in the part that filter judges.
	rel        string
	filter     *filter
	blob       *blob
	executable bool
	// mustRun means that the file is of no use unless Linux can start it.
	mustRun bool
	allowed bool
	// withheld says why the file is not to ship, if it is not.
	withheld string
}

// Raw reports whether the tree is one file that is delivered as it is.
func (t *Tree) Raw() bool { return t.raw }

// Size returns the sum of the files' sizes.
func (t *Tree) Size() int64 { return t.size }

// PathBytes returns the sum of the lengths of the files' paths.
func (t *Tree) PathBytes() (n int64) {
	for _, e := range t.entries {
		n += int64(len(e.path))
	}
	return n
}

// Len returns the number of files. Scan may still leave out some, by their content.
func (t *Tree) Len() int { return len(t.entries) }

// Content returns a small file by its path in the archive, or nil if there is none that can be read.
func (t *Tree) Content(path string) []byte {
	if i, found := t.search(path); found {
		return t.entries[i].blob.held()
	}
	return nil
}

func (t *Tree) search(path string) (index int, found bool) {
	return slices.BinarySearchFunc(t.entries, path, func(e entry, path string) int {
		return strings.Compare(e.path, path)
	})
}

func (t *Tree) describe(e entry) string {
	switch {
	case e.origin == "":
		return "inline file " + e.path
	case e.member != "":
		return e.member + " in " + t.root.Display(e.origin)
	}
	return t.root.Display(e.origin)
}

// Select finds the files of spec. Selecting every tree before scanning any
// lets them share the reading of common files.
func (r *Root) Select(ctx context.Context, spec Spec) (*Tree, error) {
	s := &selection{Tree: &Tree{root: r}, ctx: ctx}
	for i, part := range spec.Parts {
		s.addPart(part, spec.Lone, i > 0)
	}
	if len(s.errs) == 0 && len(s.entries) == 1 && spec.Lone != Wrap && spec.Parts[0].File != "" {
		s.settleSingleFile(spec)
	}
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if len(s.entries) > MaxFiles { // by its last file
		s.exhausted(s.entries[0].origin)
	}
	slices.SortStableFunc(s.entries, func(a, b entry) int { return strings.Compare(a.path, b.path) })
	s.checkPaths()
	s.checkNodeModules(spec)
	for i := range s.entries {
		e := &s.entries[i]
		e.mustRun = e.path == spec.Command
		e.executable = e.executable || e.mustRun || strings.HasSuffix(e.path, ".sh")
		e.blob.uses.Add(1)
		s.size += e.blob.size
	}
	if s.size > MaxSize {
		s.fail(fmt.Errorf("the files come to %s, over the limit of %s for one archive; "+
			"exclude some, or use a container function", text.Size(s.size), text.Size(MaxSize)))
	}
	if len(s.errs) == 0 && len(s.entries) == 0 {
		where := r.base
		if len(spec.Parts) > 0 {
			where = cmp.Or(spec.Parts[0].Dir, spec.Parts[0].File, where)
		}
		s.fail(fmt.Errorf("%s: %w", r.Display(where), errNoFiles))
	}
	if len(s.errs) > 0 {
		return nil, errors.Join(s.errs...)
	}
	return s.Tree, nil
}

var errNoFiles = errors.New("the archive has no files; check its path, include, exclude and " + ignoreFile)

// maxErrors bounds the problems reported for one archive.
const maxErrors = 25

type selection struct {
	*Tree
	ctx          context.Context
	visited      int
	nodePackages []nodePackage
	errs         []error
}

func (s *selection) fail(err error) {
	if err != nil && len(s.errs) < maxErrors {
		s.errs = append(s.errs, err)
	}
}

func (s *selection) omit(rel string, isDir bool, reason string) {
	if !s.root.Explain {
		return
	}
	if isDir {
		rel += "/"
	}
	s.omitted = append(s.omitted, Omission{rel, reason})
}

func (s *selection) addPart(part Part, single SingleFile, isAdded bool) {
	f, err := newFilter(part)
	if err != nil {
		s.fail(err)
		return
	}
	f.isAdded = isAdded
	before, files := len(s.errs), len(s.entries)
	switch {
	case part.Dir != "":
		s.addDir(part, f)
	case part.File != "":
		s.addFile(part, f, single)
		return // its filters are for the members, if it turns out to be a zip
	default:
		for _, name := range slices.Sorted(maps.Keys(part.Files)) {
			s.addMember(part, f, name, entry{blob: textBlob(part.Files[name])})
		}
	}
	if len(s.errs) == before {
		s.checkUsed(part, f)
		s.checkMeantPatterns(part, f, s.entries[min(files, len(s.entries)):])
	}
}

func (s *selection) checkUsed(part Part, f *filter) {
	if !part.Optional {
		for _, pattern := range f.include.unused() {
			s.fail(fmt.Errorf("include %q matches no file that ships; "+
				"it is relative to dir, and * does not cross a slash as ** does", pattern))
		}
	}
	for _, pattern := range f.executable.unused() {
		s.warnings = append(s.warnings, fmt.Sprintf("executable %q matches no file; correct or remove it", pattern))
	}
}

// addFile puts one file under To. As with cp, To is the file's new name if it looks like one.
func (s *selection) addFile(part Part, f *filter, single SingleFile) {
	b, err := s.root.file(part.File)
	if err != nil {
		s.fail(err)
		return
	}
	name := filepath.Base(part.File)
	target := path.Join(part.To, name)
	looksLikeFile := path.Base(part.To) == name || path.Ext(name) != "" && path.Ext(name) == path.Ext(part.To)
	switch {
	case single != Wrap:
		target = name
	case looksLikeFile && !strings.HasSuffix(part.To, "/"):
		target = path.Clean(part.To)
	}
	s.entries = append(s.entries, entry{
		path: target, rel: name, filter: f, origin: part.File, blob: b,
		executable: f.executable.match(name), allowed: f.allow.match(name, false).Ignored,
	})
}

// addMember adds a file that comes with its whole path: inline, or from a zip.
func (s *selection) addMember(part Part, f *filter, name string, e entry) {
	rel := path.Clean(strings.ReplaceAll(name, `\`, "/"))
	if rel == "." || rel == ".." || strings.HasPrefix(rel, "../") || path.IsAbs(rel) {
		e.path = name
		s.fail(fmt.Errorf("%s is not a path inside the archive; make it relative, without \"..\"", s.describe(e)))
		return
	}
	if reason := f.omitsWithParents(rel, false); reason != "" {
		s.omit(path.Join(part.To, rel), false, reason)
		return
	}
	s.add(part, f, rel, e)
}

// add takes the file at rel in the part, unless a filter leaves it out.
func (s *selection) add(part Part, f *filter, rel string, e entry) {
	e.path, e.rel, e.filter = rel, rel, f
	if part.To != "" {
		e.path = path.Join(part.To, rel)
	}
	reason := f.omits(rel, false)
	if reason == "" && len(f.include.patterns) > 0 && !f.include.match(rel) {
		reason = notIncluded
	}
	if reason != "" {
		s.omit(e.path, false, reason)
		return
	}
	s.fail(s.root.refuseLacking(e.origin))
	e.executable = f.executable.match(rel) || e.executable
	e.allowed = f.allow.match(rel, false).Ignored
	s.entries = append(s.entries, e)
}

const notIncluded = "not matched by include"

// checkPaths refuses what an unpacker would refuse, or silently overwrite.
func (s *selection) checkPaths() {
	for i, e := range s.entries {
		if !utf8.ValidString(e.path) || strings.ContainsRune(e.path, 0) {
			s.fail(fmt.Errorf("the name of %q is not UTF-8 text; rename it", s.describe(e)))
		}
		if strings.Count(e.path, "/") > MaxDepth || len(e.path) > 4096 {
			s.fail(fmt.Errorf("%s is more than %d directories or 4096 bytes deep; shorten the path", s.describe(e),
				MaxDepth))
		}
		if i > 0 && s.entries[i-1].path == e.path {
			s.fail(fmt.Errorf("%s and %s both go to %s in the archive; exclude one, or move it with `to`",
				s.describe(s.entries[i-1]), s.describe(e), e.path))
		}
		// What lies below a path sorts after it, though not always next to it.
		for _, next := range s.entries[i+1:] {
			if !strings.HasPrefix(next.path, e.path) {
				break
			}
			if strings.HasPrefix(next.path[len(e.path):], "/") {
				s.fail(fmt.Errorf("%s goes to %s, which %s needs as a directory; exclude one, or move it with `to`",
					s.describe(e), e.path, s.describe(next)))
				break
			}
		}
	}
}
