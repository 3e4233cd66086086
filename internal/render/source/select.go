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

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Spec says what goes into one archive.
type Spec struct {
	Parts []Part
	// Command is the path, in the archive, of a file that must be executable.
	Command string
	// Lone applies when the only part is a File.
	Lone SingleFile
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
	// ConfigDir is the directory of the config. If it is above Dir, ignore files count from there.
	ConfigDir string
	// IsBuild means that File is what a builder has made. That ships as it is, so nothing in it is left out.
	IsBuild bool
}

// Tree is the selected files of one archive, sorted by path.
type Tree struct {
	root     *Root
	entries  []Entry
	links    []Directory
	raw      bool
	size     int64
	omitted  []Omission
	warnings []string
}

// Omission is a path that is left out of an archive. That of a directory ends in a slash.
type Omission struct {
	Path, Reason string
}

// Directory is one that an archive has through a link.
type Directory struct {
	// Path is in the archive, InPart in the part that Filter judges, and RealDir on disk.
	Path, InPart, RealDir string
	Filter                *Filter
}

// Entry is a file that has been selected.
type Entry struct {
	Path   string // in the archive
	Origin string // on disk, as the user knows it; empty for inline files
	Member string // inside Origin, if that is a zip
	// InPart is the path in the part that Filter judges.
	InPart string
	Filter *Filter
	// IsAllowed means that the part's `allow` names the file.
	IsAllowed bool

	blob       *blob
	executable bool
}

// RealPath returns where the file is on disk, without links. It is "" for an inline file, or a zip's member.
func (e *Entry) RealPath() string { return e.blob.path }

// Root returns the root that the files are read from.
func (t *Tree) Root() *Root { return t.root }

// Links returns the directories that the archive has through links.
func (t *Tree) Links() []Directory { return t.links }

// Below returns the files below a directory of the archive, which is "" or "." for its top.
func (t *Tree) Below(dir string) []Entry {
	if dir == "" || dir == "." {
		return t.entries
	}
	start, _ := t.search(dir + "/")
	end, _ := t.search(dir + "0") // which sorts next after the slash
	return t.entries[start:end]
}

// Names returns those of the files and directories in a directory of the archive.
func (t *Tree) Names(dir string) (names []string) {
	for rest := t.Below(dir); len(rest) > 0; {
		name, _, isDir := strings.Cut(strings.TrimPrefix(rest[0].Path, dir+"/"), "/")
		names = append(names, name)
		if isDir {
			rest = rest[len(t.Below(path.Join(dir, name))):]
		} else {
			rest = rest[1:]
		}
	}
	return names
}

// Raw reports whether the tree is one file that is delivered as it is.
func (t *Tree) Raw() bool { return t.raw }

// Size returns the sum of the files' sizes.
func (t *Tree) Size() int64 { return t.size }

// PathBytes returns the sum of the lengths of the files' paths.
func (t *Tree) PathBytes() (n int64) {
	for _, e := range t.entries {
		n += int64(len(e.Path))
	}
	return n
}

// Len returns the number of files. Scan may still leave out some, by their content.
func (t *Tree) Len() int { return len(t.entries) }

// Content returns a small file by its path in the archive, or nil if there is none that can be read.
func (t *Tree) Content(path string) []byte {
	if e := t.Entry(path); e != nil {
		return e.blob.held()
	}
	return nil
}

// Entry returns a file by its path in the archive, or nil.
func (t *Tree) Entry(path string) *Entry {
	if i, found := t.search(path); found {
		return &t.entries[i]
	}
	return nil
}

// Put gives a file other content than it has on disk, or adds it to a part. Call it before any Scan.
func (t *Tree) Put(path, content string, part *Filter) {
	i, found := t.search(path)
	if !found {
		t.entries = slices.Insert(t.entries, i, Entry{Path: path, InPart: path, Filter: part, blob: textBlob("")})
	}
	e, put := &t.entries[i], textBlob(content)
	put.path = e.blob.path // so that it is still judged by what Git says of it
	t.size, e.blob = t.size+put.size-e.blob.size, put
}

func (t *Tree) search(path string) (index int, found bool) {
	return slices.BinarySearchFunc(t.entries, path, func(e Entry, path string) int {
		return strings.Compare(e.Path, path)
	})
}

