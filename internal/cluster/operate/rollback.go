package operate

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file chooses the revision that each function goes back to.

// target is where a function goes back to. With no revision, its first release is called off.
type target struct {
	*ledger.Revision
	// before is the ledger.Hold.Before of its group.
	before int
}

type targets map[*Function]target

func (all targets) functions() []*Function {
	return slices.SortedFunc(maps.Keys(all), func(a, b *Function) int { return cmp.Compare(a.Name, b.Name) })
}

// Rollback takes a function and its group back to a revision. With 0, that is the last good one before this.
func (o Operator) Rollback(ctx context.Context, name string, to int) ([]*Function, error) {
	return o.carryOut(ctx, func(r *reading) (plan, error) {
		f, err := r.Find(name)
		if err != nil {
			return plan{}, err
		}
		if group := r.groupOf(f); to == 0 && isBeingReverted(group) {
			return plan{functions: group, isRollback: true, notes: []kubeapi.Event{{ID: f.ID, Action: kubeapi.Unchanged,
				Reason: "a revert is on its way already; to go elsewhere, pass --to"}}}, nil
		}
		all, err := r.targetsOf(f, to)
		if err != nil {
			return plan{functions: []*Function{f}}, err
		}
		return r.planRollback(ctx, all)
	})
}

func (r *reading) targetsOf(f *Function, to int) (targets, error) {
	group := r.groupOf(f)
	held := slices.IndexFunc(group, (*Function).isHeld)
	switch {
	case to != 0:
		rev := f.Revision(to)
		if rev == nil || rev.State != ledger.Good {
			return nil, fmt.Errorf("%s has no good revision %d; %s", f.Name, to, f.waysBack())
		}
		return setOf(group, f, rev)
	case held >= 0: // two who act at once mean one rollback
		all, err := setBefore(group, group[held].Hold.Before)
		for _, member := range group {
			if hold := member.Hold; hold != nil && hold.Before == group[held].Hold.Before && err == nil {
				all[member] = target{member.Revision(hold.To), hold.Before}
			}
		}
		return all, err
	case slices.ContainsFunc(group, (*Function).isUnderWay):
		return setBefore(group, unfinishedMove(group))
	case f.previous() == nil && f.WaysBack() != nil:
		return nil, fmt.Errorf("%s has gone back to its earliest good release already; %s", f.Name, f.waysBack())
	case f.previous() == nil:
		return nil, fmt.Errorf("%s has had no good release before this one; deploy a fix", f.Name)
	}
	return setOf(group, f, f.previous())
}

func (f *Function) isHeld() bool     { return f.Hold != nil && !f.Request.IsRetry }
func (f *Function) isUnderWay() bool { return f.Candidate != 0 || f.Trial() != nil }

// isBeingReverted is true if all that is on its way is a revert. To call that off would keep the bad release.
func isBeingReverted(group []*Function) (isReverted bool) {
	for _, f := range group {
		candidate := f.candidate()
		if f.Hold != nil || candidate != nil && (candidate.Failure != nil || !f.IsWayBack(candidate)) {
			return false
		}
		isReverted = isReverted || candidate != nil
	}
	return isReverted
}

// previous returns the last good revision before the stable one that nobody has gone back from, or nil.
func (f *Function) previous() *ledger.Revision {
	stable, origin := f.stable(), f.stable()
	for origin != nil && f.IsWayBack(origin) && f.Revision(origin.Returns) != nil && origin.Returns < origin.Number {
		origin = f.Revision(origin.Returns)
	}
	return f.LastGood(func(rev *ledger.Revision) bool {
		return stable != nil && rev.Number < origin.Number && !isSame(rev, stable) && !rev.WasRolledBack
	})
}

func isSame(a, b *ledger.Revision) bool { return a != nil && b != nil && a.Digest == b.Digest }

// keptLike returns a good revision that makes the same as another, and that still has its manifests, or nil.
func (f *Function) keptLike(rev *ledger.Revision) *ledger.Revision {
	return f.LastGood(func(kept *ledger.Revision) bool { return isSame(kept, rev) && kept.Manifests != "" })
}

// WaysBack returns the numbers of the revisions that the function can go back to, the newest first.
func (f *Function) WaysBack() (numbers []string) {
	for _, rev := range slices.Backward(f.Revisions) {
		if rev.State == ledger.Good && rev.Manifests != "" && (rev != f.stable() || f.Candidate != 0) {
			numbers = append(numbers, strconv.Itoa(rev.Number))
		}
	}
	return numbers
}

