package source

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// This file words the settings to paste, and warns of what ships although it is of no use.

// Pattern returns the one that matches only the path rel of a part, for exclude or allow.
// In a config a backslash is a slash, so brackets do the escaping.
func (f *Filter) Pattern(rel string) string {
	return "/" + strings.NewReplacer("*", "[*]", "?", "[?]", "[", "[[]", `\`, "?", " ",
		"[ ]").Replace(f.allow.prefix+rel)
}

// Setting returns a field with patterns, as it is to be pasted.
func (f *Filter) Setting(field string, patterns ...string) string {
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
	warning := fmt.Sprintf(format, args...)
	if !slices.Contains(s.warnings, warning) && len(s.warnings) < MaxErrors {
		s.warnings = append(s.warnings, warning)
	}
}

// adviseOnDirectory runs when dir has been walked. errs and files are how many the selection had before.
func (s *selection) adviseOnDirectory(f *Filter, dir *place, entries []fs.DirEntry, errs, files int) {
	if dir.rel == "" {
		return
	}
	isVirtualEnv := slices.ContainsFunc(entries, func(e fs.DirEntry) bool { return e.Name() == "pyvenv.cfg" })
	caches := []string{".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox",
		".ipynb_checkpoints", ".nyc_output", ".turbo"}
	name := path.Base(dir.rel)
	switch {
	case isVirtualEnv && len(s.errs) > errs:
		s.errs = append(s.errs[:errs],
			fmt.Errorf("%s is a Python virtual environment, which works only on this machine; "+
				"leave it out with %s", s.root.Display(dir.shown), f.Setting("exclude", f.Pattern(dir.rel))))
	case slices.Contains(caches, name) && len(s.entries) > files && !f.Allows(dir.rel, true):
		s.warnOnce("%s is a tool's cache, so each run of that tool changes the archive; leave it out with %s",
			name, f.Setting("exclude", name+"/"))
	}
}

// adviseOnLink warns of the commands that npm has linked. Stored as files, they have lost their place.
func (s *selection) adviseOnLink(f *Filter, link place) {
	isCommand := strings.HasSuffix(path.Dir(link.rel), "node_modules/.bin")
	if isCommand && f.omits(link.rel, link.info.IsDir()) == "" && !f.Allows(link.rel, link.info.IsDir()) {
		s.warnOnce("the links in node_modules/.bin are stored as files, which cannot find their modules; "+
			"leave them out with %s", f.Setting("exclude", "**/node_modules/.bin/"))
	}
}
