package rollout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file finds the revision for what is wanted, or begins one.

// nextRelease returns the one to get now. A canary of `promote --weight` comes only once the release beside it
// is stable, with the same triggers.
func (s State) nextRelease(l *ledger.Ledger) Release {
	if stable := l.Revision(l.Stable); stable == nil || stable.Digest != s.Wanted[0].Digest {
		return s.Wanted[0]
	}
	return s.Wanted[len(s.Wanted)-1]
}

// attempt returns the ledger.Revision.Attempt of a release.
func (d *decider) attempt(release Release) string {
	settings, _ := json.Marshal(d.Rollout.Spec.Settings) // it holds only numbers and text
	parts := []string{release.Digest, string(settings), d.ledger.Group.Digest}
	if d.hold != nil {
		parts = append(parts, fmt.Sprint(d.hold.At.UnixNano()))
	}
	return api.Digest(parts...)
}

// noteWanted makes what is wanted the candidate, unless it is stable.
func (d *decider) noteWanted() {
	last := d.candidate()
	next := last
	switch {
	case d.isFrozen:
		next = nil
	case !d.IsRemoved:
		next = d.revisionFor(d.nextRelease(d.ledger))
	case next != nil && next.State != ledger.Failed:
		next = nil // but a verdict outlasts `kubectl replace`
	}
	if last != next && last != nil {
		last.WasRolledBack = d.hold != nil && !last.IsRollback && last.Failure == nil
		if last.WasRolledBack && last == d.ledger.Trial() {
			last.LogFrom = last.Function
		}
		if isPending(last) {
			d.end(last)
		}
	}
	if d.ledger.Candidate = 0; next != nil && next != d.stable() {
		d.ledger.Candidate = next.Number
	}
	if next != nil && d.hold == nil {
		d.ledger.Wanted.Revision = next.Number
	}
}

// isPending is true of a revision that may yet get traffic.
func isPending(rev *ledger.Revision) bool {
	return rev.State == ledger.Preparing || rev.State == ledger.Waiting || rev.State == ledger.Checked
}

func (d *decider) revisionFor(release Release) *ledger.Revision {
	attempt, stable, candidate := d.attempt(release), d.stable(), d.candidate()
	inPlay := []*ledger.Revision{stable, d.ledger.Trial(), candidate}
	if candidate != nil && candidate.IsRenewal && d.hold == nil {
		inPlay = []*ledger.Revision{candidate, stable}
	}
	i := slices.IndexFunc(inPlay, func(rev *ledger.Revision) bool {
		if rev == nil || rev.Digest != release.Digest || rev.State == ledger.Withdrawn && !d.IsLeaving {
			return false
		}
		isSameAttempt := rev.Attempt == attempt && !d.isRetried && !isOverruled(rev)
		return rev.Failure == nil || rev.State == ledger.Good || isSameAttempt
	})
	var rev *ledger.Revision
	switch {
	case i < 0:
		rev = d.addRevision(release)
	case inPlay[i] == stable && d.isRenewalAsked():
		rev = d.addRenewal(release)
	default:
		rev = inPlay[i]
	}
	rev.Attempt = attempt
	d.describe(rev, release)
	// To run `apply` again is to ask for that. Only a release that has had traffic needs a `retry` too.
	isNewRun := d.IsApply() && d.Rollout.Status.Phase == ""
	if rev.Failure != nil && (d.isRetried || isNewRun && (rev.State != ledger.Failed || rev.Failure.IsTransient)) {
		rev.Failure, rev.Retries = nil, 0
		if rev.State == ledger.Failed {
			rev.State = ledger.Preparing
		}
	}
	return rev
}

// isOverruled is true of a revision that the judge has stopped, and that someone wants all the same.
func isOverruled(rev *ledger.Revision) bool {
	return rev.Approval.Overrules && rev.Failure.CanBeOverruled()
}

func (d *decider) addRevision(release Release) *ledger.Revision {
	l, last := d.ledger, d.candidate()
	returns, commit := l.PassedAs(release.FunctionDigest, release.Digest), l.Wanted.Commit
	if d.hold != nil {
		returns, commit = d.hold.To, l.Revision(d.hold.To).Commit
	}
	rev := l.Add(ledger.Preparing, d.Now)
	rev.Returns, rev.Commit, rev.IsRollback = returns, commit, d.hold != nil
	rev.Changes = describeChanges(d.releases[l.Stable], release)
	if last != nil && last.Digest == release.Digest { // nobody is asked twice about one release
		rev.Approval = ledger.Approval{At: last.Approval.At, Overrules: last.Approval.Overrules}
	}
	return rev
}

// isRenewalAsked reports whether the stable release is to get new pods: a retry that has nothing else to try does that.
func (d *decider) isRenewalAsked() bool {
	if candidate := d.candidate(); candidate != nil {
		return candidate.IsRenewal && d.hold == nil && (d.isRetried || isOverruled(candidate))
	}
	return d.isRetried && !d.wasHeld && d.State.Ledger != nil && d.stable().Function != "" && d.stable().Failure == nil
}

func (d *decider) addRenewal(release Release) *ledger.Revision {
	rev := d.addRevision(release)
	rev.IsRenewal, rev.Returns, rev.Changes = true, 0, "new pods"
	rev.Approval.At = d.Now // someone has just asked for it
	d.retire(release, d.stable().Function)
	return rev
}

// retire keeps the Functions of a release from getting traffic again, but for one.
func (d *decider) retire(release Release, except string) {
	for _, fn := range d.Functions {
		if fn.Name() != except && release.Matches(fn) {
			d.entry(ledger.Ref{Kind: fission.Function, Name: fn.Name()}).Condemned = versionOf(fn)
		}
	}
}

// describe writes into a revision what it makes and needs.
func (d *decider) describe(rev *ledger.Revision, release Release) {
	d.releases[rev.Number] = release
	rev.Digest, rev.FunctionDigest, rev.Pin = release.Digest, release.FunctionDigest, release.Pin
	rev.Manifests, rev.Makes = release.manifests, release.makes()
	for _, ref := range release.needs {
		addNeed(rev, ref)
	}
}

func addNeed(rev *ledger.Revision, ref ledger.Ref) {
	if !slices.Contains(rev.Needs, ref) {
		rev.Needs = append(slices.Clip(rev.Needs), ref)
	}
}

// wanted returns the revision that the status is about. It is nil only if a first release has been called off.
func (d *decider) wanted() *ledger.Revision { return cmp.Or(d.candidate(), d.stable()) }
