package operate

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/route"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file says what serves, and what to do next. flags are those that name the cluster, as " --context prod".

// Conclusion returns the lines that a command ends with. The last says what to do, and of a few functions says all.
func Conclusion(functions []*Function, flags string) (lines []string) {
	const few = 3
	if len(functions) == 0 {
		return nil
	}
	for _, f := range functions {
		lines = append(lines, f.serves())
	}
	first := slices.MinFunc(functions, func(a, b *Function) int {
		return cmp.Or(cmp.Compare(a.situation(), b.situation()), b.changedAt().Compare(a.changedAt()))
	})
	if len(functions) <= few {
		return []string{strings.Join(lines, "; ") + ". " + first.Advice(flags)}
	}
	serving := slices.DeleteFunc(slices.Clone(functions), func(f *Function) bool { return f.Serving() == nil })
	return append(lines, fmt.Sprintf("%d of %d functions serve, as above. %s", len(serving), len(functions),
		first.Advice(flags)))
}

func (f *Function) changedAt() time.Time {
	return cmp.Or(f.candidate(), f.stable(), &ledger.Revision{}).CreatedAt
}

func (f *Function) serves() string {
	rev := f.Serving()
	if rev == nil {
		return f.Name + " serves nothing"
	}
	var origins, routes []string
	if rev.IsRollback {
		origins = append(origins, fmt.Sprint("the same as ", rev.Returns))
	}
	if rev.Commit != "" {
		origins = append(origins, "commit "+shortCommit(rev.Commit))
	}
	for _, trigger := range f.releaseOf(rev).Triggers {
		routes = append(routes, route.Describe(trigger))
	}
	said := fmt.Sprintf("%s serves revision %d", f.Name, rev.Number)
	if origins != nil {
		said += " (" + strings.Join(origins, ", ") + ")"
	}
	if routes != nil {
		said += " at " + strings.Join(routes, ", ")
	}
	if trial := f.Trial(); trial != nil && trial != rev {
		said += fmt.Sprintf(", with %d%% on revision %d", trial.Weight, trial.Number)
	}
	if left := f.routesLeftInPlace(); left != nil {
		said += fmt.Sprintf(", but %s may have come from another function, and stays as it is", text.List(left))
	}
	return said
}

func (f *Function) routesLeftInPlace() (routes []string) {
	for _, trigger := range f.releaseOf(f.Revision(f.Wanted.Revision)).Triggers {
		if f.Hold != nil && rollout.Overlap(rollout.RouteKeys(trigger), f.Hold.Leaves) {
			routes = append(routes, route.Describe(trigger))
		}
	}
	return routes
}

// situation is how a function stands. The most pressing comes first.
type situation int

const (
	rollbackFailed situation = iota
	needsApply
	failed
	rollingBack
	rolledBack
	waiting
	onTrial
	underWay
	atRest
)

func (f *Function) situation() situation {
	candidate := f.candidate()
	switch {
	case f.Request.IsRetry:
		return needsApply
	case f.Hold != nil && candidate != nil && candidate.Failure != nil:
		return rollbackFailed
	case f.Hold != nil && (candidate != nil || !f.servesItsHold()):
		return rollingBack
	case f.IsHeldBack():
		return rolledBack
	case candidate == nil:
		return atRest
	case candidate.Failure != nil && !candidate.Approval.Overrules:
		return failed
	case candidate.State == ledger.Waiting && !candidate.IsApproved():
		return waiting
	case candidate == f.Trial():
		return onTrial
	}
	return underWay
}

// servesItsHold is false until the engine has carried that out.
func (f *Function) servesItsHold() bool {
	held, stable := f.Revision(f.Hold.To), f.stable()
	if held == nil || stable == nil || f.Trial() != nil {
		return f.Trial() == nil
	}
	return isSame(held, stable) && f.Hold.Without == nil ||
		f.releaseOf(held).Without(f.Hold.Without).Digest == stable.Digest
}

