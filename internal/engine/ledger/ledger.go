// Package ledger is the engine's memory. Each function has one ledger, and all that the engine does follows from it:
// which release serves, which is on its way, what has been seen of it, and what is yet to be deleted. The engine writes
// its intent here first, and then makes the cluster so. A status is only a view of it.
//
// A ledger is a ConfigMap, so that `apply` needs nothing of ours in the cluster. It holds no Secret's data, and no
// `check` that may hold a password.
package ledger

import (
	"crypto/sha256"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/fission"
)

const (
	// keptRevisions is how many a ledger remembers.
	keptRevisions = 10
	// KeptReleases is how many good ones keep their Packages and Secrets, so that one can go back to them.
	KeptReleases = 3
	// keptWaysBack bounds the good revisions of those, which differ in their triggers.
	keptWaysBack = 6
)

// Ledger is that of one function.
type Ledger struct {
	// Stable is the number of the revision that has last done well: it serves, or is gone back to. Candidate is that of
	// the one that is wanted in its place. Either may be 0.
	Stable    int `json:"stable,omitempty"`
	Candidate int `json:"candidate,omitempty"`
	// Revisions has the newest last.
	Revisions []*Revision `json:"revisions,omitempty"`
	// Objects are those that the function needs, and those that it has left and that are not gone yet.
	Objects []*Entry `json:"objects,omitempty"`

	// Usual is how each route has answered in the trials that have passed. It outlasts the routers' counters.
	Usual judge.Baseline `json:"usual,omitempty"`

	Owner   Owner      `json:"owner"`
	Group   Membership `json:"group,omitzero"`
	Wanted  Wanted     `json:"wanted,omitzero"`
	Hold    *Hold      `json:"hold,omitempty"`
	Request Request    `json:"request,omitzero"`
	// Retry is the last value of api.AnnotationRetry that has been dealt with.
	Retry string `json:"retry,omitempty"`
	// RemovedAt is when the function was found to be no longer wanted.
	RemovedAt time.Time `json:"removedAt,omitzero"`
}

// Owner says whose a ledger is.
type Owner struct {
	// Controller is the UID of the CRD, if the controller runs the function, and UID is the ledger's own. While both
	// hold, a rollout that is missing was removed on purpose: it has not gone with its CRD, nor is it yet to be
	// restored.
	Controller string    `json:"controller,omitempty"`
	UID        types.UID `json:"uid,omitempty"`
	// Lineage is the function's preview.Lineage.
	Lineage string `json:"lineage,omitempty"`
	// Deployer is the rollout's kube.DeployedBy. IsDeployerHere means that it runs in this cluster.
	Deployer       string `json:"deployer,omitempty"`
	IsDeployerHere bool   `json:"isDeployerHere,omitempty"`
}

// IsApply reports whether `apply` runs the function, and not the controller.
func (o Owner) IsApply() bool { return o.Controller == "" }

// State is how far a revision has got.
type State string

// The states. A revision ends in one of the last three.
const (
	// Preparing is being built, loaded or checked. Waiting then waits for an Approval, and Checked for its turn.
	Preparing State = "Preparing"
	Waiting   State = "Waiting"
	Checked   State = "Checked"
	// OnTrial has traffic, and is judged. Passed has done well with it, and waits for its group, or for the rest of the
	// traffic.
	OnTrial State = "OnTrial"
	Passed  State = "Passed"
	// Good is the stable revision, or has been.
	Good   State = "Good"
	Failed State = "Failed"
	// Withdrawn has ended by no fault of its own.
	Withdrawn State = "Withdrawn"
)

