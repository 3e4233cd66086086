package source

import (
	"cmp"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"
	"github.com/git-pkgs/gitignore"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

const ignoreFile = ".fissionignore"

// Filter judges the paths of one Part, which are relative to the part and slash-separated.
type Filter struct {
	include, executable globs
	exclude, allow      rules
	ignored             rules // from ignore files
	// WrittenIncludes are the globs of include as the user wrote them, and RealDir is the part's Dir without links.
	WrittenIncludes []string
	RealDir         string
	// mistakes holds the lines of ignore files that do not match what they seem meant to.
	mistakes     []mistake
	usedExcludes map[string]bool
	// IsOfSpecs means that the patterns are set for a whole spec directory.
	IsOfSpecs bool
	// IsOfFile means that the part is one file, and IsAdded that it is not the archive's first.
	IsOfFile, IsAdded bool
	// IsOfBuild is Part.IsBuild.
	IsOfBuild bool
	// ConfigDir is the directory that the paths in the part's config start from.
	ConfigDir string
	// to is where the part goes in the archive.
	to string
}

func newFilter(p Part) (*Filter, error) {
	f := &Filter{IsOfSpecs: p.PatternDir != "", IsOfFile: p.File != "", usedExcludes: map[string]bool{},
		ConfigDir: p.ConfigDir, to: p.To, IsOfBuild: p.IsBuild}
	var errs [4]error
	f.include, errs[0] = newGlobs("include", p.Include)
	f.WrittenIncludes = f.include.patterns
	if p.WrittenInclude != nil {
		f.WrittenIncludes = p.WrittenInclude
	}
	f.executable, errs[1] = newGlobs("executable", p.Executable)
	errs[2] = f.exclude.add(strings.Join(p.Exclude, "\n"), "", "exclude")
	errs[3] = f.allow.add(strings.Join(p.Allow, "\n"), "", "allow")
	f.exclude.prefix = prefixFrom(p.PatternDir, cmp.Or(p.Dir, filepath.Dir(p.File)))
	f.allow.prefix = f.exclude.prefix
	f.ignored.prefix = prefixFrom(p.ConfigDir, p.Dir)
	return f, errors.Join(errs[:]...)
}

// prefixFrom returns the way from top down to dir, with a trailing slash, or "" if there is none.
func prefixFrom(top, dir string) string {
	if top == "" || top == dir || !within(top, dir) {
		return ""
	}
	rel, _ := filepath.Rel(top, dir)
	return filepath.ToSlash(rel) + "/"
}

// omits says why a path is left out, or "" if it is not. exclude has the last
// word over ignore files. What is left out by default comes back only by name,
// in include or as in "!.venv": a broad "!*/" must not let in what differs between machines.
func (f *Filter) omits(rel string, isDir bool) string {
	m := f.exclude.match(rel, isDir)
	if !m.Matched {
		m = f.ignored.match(rel, isDir)
	}
	name := path.Base(rel)
	switch {
	case f.IsOfBuild:
	case m.Ignored && m.Source == "exclude":
		f.usedExcludes[m.Pattern] = true
		return "exclude " + m.Pattern
	case m.Ignored:
		return fmt.Sprintf("%s:%d: %s", m.Source, m.Line, m.Pattern)
	case isLitter(f.to+"/"+rel) && !strings.Contains(m.Pattern, name) && !f.includesByName(name):
		return "left out by default"
	}
	return ""
}

func (f *Filter) includesByName(name string) bool {
	return slices.ContainsFunc(f.WrittenIncludes, func(glob string) bool {
		return slices.Contains(strings.Split(glob, "/"), name)
	})
}

// omitsWithParents is omits for a path whose directories have not been walked.
func (f *Filter) omitsWithParents(rel string, isDir bool) string {
	for i, c := range rel {
		if c != '/' {
			continue
		}
		if reason := f.omits(rel[:i], true); reason != "" {
			return reason
		}
	}
	return f.omits(rel, isDir)
}

// Excludes reports whether `exclude` or an ignore file leaves out a directory.
func (f *Filter) Excludes(dir string) bool { return f.omitsWithParents(dir, true) != "" }

// BringsBack reports whether `exclude` has a "!" with the very path of a directory.
func (f *Filter) BringsBack(dir string) bool {
	return f.exclude.match(dir, true).Pattern == "!"+f.Pattern(dir+"/")
}

// Allows reports whether `allow` lists a path.
func (f *Filter) Allows(rel string, isDir bool) bool {
	return f.allow.match(strings.TrimSuffix(rel, "/"), isDir).Ignored
}

// rules are patterns in gitignore syntax. prefix leads from where they are anchored to the part.
type rules struct {
	matcher *gitignore.Matcher
	prefix  string
}

func (r *rules) add(patterns, dir, origin string) error {
	if patterns == "" {
		return nil
	}
	if r.matcher == nil {
		r.matcher = gitignore.New("") // any other argument would read the user's own Git excludes
	}
	known := len(r.matcher.Errors())
	r.matcher.AddPatternsWithSource([]byte(patterns), dir, origin)
	var errs []error
	for _, bad := range r.matcher.Errors()[known:] {
		errs = append(errs, fmt.Errorf("%s: pattern %q is not valid gitignore syntax: %s", origin, bad.Pattern,
			bad.Message))
	}
	return errors.Join(errs...)
}

func (r *rules) match(rel string, isDir bool) gitignore.MatchResult {
	if r.matcher == nil {
		return gitignore.MatchResult{}
	}
	if isDir {
		rel += "/"
	}
	return r.matcher.MatchDetail(r.prefix + rel)
}

// loadIgnoreFile adds the ignore file at p, which rules the directory scope below the filter's anchor.
func (s *selection) loadIgnoreFile(f *Filter, p, scope string) {
	patterns, mistakes, err := s.root.readPatterns(p)
	for _, m := range mistakes {
		m.scope = strings.TrimSuffix(scope, "/")
		f.mistakes = append(f.mistakes, m)
	}
	s.fail(errors.Join(err, f.ignored.add(patterns, strings.TrimSuffix(scope, "/"), s.root.Display(p))))
}

// ReadPatterns returns the text of the file of gitignore patterns at the absolute path p, and warnings about it.
func (r *Root) ReadPatterns(p string) (patterns string, warnings []string, err error) {
	patterns, mistakes, err := r.readPatterns(p)
	for _, m := range mistakes {
		warnings = append(warnings, m.advice)
	}
	return patterns, warnings, err
}

func (r *Root) readPatterns(p string) (patterns string, mistakes []mistake, err error) {
	data, err := r.ReadFile(p)
	if err != nil {
		return "", nil, err
	}
	if data, err = text.Decode(data); err != nil {
		return "", nil, fmt.Errorf("%s: %w", r.Display(p), err)
	}
	for i, line := range strings.Split(string(data), "\n") {
		m := mistakeIn(strings.TrimSuffix(line, "\r"))
		if m.advice != "" && len(mistakes) < MaxErrors {
			m.advice = fmt.Sprintf("%s:%d: %s", r.Display(p), i+1, m.advice)
			mistakes = append(mistakes, m)
		}
	}
	return string(data), mistakes, nil
}

// globs are patterns with *, **, ?, [] and {}. One that matches a directory matches all below it.
type globs struct {
	patterns []string
	used     []bool
}

func newGlobs(field string, patterns []string) (globs, error) {
	g := globs{used: make([]bool, len(patterns))}
	for _, p := range patterns {
		clean := strings.TrimPrefix(path.Clean(p), "/")
		if clean == "." || clean == "" {
			clean = "**"
		}
		if !doublestar.ValidatePattern(clean) {
			return g, fmt.Errorf("%s: %q is not a valid glob; close its brackets and braces", field, p)
		}
		g.patterns = append(g.patterns, clean)
	}
	return g, nil
}

// match reports whether any pattern matches, and marks all that do as used.
func (g globs) match(rel string) (matched bool) {
	for i, pattern := range g.patterns {
		if matched && g.used[i] {
			continue
		}
		for p := rel; p != "."; p = path.Dir(p) {
			if doublestar.MatchUnvalidated(pattern, p) {
				matched, g.used[i] = true, true
				break
			}
		}
	}
	return matched
}

// reaches reports whether a pattern could match rel or something below it.
func (g globs) reaches(rel string) bool {
	return len(g.patterns) == 0 || slices.ContainsFunc(g.patterns, func(p string) bool { return reaches(p, rel) })
}

func reaches(pattern, rel string) bool {
	for pattern != "" && rel != "" {
		var want, got string
		want, pattern, _ = strings.Cut(pattern, "/")
		got, rel, _ = strings.Cut(rel, "/")
		if want == "**" || !doublestar.ValidatePattern(want) { // braces that span a slash
			return true
		}
		if !doublestar.MatchUnvalidated(want, got) {
			return false
		}
	}
	return true
}

func (g globs) unused() (patterns []string) {
	for i, p := range g.patterns {
		if !g.used[i] {
			patterns = append(patterns, p)
		}
	}
	return patterns
}

// Escape returns a pattern, in glob or gitignore syntax, that matches only the given name.
func Escape(name string) string {
	var b strings.Builder
	for _, c := range name {
		if strings.ContainsRune(`\*?[]{},!# `, c) {
			b.WriteByte('\\')
		}
		b.WriteRune(c)
	}
	return b.String()
}
