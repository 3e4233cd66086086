package rollout

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
)

// RestorePatience is how long a backup may take from one of a function's objects to another.
const RestorePatience = 5 * time.Minute

// openLedger reports whether there is one to go by. If it is missing or damaged, another is made from what is live.
func (d *decider) openLedger() bool {
	id := ledger.IDOf(d.Rollout.ID())
	if err := d.Rollout.Validate(); err != nil && !d.IsRemoved {
		d.fail(api.ReasonInvalid, "%v", err)
		return false
	}
	if d.invalid != nil && d.hold == nil {
		d.fail(api.ReasonInvalid, "%v", d.invalid)
	}
	if errors.Is(d.LedgerErr, ledger.ErrTooNew) {
		d.fail(api.ReasonInvalid, "its ledger, the %s, cannot be read, as %v; upgrade, or delete that to start from "+
			"what serves now", id, d.LedgerErr)
		return false
	}
	if d.State.Ledger == nil && d.IsRemoved && !d.IsApply() { // only a ledger gives the controller leave to remove
		return false
	}
	isRestored := d.Rollout.Annotations[api.AnnotationHeldBack] != "" && d.Rollout.Status.Target == ""
	if d.State.Ledger == nil && isRestored && !d.isDue(d.Rollout.CreationTimestamp.Add(RestorePatience)) {
		d.Status.Phase = api.Building
		d.Status.Message = fmt.Sprintf("it is a copy of a rollout whose release was held back, so it waits for the "+
			"%s to be restored; if that will not be, remove the annotation %s", id, api.AnnotationHeldBack)
		return false
	}
	if d.State.Ledger != nil {
		d.ledger = d.State.Ledger.Clone()
	}
	if d.ledger == nil || !d.openReleases() {
		d.adoptAll()
	}
	d.noteOwner()
	return true
}

// openReleases reads the manifests of the revisions that have traffic, and reports whether they are whole.
func (d *decider) openReleases() bool {
	for _, rev := range []*ledger.Revision{d.stable(), d.ledger.Trial()} {
		if rev == nil {
			continue
		}
		if i := slices.IndexFunc(d.Wanted, func(r Release) bool { return r.Digest == rev.Digest }); i >= 0 {
			d.describe(rev, d.Wanted[i])
			continue
		}
		release, err := decodeRelease(d.Rollout.ID(), rev, d.Decoded)
		switch fn := d.function(rev.Function); {
		case err != nil:
			return false
		case d.isSealed(rev.Seal()), d.wasOpen(rev):
			d.releases[rev.Number] = release
		case fn != nil:
			if d.describe(rev, d.liveRelease(fn, d.Triggers)); rev.Number == d.ledger.Wanted.Revision {
				d.ledger.Wanted.Revision = 0 // it may no longer be that
			}
		case rev.State == ledger.Good && d.ledger.Trial() == nil:
			d.ledger.Stable = 0
		default:
			return false
		}
	}
	return true
}

func (d *decider) noteOwner() {
	owner := &d.ledger.Owner
	if d.IsRemoved {
		if d.ledger.Group = (ledger.Membership{}); d.ledger.RemovedAt.IsZero() {
			d.ledger.RemovedAt = d.Now
			d.adoptRelatives(d.Now)
		}
		return
	}
	d.ledger.RemovedAt = time.Time{}
	d.noteRequests()
	owner.Controller = d.Controller
	owner.Lineage = preview.LineageOf(d.Rollout.Spec.Function).String()
	if owner.Deployer != d.Deployer {
		owner.Deployer, owner.IsDeployerHere = d.Deployer, false
	}
	owner.IsDeployerHere = owner.IsDeployerHere || d.Deployers != nil && d.Deployers.Has(owner.Deployer)
}

func (d *decider) closeLedger() {
	// The UID is known only after the first write, and is not worth one of its own before anything serves.
	serves := d.ledger.Stable != 0 || d.ledger.Trial() != nil
	if owner := &d.ledger.Owner; !d.IsRemoved && (serves || owner.UID != "") {
		owner.UID = d.LedgerUID
	}
	d.ledger.Trim()
	d.Decision.Ledger, d.Releases = d.ledger, slices.Collect(maps.Values(d.releases))
}

// markRollout notes on a rollout that what it wants is not what serves. A backup has no status, and may bring the
// rollout back before all else. Without the mark, a canary or a failed release would be taken for the first.
func (d *decider) markRollout() {
	if d.IsApply() || d.IsRemoved {
		return
	}
	isMarked, candidate := d.Rollout.Annotations[api.AnnotationHeldBack] != "", d.candidate()
	hasGroupFailed := d.failedMember() != ""
	switch {
	case isMarked && candidate == nil && !hasGroupFailed && d.hold == nil:
		d.act(Action{Verb: ClearHeldBack, IsBookkeeping: true})
	case isMarked, d.stable() == nil:
	case d.hold != nil, hasGroupFailed, // even what serves would be held back, if it were taken for a first release
		candidate != nil && (candidate.Failure != nil || candidate.Weight > 0 && candidate.Weight < 100 ||
			candidate.State == ledger.Waiting):
		d.act(Action{Verb: SetHeldBack, IsBookkeeping: true})
	}
}