// Revision is one attempt at a release and its triggers.
type Revision struct {
	Number int   `json:"number"`
	State  State `json:"state"`
	// Digest covers all that it makes, and FunctionDigest only its Function and Environment. Attempt also covers how
	// it is judged, and with whom: a failure holds for as long as that is the same.
	Digest         string `json:"digest"`
	FunctionDigest string `json:"release,omitempty"`
	Attempt        string `json:"attempt,omitempty"`
	// Commit is where it comes from, if that is known. Changes says in words how it differs from what was stable.
	Commit  string `json:"commit,omitempty"`
	Changes string `json:"changes,omitempty"`
	// Returns is the number of the good revision that it brings back, or 0. IsRollback means that a Hold has made it.
	Returns    int  `json:"returns,omitempty"`
	IsRollback bool `json:"isRollback,omitempty"`
	// IsRenewal means that it is the stable release again, for the sake of new pods.
	IsRenewal bool `json:"isRenewal,omitempty"`
	// WasRolledBack means that someone has gone back from it.
	WasRolledBack bool     `json:"wasRolledBack,omitempty"`
	Approval      Approval `json:"approval,omitzero"`
	// Manifests has what it makes, as JSON, for as long as it may serve again. Makes names those, but for the Function.
	Manifests string `json:"-"`
	Makes     []Ref  `json:"makes,omitempty"`
	// Inherited has the keys of those of its routes that were another function's, so that a rollback drops none.
	Inherited []string `json:"inherited,omitempty"`
	// Needs names what must stay for as long.
	Needs []Ref `json:"needs,omitempty"`
	// Function is the live one that gets its traffic, once one has passed.
	Function string `json:"function,omitempty"`
	// Ran is what its check has found in the pods.
	Ran Ran `json:"ran,omitzero"`
	// Weight is the percentage of the requests that it gets on trial. Pin, if set, is where `promote --weight` stops
	// it.
	Weight int `json:"weight,omitempty"`
	Pin    int `json:"pin,omitempty"`
	// Group names the Round that decides its trial, until that has. Move is the Round's, and stays.
	Group    string    `json:"group,omitempty"`
	Move     int       `json:"move,omitempty"`
	Evidence *Evidence `json:"evidence,omitempty"`
	// EarlierTrials counts those of its release that were turned back for what may have been an outage.
	EarlierTrials int `json:"earlierTrials,omitempty"`
	// LostDraws counts those in a row, up to its own, whose route an older router has left with the old code.
	LostDraws int `json:"lostDraws,omitempty"`
	// Caveat says what its check could not show or do, and Verdict what its trial has. Dropped is api.Status.Dropped.
	Caveat  string       `json:"caveat,omitempty"`
	Verdict string       `json:"verdict,omitempty"`
	Dropped string       `json:"dropped,omitempty"`
	Failure *api.Failure `json:"failure,omitempty"`
	// Log is the end of that of its build or its pods, if it has gone badly. LogFrom is the Function that it is yet to
	// be read from.
	Log     string `json:"log,omitempty"`
	LogFrom string `json:"logFrom,omitempty"`
	// Retries counts the attempts after a transient failure, and RetriedAt is the time of the last.
	Retries   int       `json:"retries,omitempty"`
	RetriedAt time.Time `json:"retriedAt,omitzero"`
	// It was first wanted at CreatedAt, got traffic at MovedAt, and lost that at LeftAt.
	CreatedAt time.Time `json:"createdAt"`
	MovedAt   time.Time `json:"movedAt,omitzero"`
	LeftAt    time.Time `json:"leftAt,omitzero"`
}

// Ran says which bytes a release stands for. The same source gives many builds, and the same tag many images.
type Ran struct {
	// IsChecked is false under `apply --no-check`.
	IsChecked bool `json:"isChecked,omitempty"`
	// Build is the fission.Object.Build of its Package.
	Build string `json:"build,omitempty"`
	// Image is the kube.RunningImage of its pods.
	Image string `json:"image,omitempty"`
}

// Evidence is a stretch of time in which a revision's traffic is compared with what had its routes before: while it is
// prepared, in one step of its trial, or after it has been turned back.
type Evidence struct {
	// Start is zero until the routers have been read. It covers the Functions New and Before, while the revision has
	// this Weight.
	Start  judge.Start    `json:"start,omitzero"`
	New    string         `json:"new,omitempty"`
	Before []judge.Source `json:"before,omitempty"`
	Weight int            `json:"weight,omitempty"`
	// Usual is how those did before the move, or once the revision has Passed, how that has. IsUsualGiven means that
	// it comes from an earlier trial, since the counters have an outage in them.
	Usual        judge.Baseline `json:"usual,omitempty"`
	IsUsualGiven bool           `json:"isUsualGiven,omitempty"`
	// Charge is what it has been turned back for, and Review what has become of that.
	Charge judge.Charge `json:"charge,omitzero"`
	Review judge.Review `json:"review,omitempty"`
	// Uncounted is the Start of the trial of a queue's release that was turned back, until its messages are counted.
	// IsOnSuspicion means that there was no proof.
	Uncounted     judge.Start `json:"uncounted,omitzero"`
	IsOnSuspicion bool        `json:"isOnSuspicion,omitempty"`
	// QuietSince is set for as long as neither Function has had a request.
	QuietSince time.Time `json:"quietSince,omitzero"`
	// HasNewRoute means that the revision has one that is not served yet, so that quiet before the move shows nothing.
	HasNewRoute bool `json:"hasNewRoute,omitempty"`
	// HasRolled means that the connectors of its queue triggers have followed the step.
	HasRolled bool `json:"hasRolled,omitempty"`
	// Watched is for how long an engine had looked on, by WatchedAt.
	Watched   time.Duration `json:"watched,omitempty"`
	WatchedAt time.Time     `json:"watchedAt,omitzero"`
}

