package status

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"

	"github.com/fission-krm/fission-krm/internal/support/text"
)

const (
	// maxRows is how many functions fit on a screen, with room for their problems.
	maxRows = 20
	// maxLogLines is how much of the end of a build log is shown.
	maxLogLines = 15
)

// Text returns a table of functions, each problem once, and a summary. Unless all is set, a long table
// leaves out the healthy functions first, and then is cut off, as are the problems and logs.
func Text(s Status, all bool) string {
	var b strings.Builder
	rows, limit := slices.Clone(s.Functions), maxRows
	if all {
		limit = len(rows) + len(s.Problems) + 1<<20
	}
	if len(rows) > limit {
		rows = slices.DeleteFunc(rows, func(fn FunctionStatus) bool { return fn.State == Healthy })
		slices.SortStableFunc(rows, func(a, b FunctionStatus) int {
			return slices.Index(states(), b.State) - slices.Index(states(), a.State)
		})
		rows = rows[:min(len(rows), limit)]
	}
	writeTable(&b, rows, slices.ContainsFunc(s.Functions, func(fn FunctionStatus) bool {
		return fn.Namespace != s.Functions[0].Namespace
	}))
	groups := groupProblems(s)
	for _, g := range groups[:min(len(groups), limit)] {
		g.write(&b, all)
	}
	for _, what := range s.Unchecked[:min(len(s.Unchecked), limit)] {
		fmt.Fprintf(&b, "Not checked: %s\n", what)
	}
	b.WriteString(summary(s))
	if len(rows) < len(s.Functions) || len(groups) > limit || len(s.Unchecked) > limit {
		b.WriteString(" --all lists each one.")
	}
	return text.Visible(b.String()) + "\n"
}

// states returns them from good to bad.
func states() []State {
	return []State{
		Healthy, Undeclared, Outdated, Missing, Waiting, Failed, Stalled, Failing,
	}
}

func writeTable(b *strings.Builder, rows []FunctionStatus, withNamespaces bool) {
	if len(rows) == 0 {
		return
	}
	table := tabwriter.NewWriter(b, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "FUNCTION\tSTATE\tPHASE\tBUILD\tERRORS\tRESTARTS\tTRIGGERS")
	for _, fn := range rows {
		name := fn.Name
		if withNamespaces {
			name = fn.Namespace + "/" + name
		}
		if fn.Weight > 0 {
			name += fmt.Sprintf(" (%d%%)", fn.Weight)
		}
		errorShare := "-"
		if fn.Traffic != nil && fn.Traffic.Requests > 0 {
			errorShare = fmt.Sprintf("%.1f%%", 100*float64(fn.Traffic.Failed)/float64(fn.Traffic.Requests))
		}
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\t%d\t%s\n", name, fn.State, cmp.Or(fn.Phase, "-"), cmp.Or(fn.Build, "-"),
			errorShare, fn.Restarts, cmp.Or(text.List(fn.Triggers), "-"))
	}
	_ = table.Flush() // a Builder never fails
	b.WriteString("\n")
}

// group is one problem, with the functions that have it.
type group struct {
	Problem
	functions []string
	worst     int
}

func groupProblems(s Status) (groups []*group) {
	byProblem := map[Problem]*group{}
	for _, fn := range append(slices.Clone(s.Functions), FunctionStatus{Problems: s.Problems}) {
		for _, p := range fn.Problems {
			if byProblem[p] == nil {
				byProblem[p] = &group{Problem: p}
				groups = append(groups, byProblem[p])
			}
			g := byProblem[p]
			g.worst = max(g.worst, slices.Index(states(), fn.State))
			if fn.Name != "" &&
				!slices.Contains(g.functions, fn.Name) {
				g.functions = append(g.functions, fn.Name)
			}
		}
	}
	slices.SortStableFunc(groups, func(a, b *group) int { return b.worst - a.worst })
	return groups
}

func (g *group) write(b *strings.Builder, wholeLog bool) {
	if len(g.functions) > 0 {
		fmt.Fprintf(b, "%s: ", text.List(g.functions))
	}
	fmt.Fprintln(b, g.Message)
	lines := slices.Collect(strings.Lines(g.Log))
	if len(lines) > maxLogLines && !wholeLog {
		lines = append([]string{"(--all shows the start)"}, lines[len(lines)-maxLogLines:]...)
	}
	for _, line := range lines {
		fmt.Fprintf(b, "  | %s\n", strings.TrimRight(line, "\r\n"))
	}
	fmt.Fprintf(b, "  %s\n\n", g.Fix)
}

func summary(s Status) string {
	var parts []string
	for _, state := range states() {
		n := len(slices.DeleteFunc(slices.Clone(s.Functions), func(fn FunctionStatus) bool {
			return fn.State != state
		}))
		if n > 0 {
			parts = append(parts, fmt.Sprint(n, " ", state))
		}
	}
	if len(s.Problems) > 0 {
		parts = append(parts, text.Count(len(s.Problems), "other problem"))
	}
	return text.Count(len(s.Functions), "function") + ": " + cmp.Or(strings.Join(parts, ", "), "nothing is wrong") + "."
}