// Advice says what to do next about a function.
func (f *Function) Advice(flags string) string {
	run := func(command string, more ...string) string {
		return fmt.Sprintf("`fission-krm %s -n %s%s`",
			strings.Join(append([]string{command, f.Name}, more...), " "), f.Namespace, flags)
	}
	candidate := f.candidate()
	switch f.situation() {
	case needsApply:
		return "Now run `fission-krm apply` in its project."
	case rollbackFailed:
		return fmt.Sprintf("The rollback of %s has failed: %s says why, and %s lists other revisions for --to.", f.Name,
			run("logs", "--failed"), run("history"))
	case rollingBack:
		return fmt.Sprintf("Its rollback is not done; %s goes on with it.", run("rollback"))
	case rolledBack:
		advice := fmt.Sprintf("%s stays rolled back until you deploy any change to it, or run %s", f.Name, run("retry"))
		if earlier := f.previous(); f.keptLike(earlier) != nil {
			advice += "; " + run("rollback", fmt.Sprint("--to ", earlier.Number)) + " goes further back"
		}
		return advice + "."
	case failed:
		return f.adviceOnFailure(run)
	case waiting:
		return fmt.Sprintf("Revision %d of %s waits: try it with %s, then run %s.", candidate.Number, f.Name,
			run("invoke", "--candidate"), run("approve"))
	case onTrial:
		if candidate.Pin > 0 && candidate.State == ledger.Passed {
			return fmt.Sprintf("`fission-krm promote` gives revision %d the rest, and %s takes it back.",
				candidate.Number, run("rollback"))
		}
		return fmt.Sprintf("Revision %d of %s is on trial: %s takes it back, and %s goes on now.", candidate.Number,
			f.Name, run("rollback"), run("approve"))
	case underWay:
		if !f.isFollowed() {
			return fmt.Sprintf("Run `fission-krm apply` in its project to go on with revision %d.", candidate.Number)
		}
		if f.IsWayBack(candidate) {
			return fmt.Sprintf("The way back to revision %d of %s is under way; %s waits for it.", candidate.Returns,
				f.Name, run("rollback"))
		}
		return fmt.Sprintf("Revision %d of %s is on its way; %s calls it off.", candidate.Number, f.Name,
			run("rollback"))
	case atRest:
	}
	if f.keptLike(f.previous()) != nil {
		return fmt.Sprintf("If that is bad, run %s.", run("rollback"))
	}
	return fmt.Sprintf("Call it with %s.", run("invoke"))
}

func (f *Function) adviceOnFailure(run func(command string, more ...string) string) string {
	candidate := f.candidate()
	switch {
	case candidate.Failure.Reason == api.ReasonCannotJudge:
		return fmt.Sprintf("Revision %d of %s waits until a router can be read; %s lets it go on unjudged.",
			candidate.Number, f.Name, run("approve"))
	case candidate.Evidence != nil && candidate.Evidence.Review != judge.Open:
		return fmt.Sprintf("Revision %d of %s has gone back, and is going to be tried again; %s calls that "+
			"off.", candidate.Number, f.Name, run("rollback"))
	}
	advice := fmt.Sprintf("Revision %d of %s has failed", candidate.Number, f.Name)
	if !f.isLogShown {
		advice += ", and " + run("logs", "--failed") + " shows why"
	}
	advice += ": deploy a fix, or try it again with " + run("retry")
	if candidate.Failure.CanBeOverruled() {
		advice += ", or overrule the verdict with " + run("approve")
	}
	return advice + "."
}

// AdviceOn is Advice for a ledger that has been read already.
func AdviceOn(id fission.ID, l *ledger.Ledger, flags string) string {
	return (&Function{ID: id, Ledger: l}).Advice(flags)
}

// HasWayBack reports whether a plain `rollback` would move the traffic of a ledger's function.
func HasWayBack(id fission.ID, l *ledger.Ledger) bool {
	f := &Function{ID: id, Ledger: l}
	return f.Trial() != nil || f.situation() == atRest && f.keptLike(f.previous()) != nil
}
