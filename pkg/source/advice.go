package source

import (
	"fmt"
	"io/fs"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
)

// This file warns of what ships although it was probably not meant to, or will not work.

// pattern returns the one that matches only the path rel of a part, for exclude or allow.
// In a config a backslash is a slash, so brackets do the escaping.
func (f *filter) pattern(rel string) string {
	return "/" + strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", `\`, "?", " ",
		"[ ]").Replace(f.allow.prefix+rel)
}

// setting returns a field with patterns, as it is to be pasted.
func (f *filter) setting(field string, patterns ...string) string {
	quoted := make([]string, len(patterns))
	for i, p := range patterns {
		quoted[i] = strconv.Quote(p)
	}
	setting := field + ": [" + strings.Join(quoted, ", ") + "]"
	if f.isOfSpecs {
		return "`" + setting + "` under specs in fission.yaml, which `fission-krm init` writes"
	}
	if f.isAdded {
		return "`" + setting + "` in its entry under add"
	}
	return "`" + setting + "`"
}

func (s *selection) warnOnce(format string, args ...any) {
	if warning := fmt.Sprintf(format, args...); !slices.Contains(s.warnings, warning) && len(s.warnings) < maxErrors {
		s.warnings = append(s.warnings, warning)
	}
}

// adviseOnDirectory runs when dir has been walked. errs and files are how many the selection had before.
func (s *selection) adviseOnDirectory(f *filter, dir *place, entries []fs.DirEntry, errs, files int) {
	if dir.rel == "" {
		return
	}
	isVirtualEnv := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "pyvenv.cfg" })
	caches := []string{".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox",
		".ipynb_checkpoints", ".nyc_output", ".turbo"}
	switch name := path.Base(dir.rel); {
	case isVirtualEnv && len(s.errs) > errs:
		s.errs = append(s.errs[:errs],
			fmt.Errorf("%s is a Python virtual environment, which works only on this machine; "+
				"leave it out with %s", s.root.Display(dir.shown), f.setting("exclude", f.pattern(dir.rel))))
	case slices.Contains(caches, name) && len(s.entries) > files && !f.allows(dir.rel, true):
		s.warnOnce("%s is a tool's cache, so each run of that tool changes the archive; leave it out with %s",
			name, f.setting("exclude", name+"/"))
	}
}

// adviseOnLink warns of links that Node resolves modules from. Stored as files, they have lost their place.
func (s *selection) adviseOnLink(f *filter, link place) {
	if !strings.Contains(link.rel, "node_modules/") || f.omits(link.rel, link.info.IsDir()) != "" ||
		f.allows(link.rel, link.info.IsDir()) {
		return
	}
	if dir := path.Dir(link.rel); strings.HasSuffix(dir, "node_modules/.bin") {
		s.warnOnce("the links in node_modules/.bin are stored as files, which cannot find their modules; "+
			"leave them out with %s", f.setting("exclude", "**/node_modules/.bin/"))
	}
	target := filepath.ToSlash(link.target)
	if end := strings.LastIndex(target, "/node_modules/"); end >= 0 && strings.Contains(target[:end], "/.pnpm/") {
		if siblings, _ := s.root.list(link.target[:end+len("/node_modules")]); len(siblings) > 1 {
			s.warnOnce("pnpm's links are stored as copies, which cannot find their dependencies; "+
				"install with `pnpm install --node-linker=hoisted`, or ship it as it is with %s",
				f.setting("allow", "node_modules/"))
		}
	}
}

// adviseOnExcludes warns of a pattern that leaves in what it seems meant to leave out. shipped are the part's files.
func (s *selection) adviseOnExcludes(part Part, f *filter, shipped []entry) {
	for _, written := range part.Exclude {
		meant := expandBraces(written)
		for i, pattern := range meant {
			for end, c := range pattern { // it may start with the way from the config to dir
				if c == '/' && end > 0 && end+1 < len(pattern) && part.PatternDir == "" &&
					strings.HasSuffix(filepath.ToSlash(part.Dir), path.Clean("/"+pattern[:end])) {
					meant[i] = pattern[end:]
				}
			}
		}
		corrected := rules{prefix: f.exclude.prefix}
		if slices.Equal(meant, []string{written}) || corrected.add(strings.Join(meant, "\n"), "", "") != nil {
			continue
		}
		if i := slices.IndexFunc(shipped, func(e entry) bool { return corrected.match(e.rel, false).Ignored }); i >= 0 {
			s.warnOnce("exclude %q does not leave out %s, as patterns are relative to dir and have no braces; write %s",
				written, s.describe(shipped[i]), f.setting("exclude", meant...))
		}
	}
}

// expandBraces does what a shell would, up to a limit.
func expandBraces(pattern string) (expanded []string) {
	start, end := strings.Index(pattern, "{"), strings.Index(pattern, "}")
	if start < 0 || end < start || !strings.Contains(pattern[start:end], ",") || strings.Count(pattern, ",") > 12 {
		return []string{pattern}
	}
	for choice := range strings.SplitSeq(pattern[start+1:end], ",") {
		expanded = append(expanded, expandBraces(pattern[:start]+choice+pattern[end+1:])...)
	}
	return expanded
}
