package rollout

import (
	"cmp"
	"maps"
	"slices"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file gives a group one outcome, by a commit in two phases. Each member prepares by itself, and says in its
// ledger how far it is. DecideRound reads all of those, and says when they move, and whether they stay.

// roundOf returns the state of the round that a revision moves in, or "" if it is in none.
func (d *decider) roundOf(group string, rev *ledger.Revision) ledger.State {
	d.relyOn(d.idOf(fission.ConfigMap, group))
	if round := d.Rounds[group]; round != nil && round.Members[d.Rollout.Name] == rev.Number {
		return round.State
	}
	return ""
}

// failedMember names another that has failed in the same commit, or returns "".
func (d *decider) failedMember() string {
	round := d.Rounds[d.ledger.Group.Name]
	if round == nil || round.Failed[d.ledger.Group.Digest] == d.Rollout.Name {
		return ""
	}
	return round.Failed[d.ledger.Group.Digest]
}

// failIfTorn is for a revision that would otherwise wait for ever.
func (d *decider) failIfTorn(rev *ledger.Revision) {
	round := cmp.Or(d.Rounds[d.ledger.Group.Name], &ledger.Round{})
	if round.IsTorn && d.isDue(rev.CreatedAt.Add(graceTime)) { // a command writes one ledger at a time
		d.fail(api.ReasonGroupFailed, "only a part of its group was rolled back, so none can move; run `fission-krm "+
			"rollback %s` or `fission-krm retry %[1]s`", d.Rollout.Name)
	}
}

// awaitGroup says what a revision that is ready to move waits for.
func (d *decider) awaitGroup(rev *ledger.Revision) {
	d.failIfTorn(rev)
	round := cmp.Or(d.Rounds[d.ledger.Group.Name], &ledger.Round{})
	if member := round.Unapproved[d.ledger.Group.Digest]; member != "" && member != d.Rollout.Name {
		d.wait(rev, api.Waiting, "it waits for %s of its group to be approved", member)
	}
	d.wait(rev, api.Checking, "it waits for the rest of its group")
}

// DecideRound takes a group one step further. ledgers has those that name its round, by their rollouts.
func DecideRound(name string, last ledger.Round, ledgers map[string]*ledger.Ledger, isLeaving bool) ledger.Round {
	next, commits, moves := last, map[string][]string{}, last.Move
	next.Failed, next.Unapproved, next.IsTorn = map[string]string{}, map[string]string{}, false
	heldAs := map[string]string{}
	for _, member := range slices.Sorted(maps.Keys(ledgers)) {
		l := ledgers[member]
		for _, rev := range l.Revisions { // the round may have been lost
			moves = max(moves, rev.Move)
		}
		if l.Group.Name != name {
			continue
		}
		commits[l.Group.Digest] = append(commits[l.Group.Digest], member)
		commit := cmp.Or(l.Group.HeldFrom, l.Group.Digest)
		heldAs[commit] = cmp.Or(heldAs[commit], l.Group.Digest)
		next.IsTorn = next.IsTorn || heldAs[commit] != l.Group.Digest
		switch candidate := l.Revision(l.Candidate); {
		case candidate == nil:
		case candidate.Failure != nil:
			next.Failed[l.Group.Digest] = member
		case candidate.State == ledger.Waiting:
			next.Unapproved[l.Group.Digest] = member
		}
	}
	if last.State == ledger.OnTrial {
		next.State = outcomeOf(last, ledgers, isLeaving)
		return next
	}
	for _, l := range ledgers { // one that has yet to learn of the last outcome must still find it here
		if trial := l.Trial(); trial != nil && trial.Group == name {
			return next
		}
	}
	for _, digest := range slices.Sorted(maps.Keys(commits)) {
		if moving := movingMembers(commits[digest], ledgers); moving != nil && !isLeaving {
			next.Digest, next.Members, next.State, next.Move = digest, moving, ledger.OnTrial, moves+1
		}
	}
	return next
}

// movingMembers returns the revisions that are to move, once each member of a commit has seen it and is ready.
func movingMembers(members []string, ledgers map[string]*ledger.Ledger) (moving map[string]int) {
	if len(members) < ledgers[members[0]].Group.Size {
		return nil
	}
	for _, member := range members {
		l := ledgers[member]
		candidate, trial := l.Revision(l.Candidate), l.Trial()
		switch {
		case trial != nil && trial.State != ledger.Passed:
			return nil
		case candidate == nil, candidate == trial:
		case candidate.State != ledger.Checked:
			return nil
		case moving == nil:
			moving = map[string]int{member: candidate.Number}
		default:
			moving[member] = candidate.Number
		}
	}
	return moving
}

// outcomeOf returns the next state of a round on trial. A later commit ends it as it would end one function's trial.
func outcomeOf(round ledger.Round, ledgers map[string]*ledger.Ledger, isLeaving bool) ledger.State {
	hasWayBack := map[string]bool{} // by the commits' digests, since none waits for the verdict on another member
	for _, l := range ledgers {
		if candidate := l.Revision(l.Candidate); candidate != nil && isPending(candidate) && l.IsWayBack(candidate) {
			hasWayBack[l.Group.Digest] = true
		}
	}
	outcome := ledger.Passed
	for member, number := range round.Members {
		l := ledgers[member]
		if l == nil || l.Revision(number) == nil {
			return ledger.Withdrawn
		}
		rev := l.Revision(number)
		goesBack := l.Candidate == 0 || l.Candidate != number && l.Revision(l.Candidate).IsReturn()
		switch {
		case rev.State == ledger.Good:
		case l.Group.Digest != round.Digest && (rev.Weight < 100 || goesBack || hasWayBack[l.Group.Digest]):
			return ledger.Withdrawn
		case (rev.State == ledger.Checked || rev.State == ledger.OnTrial) && !isLeaving:
			outcome = ledger.OnTrial
		case rev.State != ledger.Passed:
			return ledger.Withdrawn
		}
	}
	return outcome
}