func (f *Function) waysBack() string {
	const orGit = "push a `git revert`"
	if numbers := f.WaysBack(); numbers != nil {
		return fmt.Sprintf("--to can be %s, or %s", strings.Join(numbers, " or "), orGit)
	}
	return "no other is kept, so " + orGit
}

// unfinishedMove returns the group's move that is on trial, or else the one that would come next.
func unfinishedMove(group []*Function) (move int) {
	for _, f := range group {
		for _, rev := range f.Revisions {
			move = max(move, rev.Move+1)
		}
	}
	for _, f := range group {
		if trial := f.Trial(); trial != nil && trial.Move != 0 {
			move = min(move, trial.Move)
		}
	}
	return move
}

// setOf returns what a group last had while one of its members had a revision.
func setOf(group []*Function, f *Function, rev *ledger.Revision) (targets, error) {
	before := unfinishedMove(group)
	for _, later := range slices.Backward(f.Revisions) {
		if later.Number > rev.Number && later.State == ledger.Good {
			before = max(1, later.Move)
		}
	}
	others := slices.DeleteFunc(slices.Clone(group), func(other *Function) bool { return other == f })
	all, err := setBefore(others, before)
	if err == nil {
		all[f] = target{rev, before}
	}
	return all, err
}

// setBefore returns what each member had before a move. One that has come since stays as it is.
func setBefore(group []*Function, move int) (targets, error) {
	all := targets{}
	for _, f := range group {
		rev := f.LastGood(func(rev *ledger.Revision) bool { return rev.Move < move || f.Group.Name == "" })
		hasForgotten := len(f.Revisions) > 0 && f.Revisions[len(f.Revisions)-1].Number > len(f.Revisions)
		if rev == nil && f.Stable != 0 && hasForgotten {
			return nil, fmt.Errorf("%s is in the same group, and no longer knows what it ran then; choose a later "+
				"revision with --to, or push a `git revert`", f.Name)
		}
		all[f] = target{cmp.Or(rev, f.stable()), move}
	}
	return all, nil
}

// RollbackCommit takes back each release that a commit has brought, by the start of its hash.
func (o Operator) RollbackCommit(ctx context.Context, commit string) ([]*Function, error) {
	return o.carryOut(ctx, func(r *reading) (plan, error) {
		all, notes, err := r.targetsOfCommit(commit)
		if err != nil {
			return plan{}, err
		}
		p, err := r.planRollback(ctx, all)
		p.notes = append(notes, p.notes...)
		return p, err
	})
}

func (r *reading) targetsOfCommit(prefix string) (all targets, notes []kubeapi.Event, _ error) {
	all, commits := targets{}, map[string]bool{}
	for _, f := range r.Functions {
		isOfCommit := func(rev *ledger.Revision) bool {
			return strings.HasPrefix(rev.Commit, prefix) && !rev.IsRollback && !rev.IsRenewal
		}
		i := slices.IndexFunc(f.Revisions, isOfCommit)
		if i < 0 {
			continue
		}
		first := f.Revisions[i]
		commits[strings.TrimSuffix(first.Commit, "-dirty")] = true
		before := f.LastGood(func(rev *ledger.Revision) bool { return rev.Number < first.Number })
		if f.LastGood(isOfCommit) == nil && !isSame(f.Revision(f.Wanted.Revision), first) {
			continue // it never served, and is no longer wanted
		}
		if before == nil && f.Stable != 0 {
			notes = append(notes, kubeapi.Event{ID: f.ID, Action: kubeapi.Kept,
				Reason: "it has no release before that commit"})
			continue
		}
		set, err := setBefore(r.groupOf(f), unfinishedMove(r.groupOf(f)))
		if before != nil {
			set, err = setOf(r.groupOf(f), f, before)
		}
		if err != nil {
			return nil, nil, err
		}
		if later := laterCommit(set, prefix); later != "" {
			return nil, nil, fmt.Errorf("%s, which would be taken back too; to do that, run `fission-krm rollback %s "+
				"--to %d`, or else push a `git revert`", later, f.Name, cmp.Or(before, first).Number)
		}
		maps.Copy(all, set)
	}
	switch {
	case len(commits) > 1:
		return nil, nil, fmt.Errorf("several commits start with %s; give more of it", prefix)
	case len(commits) == 0:
		return nil, nil, fmt.Errorf("no release in the namespace %s comes from the commit %s; `fission-krm history` "+
			"lists those that are known", r.Name, prefix)
	case len(all) == 0:
		return nil, nil, fmt.Errorf("the commit %s has replaced no release that serves, so there is nothing to go "+
			"back to; to remove a function, take it out of the project", prefix)
	}
	return all, notes, nil
}