// Describe names a file for a message.
func (t *Tree) Describe(e *Entry) string {
	switch {
	case e.Origin == "":
		return "inline file " + e.Path
	case e.Member != "":
		return e.Member + " in " + t.root.Display(e.Origin)
	}
	return t.root.Display(e.Origin)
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
		s.exhausted(s.entries[0].Origin)
	}
	slices.SortStableFunc(s.entries, func(a, b Entry) int { return strings.Compare(a.Path, b.Path) })
	s.checkPaths()
	for i := range s.entries {
		e := &s.entries[i]
		e.executable = e.executable || e.Path == spec.Command || strings.HasSuffix(e.Path, ".sh")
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

// MaxErrors bounds the problems reported for one archive.
const MaxErrors = 25

type selection struct {
	*Tree
	ctx     context.Context
	visited int
	errs    []error
}

func (s *selection) fail(err error) {
	if err != nil && len(s.errs) < MaxErrors {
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
	f.IsAdded = isAdded
	before, files := len(s.errs), len(s.entries)
	switch {
	case part.Dir != "":
		s.addDir(part, f)
	case part.File != "":
		s.addFile(part, f, single)
		return // its filters are for the members, if it turns out to be a zip
	default:
		for _, name := range slices.Sorted(maps.Keys(part.Files)) {
			s.addMember(part, f, name, Entry{blob: textBlob(part.Files[name])})
		}
	}
	if len(s.errs) == before {
		s.checkUsed(part, f)
		s.checkMeantPatterns(part, f, s.entries[min(files, len(s.entries)):])
	}
}

func (s *selection) checkUsed(part Part, f *Filter) {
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
func (s *selection) addFile(part Part, f *Filter, single SingleFile) {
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
	s.entries = append(s.entries, Entry{
		Path: target, InPart: name, Filter: f, Origin: part.File, blob: b,
		executable: f.executable.match(name), IsAllowed: f.allow.match(name, false).Ignored,
	})
}

// addMember adds a file that comes with its whole path: inline, or from a zip.
func (s *selection) addMember(part Part, f *Filter, name string, e Entry) {
	rel := path.Clean(strings.ReplaceAll(name, `\`, "/"))
	if rel == "." || rel == ".." || strings.HasPrefix(rel, "../") || path.IsAbs(rel) {
		e.Path = name
		s.fail(fmt.Errorf("%s is not a path inside the archive; make it relative, without \"..\"", s.Describe(&e)))
		return
	}
	if reason := f.omitsWithParents(rel, false); reason != "" {
		s.omit(path.Join(part.To, rel), false, reason)
		return
	}
	s.add(part, f, rel, e)
}

// add takes the file at rel in the part, unless a filter leaves it out.
func (s *selection) add(part Part, f *Filter, rel string, e Entry) {
	e.Path, e.InPart, e.Filter = rel, rel, f
	if part.To != "" {
		e.Path = path.Join(part.To, rel)
	}
	reason := f.omits(rel, false)
	if reason == "" && len(f.include.patterns) > 0 && !f.include.match(rel) {
		reason = notIncluded
	}
	if reason != "" {
		s.omit(e.Path, false, reason)
		return
	}
	s.fail(s.root.refuseLacking(e.Origin))
	e.executable = f.executable.match(rel) || e.executable
	e.IsAllowed = f.allow.match(rel, false).Ignored
	s.entries = append(s.entries, e)
}

const notIncluded = "not matched by include"

// checkPaths refuses what an unpacker would refuse, or silently overwrite.
func (s *selection) checkPaths() {
	for i, e := range s.entries {
		if !utf8.ValidString(e.Path) || strings.ContainsRune(e.Path, 0) {
			s.fail(fmt.Errorf("the name of %q is not UTF-8 text; rename it", s.Describe(&e)))
		}
		if strings.Count(e.Path, "/") > MaxDepth || len(e.Path) > 4096 {
			s.fail(fmt.Errorf("%s is more than %d directories or 4096 bytes deep; shorten the path", s.Describe(&e),
				MaxDepth))
		}
		if i > 0 && s.entries[i-1].Path == e.Path {
			s.fail(fmt.Errorf("%s and %s both go to %s in the archive; exclude one, or move it with `to`",
				s.Describe(&s.entries[i-1]), s.Describe(&e), e.Path))
		}
		// What lies below a path sorts after it, though not always next to it.
		for _, next := range s.entries[i+1:] {
			if !strings.HasPrefix(next.Path, e.Path) {
				break
			}
			if strings.HasPrefix(next.Path[len(e.Path):], "/") {
				s.fail(fmt.Errorf("%s goes to %s, which %s needs as a directory; exclude one, or move it with `to`",
					s.Describe(&e), e.Path, s.Describe(&next)))
				break
			}
		}
	}
}
