package operate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Entry is one release, as `history --output json` prints it. Its fields are a public interface.
type Entry struct {
	Function string    `json:"function"`
	Revision int       `json:"revision"`
	Time     time.Time `json:"time"`
	// Commit ends in -dirty if `apply` has deployed files that were not committed.
	Commit string `json:"commit,omitempty"`
	// Build is the checksum of what a builder has made of its source, here or where it was promoted from.
	Build string `json:"build,omitempty"`
	// Image is the one that its pods ran when they were checked, with its digest.
	Image   string `json:"image,omitempty"`
	Changes string `json:"changes"`
	State   string `json:"state"`
	// Weight is the percentage of requests that a canary gets.
	Weight  int    `json:"weight,omitempty"`
	Verdict string `json:"verdict,omitempty"`
	// Cause is the last error in the log of a release that was turned back.
	Cause string `json:"cause,omitempty"`
	// IsKept means that `rollback --to` can bring it back.
	IsKept bool `json:"kept"`
}

func (e Entry) String() string {
	said := fmt.Sprintf("revision %d, %s", e.Revision, e.State)
	if e.Commit != "" {
		said = fmt.Sprintf("revision %d (commit %s), %s", e.Revision, shortCommit(e.Commit), e.State)
	}
	return strings.TrimSuffix(said+": "+e.Verdict, ": ")
}

// History returns the releases of a function, or with no name the latest of all, the newest first.
func (n *Namespace) History(name string) (of []*Function, entries []Entry, _ error) {
	const latest = 20
	if of = n.Functions; name != "" {
		f, err := n.Find(name)
		if of = []*Function{f}; err != nil {
			return nil, nil, err
		}
	}
	if len(of) == 0 {
		return nil, nil, n.errEmpty()
	}
	entries = []Entry{}
	for _, f := range of {
		for _, rev := range slices.Backward(f.Revisions) {
			entries = append(entries, f.entryOf(rev))
		}
	}
	if name == "" {
		slices.SortStableFunc(entries, func(a, b Entry) int { return b.Time.Compare(a.Time) })
	}
	count := min(len(entries), latest)
	for count < len(entries) && entries[count].Commit != "" && entries[count].Commit == entries[count-1].Commit {
		count++ // so that no commit is shown in part
	}
	return of, entries[:count], nil
}

// Commits returns those of the latest releases, shortened.
func (n *Namespace) Commits() (commits []string) {
	_, entries, _ := n.History("") // an empty namespace has none
	for _, e := range entries {
		if short := fmt.Sprintf("%.7s", e.Commit); short != "" && !slices.Contains(commits, short) {
			commits = append(commits, short)
		}
	}
	return commits
}

func (f *Function) entryOf(rev *ledger.Revision) Entry {
	e := Entry{
		Function: f.Name, Revision: rev.Number, Time: rev.CreatedAt, Commit: rev.Commit, Changes: rev.Changes,
		State: f.stateOf(rev), Verdict: rev.Verdict, IsKept: rev.State == ledger.Good && f.keptLike(rev) != nil,
		Build: rev.Ran.Build, Image: rev.Ran.Image,
	}
	switch {
	case rev.IsRollback:
		e.Changes = fmt.Sprintf("rollback to %d: %s", rev.Returns, e.Changes)
	case rev.IsReturn():
		e.Changes = fmt.Sprintf("back to %d: %s", rev.Returns, e.Changes)
	}
	if rev.Weight < 100 {
		e.Weight = rev.Weight
	}
	if rev.Failure != nil {
		e.Verdict, e.Cause = rev.Failure.Message, rev.Failure.Cause
	}
	return e
}

func (f *Function) stateOf(rev *ledger.Revision) string {
	switch {
	case rev == f.Trial() && rev.Weight < 100:
		return "canary"
	case rev == f.Trial():
		return "observing"
	case rev == f.Serving():
		return "serving"
	case rev.WasRolledBack:
		return "rolled back"
	case rev.State == ledger.Good:
		return "replaced"
	case rev.Failure != nil && rev.Failure.Reason == api.ReasonTurnedBack:
		return "turned back"
	case rev.Failure != nil:
		return "failed"
	case rev.State == ledger.Waiting:
		return "waiting"
	case rev.State == ledger.Withdrawn:
		return "withdrawn"
	}
	return "preparing"
}

// Table returns some entries as text.
func Table(entries []Entry, withNames bool) string {
	var b strings.Builder
	table := tabwriter.NewWriter(&b, 0, 0, 2, ' ', 0)
	hasBuilds := slices.ContainsFunc(entries, func(e Entry) bool { return e.Build != "" })
	row := func(name, build string, cells ...string) {
		if hasBuilds {
			const afterCommit = 3
			cells = slices.Insert(cells, afterCommit, build)
		}
		if withNames {
			cells = append([]string{name}, cells...)
		}
		for i, cell := range cells {
			cells[i] = cmp.Or(strings.Join(strings.Fields(cell), " "), "-")
		}
		fmt.Fprintln(table, strings.Join(cells, "\t"))
	}
	row("FUNCTION", "BUILD", "REVISION", "TIME", "COMMIT", "STATE", "CHANGED", "VERDICT")
	for _, e := range entries {
		state := e.State
		if e.Weight > 0 {
			state += fmt.Sprintf(" %d%%", e.Weight)
		}
		row(e.Function, fission.ShortBuild(e.Build), fmt.Sprint(e.Revision), e.Time.Local().Format("Jan 02 15:04:05"),
			shortCommit(e.Commit), state, e.Changes, strings.TrimSuffix(e.Verdict+"; "+e.Cause, "; "))
	}
	_ = table.Flush() // a Builder never fails
	return text.Visible(b.String())
}

func shortCommit(commit string) string {
	hash, dirty, _ := strings.Cut(commit, "-")
	return strings.TrimSuffix(fmt.Sprintf("%.7s-%s", hash, dirty), "-")
}