// laterCommit describes a release that serves or is on its way, and that going back to some targets would undo with
// a commit's.
func laterCommit(set targets, prefix string) string {
	for _, f := range set.functions() {
		for _, rev := range []*ledger.Revision{f.stable(), f.Trial(), f.candidate()} {
			isInPlay := rev != nil && (rev == f.stable() || rev.Failure == nil)
			if isInPlay && !isSame(rev, set[f].Revision) && !strings.HasPrefix(rev.Commit, prefix) {
				return fmt.Sprintf("%s has revision %d, of another commit", f.Name, rev.Number)
			}
		}
	}
	return ""
}

// planRollback gives each function its hold. If each is to serve what its deployer wants, none needs one.
func (r *reading) planRollback(ctx context.Context, all targets) (plan, error) {
	p := plan{isRollback: true, functions: all.functions()}
	for _, f := range p.functions {
		kept, err := r.keptFor(ctx, f, all[f].Revision)
		if err != nil {
			return p, err
		}
		all[f] = target{kept, all[f].before}
	}
	for _, f := range p.functions {
		to, candidate := all[f], f.candidate()
		isWanted := !slices.ContainsFunc(r.groupOf(f), func(member *Function) bool {
			return !isSame(all[member].Revision, member.Revision(member.Wanted.Revision))
		})
		hold, forgone := r.holdFor(f, all)
		if forgone != nil {
			reason := fmt.Sprintf("another function has %s by now; `fission-krm rollback --commit` takes back the "+
				"commit that has moved that", text.List(forgone))
			p.notes = append(p.notes, kubeapi.Event{ID: f.ID, Action: kubeapi.Kept, Reason: reason})
			left, stable := f.releaseOf(to.Revision).Without(hold.Without), cmp.Or(f.stable(), &ledger.Revision{})
			if left.Digest == stable.Digest && len(all) == 1 && f.Candidate == 0 && f.Hold == nil {
				return p, fmt.Errorf("to go back to revision %d would change nothing, as %s", to.Number, reason)
			} else if left.Digest == stable.Digest {
				hold.To, hold.Without, to.Revision = stable.Number, nil, stable
			}
		}
		hasFailed := candidate != nil && candidate.Failure != nil
		if f.Hold != nil && !isWanted && !hasFailed && !f.Request.IsRetry && f.Hold.Before == hold.Before &&
			(isSame(f.Revision(f.Hold.To), to.Revision) || f.Hold.To == hold.To) {
			continue
		}
		if f.Hold, f.Request.IsRetry = hold, false; isWanted {
			f.Hold, f.Request.IsRetry = nil, hasFailed && isSame(candidate, to.Revision) // a revert that has failed
		}
		if candidate != nil {
			candidate.IsRenewal = false
		}
		if live := r.snapshot.Object(f.ID); live != nil { // a retry that is older than this must not end it
			f.Retry = cmp.Or(live.Annotation(api.AnnotationRetry), f.Retry)
		}
		p.edited = append(p.edited, f)
	}
	return p, nil
}

// keptFor returns the revision to bring another back from, or says why that cannot be done.
func (r *reading) keptFor(ctx context.Context, f *Function, rev *ledger.Revision) (*ledger.Revision, error) {
	if rev == nil {
		return nil, nil
	}
	kept := f.keptLike(rev)
	if kept == nil {
		return nil, fmt.Errorf("%s no longer keeps revision %d, as it keeps only its last %s; %s", f.Name, rev.Number,
			text.Count(ledger.KeptReleases, "good release"), f.waysBack())
	}
	s, err := r.stateOf(ctx, f)
	pkg := f.releaseOf(kept).Function.Refers(fission.Package)
	switch {
	case err != nil:
		return nil, err
	case !s.CanRecall(kept):
		return nil, fmt.Errorf("no Function or trigger of %s vouches for what its ledger says of revision %d, so that "+
			"may have been edited; run `fission-krm apply` in a checkout of it", f.Name, rev.Number)
	case pkg.Name != "" && r.snapshot.Object(pkg) == nil && kept != f.stable():
		return nil, fmt.Errorf("revision %d of %s needs the %s, which someone has deleted; choose another with --to, "+
			"or push a `git revert`", rev.Number, f.Name, pkg)
	}
	return kept, nil
}
