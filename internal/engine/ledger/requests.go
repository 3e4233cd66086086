package ledger

import (
	"cmp"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
)

// This file has what is asked of the engine: by a deployer, and by the commands that overrule one. A command only
// writes here. The engine then makes the cluster so, as it does for all else in a ledger.

// Wanted is what the deployer asks for, as the engine has last seen it.
type Wanted struct {
	// Digest changes when another release of the function, or of its group, is wanted.
	Digest string `json:"digest,omitempty"`
	// Revision is the number of the one that was made for it.
	Revision int `json:"revision,omitempty"`
	// Commit is the one in which it was first seen, if that is known.
	Commit string `json:"commit,omitempty"`
	// Settings and Group are kept only under `apply`, where no FissionRollout has them.
	Settings api.Settings `json:"settings,omitzero"`
	Group    *api.Group   `json:"group,omitempty"`
}

// Hold is a rollback. It stands in for what is wanted, until that changes or someone asks to retry.
type Hold struct {
	// To is the number of the good revision to serve. With 0, nothing moves on.
	To int `json:"to,omitempty"`
	// Without names those of its triggers that other functions have by now.
	Without []Ref `json:"without,omitempty"`
	// Leaves has the keys of routes that it lacks, and that have come from other functions. They stay as they are.
	Leaves []string `json:"leaves,omitempty"`
	// Before is the first Move of its group that it takes back. The group moves only once all members have the same.
	Before int       `json:"before,omitempty"`
	At     time.Time `json:"at"`
}

// Approval is someone's word that a revision may go on.
type Approval struct {
	At time.Time `json:"at"`
	// Weight is that of the step which it ends, or 0 if it only lets the trial begin.
	Weight int `json:"weight,omitempty"`
	// Overrules means that it is given against a verdict, so that the revision is not judged again.
	Overrules bool `json:"overrules,omitempty"`
}

// Request is the last that a command has made.
type Request struct {
	// ID comes back in the status, once that has taken the request into account.
	ID string `json:"id"`
	// IsRetry is set until the engine has seen it. Under the controller, an annotation asks for that instead.
	IsRetry bool `json:"isRetry,omitempty"`
}

// IsApproved reports whether the revision has had an Approval.
func (r *Revision) IsApproved() bool { return !r.Approval.At.IsZero() }

// IsReturn reports whether the revision brings back a release that has served. Nothing judges or delays such a one.
func (r *Revision) IsReturn() bool { return r.Returns != 0 }

// IsWayBack reports whether a revision is a rollback, or a revert that brings back all of an earlier one.
func (l *Ledger) IsWayBack(r *Revision) bool {
	earlier := l.Revision(r.Returns)
	return r.IsRollback || earlier != nil && earlier.Digest == r.Digest
}

// PassedAs returns the number of the good revision that a release would bring back, or 0. The last word on it counts,
// so one that someone has rolled back has to do well again.
func (l *Ledger) PassedAs(release, digest string) int {
	stable := l.Revision(l.Stable)
	for _, r := range slices.Backward(l.Revisions) {
		isIt := r.Digest == digest || r.FunctionDigest == release && stable != nil && stable.FunctionDigest != release
		switch {
		case !isIt || r == stable:
		case r.WasRolledBack && (r.Digest == digest || !r.MovedAt.IsZero()): // else other triggers were called off
			return 0
		case r.State == Good:
			return r.Number
		}
	}
	return 0
}

// IsHeldBack reports whether a Hold keeps what is wanted from serving. In a group, it may not for each member.
func (l *Ledger) IsHeldBack() bool {
	if l.Hold == nil {
		return false
	}
	held, wanted := l.Revision(l.Hold.To), l.Revision(l.Wanted.Revision)
	return held == nil || wanted == nil || held.Digest != wanted.Digest || len(l.Hold.Without) > 0
}

// Serving returns the revision that has all of the traffic, or else most of the say over it, or nil.
func (l *Ledger) Serving() *Revision {
	if trial := l.Trial(); trial != nil && trial.Weight == 100 {
		return trial
	}
	return l.Revision(l.Stable)
}

// WantedLog returns the Log of the revision that a status is about.
func (l *Ledger) WantedLog() string {
	return cmp.Or(l.Revision(l.Candidate), l.Revision(l.Stable), &Revision{}).Log
}
