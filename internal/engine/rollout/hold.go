package rollout

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// This file lets the ledger say what is wanted: after a rollback, and for a command that has no project at hand. No
// other step knows of that. To them, a rollback is a push of an earlier release.

// ErrNeedsProject means that a ledger does not hold enough of what is wanted to go on with it.
var ErrNeedsProject = errors.New("only `fission-krm apply`, run in its project, can go on with it")

// WantedDigest returns the ledger.Wanted.Digest of a rollout and its Releases.
func WantedDigest(r *api.FissionRollout, wanted []Release) string {
	parts := []string{ledger.MembershipOf(r).Digest}
	for _, release := range wanted {
		parts = append(parts, release.Digest)
	}
	return api.Digest(parts...)
}

// Resolved returns the state with what is in fact wanted. It needs the ledger, and the rollout's own objects.
func (s State) Resolved() (State, error) {
	l := s.Ledger
	switch {
	case s.IsRemoved:
		return s, nil
	case s.IsFromLedger:
		if err := s.recallRollout(); err != nil {
			return s, err
		}
	case len(s.Wanted) == 0 && !s.IsApply():
		s.recallInPlaceOfInvalid()
	default:
		s.wantedDigest = WantedDigest(s.Rollout, s.Wanted)
	}
	if l == nil || l.Hold == nil || l.Wanted.Digest != s.wantedDigest || s.isRetryAsked(l) || len(s.Wanted) == 0 {
		return s, nil
	}
	s.hold, s.isHeldBack = l.Hold, true
	held, isKnown := s.recall(l.Revision(l.Hold.To))
	if !isKnown { // what serves is still better than what someone has rolled back
		s.isFrozen = true
		return s, nil
	}
	held = held.Without(l.Hold.Without)
	s.isHeldBack = held.Digest != s.Wanted[len(s.Wanted)-1].Digest
	if s.IsFromLedger {
		s.isHeldBack = l.IsHeldBack()
	}
	s.isHeldBack = s.isHeldBack || s.invalid != nil
	s.Wanted, s.Rollout = []Release{held}, new(*s.Rollout)
	s.Rollout.Spec.Triggers = held.Triggers
	return s, nil
}

func (s State) isRetryAsked(l *ledger.Ledger) bool {
	request := s.Rollout.Annotations[api.AnnotationRetry]
	return request != "" && request != l.Retry || l.Request.IsRetry
}

// recall returns the release of a revision, if its manifests are kept and may be written.
func (s State) recall(rev *ledger.Revision) (_ Release, isKnown bool) {
	if rev == nil || rev.Manifests == "" || !s.isSealed(rev.Seal()) {
		return Release{}, false
	}
	release, err := decodeRelease(s.Rollout.ID(), rev, s.Decoded)
	release.needs = slices.DeleteFunc(slices.Clone(rev.Needs),
		func(ref ledger.Ref) bool { return ref.Kind == fission.Function })
	return release, err == nil
}

// CanRecall reports whether the engine could bring a revision back. The state needs the rollout's own objects.
func (s State) CanRecall(rev *ledger.Revision) bool {
	_, isKnown := s.recall(rev)
	return isKnown
}

// Without returns the release less some of its triggers.
func (r Release) Without(triggers []ledger.Ref) Release {
	if len(triggers) == 0 {
		return r
	}
	r.Triggers = slices.DeleteFunc(slices.Clone(r.Triggers), func(trigger fission.Object) bool {
		return slices.Contains(triggers, ledger.RefTo(trigger.ID()))
	})
	return r.completed()
}

// recallRollout fills in a rollout that has only a name and a status.
func (s *State) recallRollout() error {
	l := s.Ledger
	if l == nil {
		return ErrNeedsProject
	}
	rev := l.Revision(l.Wanted.Revision)
	if l.Hold != nil && !l.Request.IsRetry {
		rev = cmp.Or(l.Revision(l.Hold.To), l.Revision(l.Stable), rev)
	}
	release, isKnown := s.recall(rev)
	// A ledger may lack a function's own check, so the release must have passed that, or have a Function that holds it.
	isKnown = isKnown && (s.hasPassedItsCheck(rev) || slices.ContainsFunc(s.Functions, release.Matches))
	if isCalledOff := l.Hold != nil && l.Hold.To == 0 && !l.Request.IsRetry; isCalledOff && !isKnown {
		var err error
		release, err = ReleaseOf(s.Rollout.ID(), rev) // nothing of it will be written
		isKnown = err == nil
	}
	if !isKnown {
		return ErrNeedsProject
	}
	if live := first(s.Functions, release.Matches); live != nil {
		release.Function = release.Function.Clone()
		release.Function.SetAnnotation(api.AnnotationCheck, live.Annotation(api.AnnotationCheck))
	}
	s.Rollout, s.Wanted, s.wantedDigest = s.RolloutFor(release), []Release{release}, l.Wanted.Digest
	return nil
}

