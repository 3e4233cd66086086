package source

import (
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/text"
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
	setting := field + ": " + text.QuotedList(patterns)
	if f.IsOfSpecs {
		return "`" + setting + "` under specs in fission.yaml, which `fission-krm init` writes"
	}
	if f.IsAdded {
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

// adviseOnDirectory runs when dir has been walked. errs is how many the selection had before.
func (s *selection) adviseOnDirectory(f *Filter, dir *place, entries []fs.DirEntry, errs int) {
	if _, isVirtualEnv := findEntry(entries, "pyvenv.cfg"); isVirtualEnv && dir.rel != "" && len(s.errs) > errs {
		s.errs = append(s.errs[:errs],
			fmt.Errorf("%s is a Python virtual environment, which works only on this machine; "+
				"leave it out with %s", s.root.Display(dir.shown), f.Setting("exclude", f.Pattern(dir.rel))))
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
