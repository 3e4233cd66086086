package source

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file finds patterns that miss the files that they seem meant for.

// mistake is a line of an ignore file.
type mistake struct {
	advice string
	// meant holds the patterns that it probably stands for, which rule the directory scope.
	meant []string
	scope string
}

// mistakeIn says why a line of an ignore file will not match what it seems meant to.
func mistakeIn(line string) mistake {
	escapes := strings.NewReplacer(`\\`, "", `\ `, "", `\#`, "", `\!`, "", `\[`, "", `\]`, "", `\?`, "")
	meant := ExpandBraces(line)
	switch {
	case strings.HasPrefix(line, "#"):
	case len(meant) > 1:
		return mistake{advice: "braces have no meaning here, as in Git; give each a line: " + text.List(meant),
			meant: meant}
	case strings.Contains(escapes.Replace(line), `\`):
		return mistake{meant: []string{strings.ReplaceAll(line, `\`, "/")},
			advice: "a backslash is an escape here, as in Git; separate directories with /, and write [*] for a star"}
	case strings.HasPrefix(line, "./"):
		return mistake{advice: "./ matches nothing here, as in Git; write " + line[1:], meant: []string{line[1:]}}
	case strings.Contains(line, " #"):
		pattern, _, _ := strings.Cut(line, " #")
		return mistake{meant: []string{pattern},
			advice: "a # after a pattern is a part of it, as in Git; give the comment a line of its own, or write \\#"}
	}
	return mistake{}
}

// checkMeantPatterns fails if a pattern misses one of the part's files that it seems meant for.
func (s *selection) checkMeantPatterns(part Part, f *Filter, shipped []Entry) {
	firstMatch := func(prefix, scope string, patterns []string) (Entry, bool) {
		corrected := rules{prefix: prefix}
		_ = corrected.add(strings.Join(patterns, "\n"), scope, "") // a pattern that is not valid matches nothing
		i := slices.IndexFunc(shipped, func(e Entry) bool { return corrected.match(e.InPart, false).Ignored })
		if i < 0 {
			return Entry{}, false
		}
		return shipped[i], true
	}
	for _, written := range part.Exclude {
		meant := relativeToDir(part, ExpandBraces(written))
		if slices.Equal(meant, []string{written}) || slices.ContainsFunc(meant, isNegated) {
			continue
		}
		// If it does leave out something as it is written, its folder only happens to be called like dir.
		e, misses := firstMatch(f.exclude.prefix, "", meant)
		if misses && !f.usedExcludes[written] {
			s.fail(fmt.Errorf("exclude %q does not leave out %s, as patterns are relative to dir and have no braces; "+
				"write %s", written, s.Describe(&e), f.Setting("exclude", meant...)))
		}
	}
	for _, written := range f.executable.unused() {
		meant := relativeToDir(part, []string{written})
		e, misses := firstMatch("", "", meant)
		if misses && meant[0] != written {
			s.fail(fmt.Errorf("executable %q does not match %s, as patterns are relative to dir; write %s", written,
				s.Describe(&e), f.Setting("executable", meant...)))
		}
	}
	for _, m := range f.mistakes {
		if e, misses := firstMatch(f.ignored.prefix, m.scope, m.meant); misses {
			s.fail(fmt.Errorf("%s. As it is, %s would ship", m.advice, s.Describe(&e)))
		} else {
			s.warnOnce("%s", m.advice)
		}
	}
}

func isNegated(pattern string) bool { return strings.HasPrefix(pattern, "!") }

// relativeToDir takes the way from the config to dir off the start of each pattern that has it.
func relativeToDir(part Part, patterns []string) []string {
	for i, pattern := range patterns {
		for end, c := range pattern {
			isBetweenNames := c == '/' && end > 0 && end+1 < len(pattern)
			if isBetweenNames && part.PatternDir == "" &&
				strings.HasSuffix(filepath.ToSlash(part.Dir), path.Clean("/"+pattern[:end])) {
				patterns[i] = pattern[end:]
			}
		}
	}
	return patterns
}

// ExpandBraces does what a shell would, up to a limit.
func ExpandBraces(pattern string) (expanded []string) {
	start, end := strings.Index(pattern, "{"), strings.Index(pattern, "}")
	if start < 0 || end < start || !strings.Contains(pattern[start:end], ",") || strings.Count(pattern, ",") > 12 {
		return []string{pattern}
	}
	for choice := range strings.SplitSeq(pattern[start+1:end], ",") {
		expanded = append(expanded, ExpandBraces(pattern[:start]+choice+pattern[end+1:])...)
	}
	return expanded
}