// Ref names an object in the ledger's namespace.
type Ref struct {
	Kind fission.Kind `json:"kind"`
	Name string       `json:"name"`
}

// RefTo returns that of an object.
func RefTo(id fission.ID) Ref { return Ref{id.Kind, id.Name} }

// IsData reports whether the object is a Secret or a ConfigMap, which the engine knows only by its name.
func (r Ref) IsData() bool { return r.Kind == fission.Secret || r.Kind == fission.ConfigMap }

// In returns the object's identity.
func (r Ref) In(namespace string) fission.ID {
	return fission.ID{Kind: r.Kind, Namespace: namespace, Name: r.Name}
}

// Entry is an object that a ledger answers for.
type Entry struct {
	Ref
	// IsOurs means that it is the engine's to delete.
	IsOurs bool `json:"isOurs,omitempty"`
	// LeftAt is when the engine saw that it was no longer in use. It is zero while it is.
	LeftAt time.Time `json:"leftAt,omitzero"`
	// Holder says what else keeps it after that.
	Holder string `json:"holder,omitempty"`

	// The rest is for a Function. IsMade means that it was made for this ledger.
	IsMade          bool `json:"isMade,omitempty"`
	HasHadNoTraffic bool `json:"isUnused,omitempty"`
	// Passed is the version of it that has passed its check. Condemned is one that is about to be changed or deleted:
	// no engine takes that into use again, so the write is safe however late it comes.
	Passed    string `json:"passed,omitempty"`
	Condemned string `json:"condemned,omitempty"`
	// Connectors names the queue triggers whose connectors may ever have called it.
	Connectors []string `json:"connectors,omitempty"`
	// QueueTime is for how long after LeftAt an asynchronous call may still come.
	QueueTime time.Duration `json:"queueTime,omitempty"`
}

// Revision returns that of a number, or nil.
func (l *Ledger) Revision(number int) *Revision {
	return find(l.Revisions, func(r *Revision) bool { return r.Number == number })
}

// Add appends a revision.
func (l *Ledger) Add(state State, now time.Time) *Revision {
	added := &Revision{Number: 1, State: state, CreatedAt: now}
	for _, earlier := range l.Revisions {
		added.Number = max(added.Number, earlier.Number+1)
	}
	l.Revisions = append(l.Revisions, added)
	return added
}

// Trial returns the revision that has traffic and is not stable, or nil. There is one at most. It is the candidate,
// unless another has been wanted since it got the traffic.
func (l *Ledger) Trial() *Revision {
	return find(l.Revisions, func(r *Revision) bool { return r.State == OnTrial || r.State == Passed })
}

// LastGood returns the newest good revision that matches, or nil.
func (l *Ledger) LastGood(matches func(*Revision) bool) *Revision {
	for _, r := range slices.Backward(l.Revisions) {
		if r.State == Good && matches(r) {
			return r
		}
	}
	return nil
}

// Entry returns that of an object, or nil.
func (l *Ledger) Entry(ref Ref) *Entry {
	return find(l.Objects, func(e *Entry) bool { return e.Ref == ref })
}

func find[T any](all []*T, matches func(*T) bool) *T {
	if i := slices.IndexFunc(all, matches); i >= 0 {
		return all[i]
	}
	return nil
}

// Signature is what a revision writes on its triggers. That of an earlier ledger of the function is another.
func (r *Revision) Signature() string { return fmt.Sprint(r.Number, "@", r.CreatedAt.UnixMilli()) }