// recallInPlaceOfInvalid goes on with what was wanted last, so that a spec which cannot be read keeps nothing from
// being judged, repaired or rolled back.
func (s *State) recallInPlaceOfInvalid() {
	declared := *s.Rollout
	if s.recallRollout() != nil {
		return
	}
	recalled := s.Rollout.Spec
	s.invalid, s.Rollout = declared.Validate(), &declared
	recalled.Settings, recalled.Retained = declared.Spec.Settings, declared.Spec.Retained
	if group := declared.Spec.Group; group != nil { // which must not take it for a member of the next commit
		recalled.Group = new(*group)
		recalled.Group.Digest = cmp.Or(s.Ledger.Group.HeldFrom, s.Ledger.Group.Digest)
	}
	declared.Spec = recalled
}

func (s State) hasPassedItsCheck(rev *ledger.Revision) bool {
	return slices.ContainsFunc(s.Ledger.Revisions, func(other *ledger.Revision) bool {
		return other.FunctionDigest == rev.FunctionDigest && (other.State == ledger.Good || !other.MovedAt.IsZero())
	})
}

// RolloutFor returns one that wants a release, with the settings that a ledger of `apply` has kept.
func (s State) RolloutFor(release Release) *api.FissionRollout {
	r := api.New(s.Rollout.ID())
	r.Spec.Function, r.Spec.Triggers, r.Spec.KeepsName = release.Function, release.Triggers, release.KeepsName
	r.Spec.Settings, r.Spec.Group, r.Status = s.Ledger.Wanted.Settings, s.Ledger.Wanted.Group, s.Rollout.Status
	if access := accessSeal(r.Spec.Settings); access != "" && !s.isSealed(access) {
		r.Spec.Settings.Router, r.Spec.Settings.TokenSecretRef = "", nil
	}
	return r
}

// noteRequests brings the ledger up to date with what is asked for. A hold ends here.
func (d *decider) noteRequests() {
	l := d.ledger
	d.isRetried, d.wasHeld = d.isRetryAsked(l), l.Hold != nil
	l.Retry, l.Request.IsRetry = cmp.Or(d.Rollout.Annotations[api.AnnotationRetry], l.Retry), false
	if l.Hold = d.hold; l.Wanted.Digest != d.wantedDigest {
		l.Wanted = ledger.Wanted{Digest: d.wantedDigest, Commit: d.Commit}
	}
	if !d.IsFromLedger {
		l.Wanted.Settings, l.Wanted.Group = api.Settings{}, nil
	}
	if d.IsApply() && !d.IsFromLedger {
		l.Wanted.Settings, l.Wanted.Group = d.Rollout.Spec.Settings, d.Rollout.Spec.Group
	}
	if l.Group = ledger.MembershipOf(d.Rollout); l.Hold != nil && l.Group.Name != "" {
		l.Group.HeldFrom = l.Group.Digest
		l.Group.Digest = api.Digest(l.Group.Digest, strconv.Itoa(l.Hold.Before))
	}
}

// WantsCommit reports whether a decision could use the commit that the deployer is at.
func (s State) WantsCommit() bool {
	return len(s.Wanted) > 0 && (s.Ledger == nil || s.Ledger.Wanted.Digest != s.wantedDigest)
}

// showHold fails a rollout whose rollback is done, since what its deployer wants does not serve.
func (d *decider) showHold() {
	d.relyOnTriggers()
	if stable := d.stable(); stable != nil {
		d.fail(api.ReasonRolledBack, "it was rolled back, so revision %d serves until another release is pushed",
			stable.Number)
	} else {
		d.fail(api.ReasonRolledBack, "its first release was called off, so nothing serves until another is pushed")
	}
}

// isLeftInPlace reports whether a rollback keeps a route as it is.
func (d *decider) isLeftInPlace(key string) bool {
	return d.hold != nil && slices.Contains(d.hold.Leaves, key) || slices.Contains(d.LeftInPlace, key)
}

// wasRolledBack reports whether a trigger is that of a release which someone has gone back from.
func (d *decider) wasRolledBack(trigger *kube.Object) bool {
	writer := d.ledger.WriterOf(trigger.Object)
	return writer != nil && writer.WasRolledBack
}

// HeldClaims returns the keys of the triggers that a ledger's Hold wants, and of those that it does without.
func HeldClaims(id fission.ID, l *ledger.Ledger) (wanted, forgone []string) {
	held, err := ReleaseOf(id, l.Revision(l.Hold.To))
	if err != nil {
		return nil, nil
	}
	declared, _ := ReleaseOf(id, l.Revision(l.Wanted.Revision)) // then it does without nothing that we know of
	return ClaimsOf(held.Without(l.Hold.Without).Triggers), ClaimsOf(declared.Triggers)
}

// ClaimsOf returns the keys of some triggers' names and routes.
func ClaimsOf(triggers []fission.Object) []string {
	keys := routesOf(triggers)
	for _, trigger := range triggers {
		keys = append(keys, NeedKey(trigger.ID()))
	}
	return keys
}

// ReleaseOf returns what a revision makes, to look at. Nothing vouches for it.
func ReleaseOf(id fission.ID, rev *ledger.Revision) (Release, error) {
	if rev == nil || rev.Manifests == "" {
		return Release{}, fmt.Errorf("%s no longer keeps that revision", id.Name)
	}
	return decodeRelease(id, rev, nil)
}
