package diff

import (
	"cmp"
	"fmt"
	"html"
	"strconv"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

func (c Change) subject() string {
	return string(c.Kind) + " " + strings.TrimPrefix(c.Namespace+"/"+c.Name, "/")
}

// why returns a line for each reason and field.
func (c Change) why() []string {
	lines := append([]string{}, c.Reasons...)
	shown := func(value *string) string {
		switch {
		case value == nil:
			return "(none)"
		case *value == "" || strings.ContainsFunc(*value, unicode.IsSpace):
			return strconv.Quote(*value)
		}
		return *value
	}
	for _, f := range c.Fields {
		path := strings.TrimPrefix(f.Path, "spec.InvokeStrategy.ExecutionStrategy.")
		lines = append(lines, fmt.Sprintf("%s: %s -> %s", path, shown(excerpt(f.Old, f.New)),
			shown(excerpt(f.New, f.Old))))
	}
	return lines
}

// excerpt cuts a long value down to the place where it starts to differ from another.
func excerpt(value, other *string) *string {
	const longest = 120
	if value == nil || utf8.RuneCountInString(*value) <= longest {
		return value
	}
	runes, same := []rune(*value), 0
	for _, r := range *cmp.Or(other, new("")) {
		if same == len(runes) || runes[same] != r {
			break
		}
		same++
	}
	start := max(0, same-longest/4)
	end := min(len(runes), start+longest)
	return new(strings.Repeat("…", min(start, 1)) + string(runes[start:end]) + strings.Repeat("…",
		min(len(runes)-end, 1)))
}

func (f File) heading() string {
	if f.Note != "" {
		return fmt.Sprintf("%s %s (%s)", f.Effect, f.Path, f.Note)
	}
	return string(f.Effect) + " " + f.Path
}

// Summary counts the functions by effect.
func (r Report) Summary() string {
	var parts []string
	others := len(r.Changes)
	for _, effect := range []Effect{Add, Rebuild, Roll, Rescale, Update, Remove} {
		n := 0
		for _, c := range r.Changes {
			if c.Kind == fission.Function && c.Effect == effect {
				n++
			}
		}
		others -= n
		if n > 0 {
			parts = append(parts, fmt.Sprintf("%s to %s", text.Count(n, "function"), effect))
		}
	}
	if others > 0 {
		parts = append(parts, text.Count(others, "other change"))
	}
	return cmp.Or(strings.Join(parts, ", "), "no changes")
}

// visible also keeps a name with a line feed on one line.
func visible(line string) string { return text.Visible(strings.ReplaceAll(line, "\n", `\n`)) }

// Text returns the report for a terminal or a log.
func (r Report) Text(colour bool) string {
	var b strings.Builder
	line := func(code, indent, s string) {
		s = visible(s)
		if colour && code != "" {
			s = "\x1b[" + code + "m" + s + "\x1b[0m"
		}
		b.WriteString(indent + s + "\n")
	}
	for _, c := range r.Changes {
		line("1;"+cmp.Or(map[Effect]string{Add: "32", Remove: "31"}[c.Effect], "33"), "",
			fmt.Sprintf("%-7s %s", c.Effect, c.subject()))
		for _, why := range c.why() {
			line("", "  ", why)
		}
		for _, f := range c.Files {
			line("1", "  ", f.heading())
			for patchLine := range strings.Lines(f.Patch) {
				line(map[byte]string{'+': "32", '-': "31", '@': "36"}[patchLine[0]], "    ",
					strings.TrimSuffix(patchLine, "\n"))
			}
		}
	}
	return b.String() + r.Summary() + "\n"
}

// maxComment leaves room below the 65,536 characters that GitHub allows a comment.
const maxComment = 60_000

// Markdown returns the report for a pull-request comment. What does not fit in one is counted at the end.
func (r Report) Markdown() string {
	var b strings.Builder
	omitted := 0
	add := func(s string) {
		if b.Len()+len(s) > maxComment {
			omitted++
		} else {
			b.WriteString(s)
		}
	}
	add("### fission-krm: " + r.Summary() + "\n")
	if len(r.Changes) > 0 {
		add("\n| Effect | Object | Why |\n|---|---|---|\n")
	}
	for _, c := range r.Changes {
		why := c.why()
		for i := range why {
			why[i] = escapeMarkdown(why[i])
		}
		add(fmt.Sprintf("| **%s** | %s | %s |\n", c.Effect, escapeMarkdown(c.subject()), strings.Join(why, "<br>")))
	}
	for _, c := range r.Changes {
		for _, f := range c.Files {
			var patch strings.Builder
			for line := range strings.Lines(f.Patch) {
				patch.WriteString(visible(strings.TrimSuffix(line, "\n")) + "\n")
			}
			fence := "```"
			for strings.Contains(patch.String(), fence) {
				fence += "`"
			}
			add(fmt.Sprintf("\n<details><summary>%s</summary>\n\n%sdiff\n%s%s\n\n</details>\n",
				html.EscapeString(visible(c.Name+": "+f.heading())), fence, &patch, fence))
		}
	}
	if omitted > 0 {
		fmt.Fprintf(&b, "\n%s did not fit; run `fission-krm diff` for all.\n", text.Count(omitted, "part"))
	}
	return b.String()
}

// escapeMarkdown keeps users' text from becoming markup, a link or a mention.
func escapeMarkdown(s string) string {
	var b strings.Builder
	for _, c := range visible(s) {
		switch {
		case c == '@':
			b.WriteString("@&#8203;")
		case strings.ContainsRune("\\`*_[]<>|~&#$!", c):
			b.WriteString(`\` + string(c))
		default:
			b.WriteRune(c)
		}
	}
	return b.String()
}