// WriterOf returns the revision that has written a trigger, or nil if that is not known.
func (l *Ledger) WriterOf(trigger fission.Object) *Revision {
	signature := trigger.Annotation(api.AnnotationRevision)
	number, _, _ := strings.Cut(signature, "@")
	return find(l.Revisions, func(r *Revision) bool {
		return strconv.Itoa(r.Number) == number && r.Signature() == signature
	})
}

// IsSettled reports whether a trigger is to stay as it is, and not to be undone if a trial ends badly.
func (l *Ledger) IsSettled(trigger fission.Object) bool {
	r, stable := l.WriterOf(trigger), l.Revision(l.Stable)
	// The stable revision of a removed function is not repaired, so without a Function it is no way back.
	hasNoWayBack := !l.RemovedAt.IsZero() && stable != nil && stable.Function == "" && l.Trial() == nil
	return r == nil || r.State == Good || hasNoWayBack
}

// Kept returns the revisions whose needs stay: those in play, and the last few good releases.
func (l *Ledger) Kept() (kept []*Revision) {
	var releases, digests []string
	trial := l.Trial()
	for _, r := range slices.Backward(l.Revisions) {
		isRecent := len(digests) < keptWaysBack &&
			(len(releases) < KeptReleases || slices.Contains(releases, r.FunctionDigest))
		isWayBack := l.Stable != 0 && r.State == Good && isRecent && !slices.Contains(digests, r.Digest)
		if isWayBack {
			digests = append(digests, r.Digest)
		}
		if isWayBack && !slices.Contains(releases, r.FunctionDigest) {
			releases = append(releases, r.FunctionDigest)
		}
		isOfHold := l.Hold != nil && (r.Number == l.Hold.To || r.Number == l.Wanted.Revision)
		if isWayBack || isOfHold || r == trial || r.Number == l.Stable || r.Number == l.Candidate {
			kept = append(kept, r)
		}
	}
	return kept
}

// Needs returns what the kept revisions need, and the Functions and Environments of those that have traffic.
func (l *Ledger) Needs() (refs []Ref) {
	for _, r := range l.Kept() {
		hasTraffic := r.Number == l.Stable || r == l.Trial()
		for _, ref := range r.Needs {
			hasPods := ref.Kind == fission.Function || ref.Kind == fission.Environment
			if hasTraffic || !hasPods || r.Number == l.Candidate {
				refs = append(refs, ref)
			}
		}
		for _, ref := range append([]Ref{{fission.Function, r.Function}}, r.Makes...) {
			if hasTraffic && ref.Name != "" && !ref.Kind.IsTrigger() {
				refs = append(refs, ref)
			}
		}
	}
	return refs
}

// Rounds names those that the function takes part in.
func (l *Ledger) Rounds() (names []string) {
	if trial := l.Trial(); trial != nil && trial.Group != "" && trial.Group != l.Group.Name {
		names = append(names, trial.Group)
	}
	if l.Group.Name != "" {
		names = append(names, l.Group.Name)
	}
	return names
}

// Trim forgets all but a summary of the revisions that are not kept, and the oldest of those altogether.
func (l *Ledger) Trim() {
	kept, spare := l.Kept(), len(l.Revisions)-keptRevisions
	l.Revisions = slices.DeleteFunc(l.Revisions, func(r *Revision) bool {
		if slices.Contains(kept, r) {
			return false
		}
		r.Manifests, r.Makes, r.Needs, r.Inherited, r.Evidence = "", nil, nil, nil, nil
		spare--
		return spare >= 0
	})
}

// Clone returns a copy that may be changed. Slices, maps and the Hold must be replaced, not edited.
func (l *Ledger) Clone() *Ledger {
	c := *l
	c.Revisions, c.Objects = nil, nil
	for _, r := range l.Revisions {
		revision := *r
		if r.Evidence != nil {
			revision.Evidence = new(*r.Evidence)
		}
		c.Revisions = append(c.Revisions, &revision)
	}
	for _, e := range l.Objects {
		c.Objects = append(c.Objects, new(*e))
	}
	return &c
}

// Seal returns a hash of the revision's manifests that cannot be forged.
func (r *Revision) Seal() string { return SealOf(r.Manifests) }

// SealOf is the same for any text.
func SealOf(text string) string { return fmt.Sprintf("%.16x", sha256.Sum256([]byte(text))) }
