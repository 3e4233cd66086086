// Package rollout decides how a function gets from the release that it has to the one that is wanted.
//
// Decide is a function of what is wanted, what is live, the function's ledger and the time. It returns the next ledger,
// and the writes that make the cluster like that. It calls nothing and remembers nothing, so whoever runs it may be
// stopped at any moment. Package driver observes and acts for it, in the controller and in `apply` alike.
//
// Three rules hold throughout: no trigger is pointed at a Function that has not passed its check, no Function is
// written while it has requests, and no route is given up while a function wants it.
package rollout

import (
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/judge"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// State is all that a decision depends on.
type State struct {
	Options
	Now time.Time
	// WatchingSince is when the present, unbroken run of decisions with IsWatching began. It is zero if there is none.
	WatchingSince time.Time
	// Refusal is what the API server has said to a write of the last decision.
	Refusal *Refusal
	// Deleted has what the last decision has deleted. Nothing else tells that a Secret is gone.
	Deleted []fission.ID

	// Rollout has the last status, and Wanted its releases. If IsRemoved, it has only a name.
	Rollout   *api.FissionRollout
	Wanted    []Release
	IsRemoved bool
	// IsFromLedger means that it has only a name and a status, until Resolved takes the rest from the ledger.
	IsFromLedger bool
	// Commit is the one that the deployer is at, if WantsCommit and that is known.
	Commit string
	// Log is that of WantsLogOf.
	Log string
	// Deployer is the rollout's kube.DeployedBy.
	Deployer string
	// Ledger is nil if there is none, or if LedgerErr says why it cannot be opened. LedgerUID is its ConfigMap's.
	Ledger    *ledger.Ledger
	LedgerErr error
	LedgerUID types.UID
	// Decoded has the Releases of an earlier decision, if any. They need not be read or vouched for again.
	Decoded []Release
	// Rounds has those of its groups, by name.
	Rounds map[string]*ledger.Round

	// Functions and Triggers are the rollout's own, and Temporary is what its checks have made.
	Functions, Triggers, Temporary []*kube.Object
	// Objects has the Packages and Environments that it refers to or that its ledger names, as far as they exist.
	Objects map[fission.ID]*kube.Object
	// Relatives has all releases of its Packages, and the Environments that it has made.
	Relatives []*kube.Object
	// Pods has those of each Function, and GaveUp those of them whose fetcher has failed for good.
	Pods   map[types.UID][]corev1.Pod
	GaveUp []corev1.Pod
	// Builders has those of the Packages that are waiting for one.
	Builders map[fission.ID]Builder
	// Connectors has those of WantsConnectorsOf, by the names of their triggers.
	Connectors map[string]Connector
	Platform   Platform
	// Probes has how far each probe of the last decision has got.
	Probes map[ProbeKey]Progress
	// Traffic is a reading of the routers, which may be seconds old, or nil. If one was tried, TrafficErr says why
	// there is none, and BlindSince when that began.
	Traffic    *judge.Reading
	TrafficErr error
	BlindSince time.Time
	// LastWatch is the Watch of the last decision.
	LastWatch judge.Watch
	// Trouble is what the Patrol of the last decision has found, if it has had enough requests to say.
	Trouble *Trouble

	// Rivals are the other triggers that share a name or a route with one that it has or wants. RivalLedgers has the
	// ledgers of their rollouts, and Claimants the other rollouts that want each of those, by NeedKey and RouteKeys.
	Rivals       []*kube.Object
	RivalLedgers map[string]*ledger.Ledger
	Claimants    map[string][]string
	// LeftInPlace has those of the routes that another function's rollback keeps as they are.
	LeftInPlace []string
	// Holders has one for each of Leftovers. Deployers is nil unless WantsDeployers.
	Holders   map[ledger.Ref]Holder
	Deployers *kube.Deployers

	// The rest is set by Resolved. wantedDigest is the WantedDigest of what the deployer wants, and hold is the
	// ledger's unless it has ended.
	wantedDigest string
	hold         *ledger.Hold
	// isHeldBack means that the hold keeps what the deployer wants from serving, and isFrozen that it wants nothing in
	// its place.
	isHeldBack, isFrozen bool
	// invalid says what is wrong with the rollout's own spec, if the ledger stands in for that.
	invalid error
}

// Builder is that of one Environment.
type Builder struct {
	kube.Builder
	// IsBusy means that a build is running, which a restart would fail.
	IsBusy bool
}

// Holder is what else needs an object. The zero value is nothing.
type Holder struct {
	// By is the object that does, or a Pod with no name.
	By fission.ID
	// IsHeir means that By is another ledger, which would delete the object in its turn.
	IsHeir bool
}

// Refusal is a write that the API server does not take.
type Refusal struct {
	Message string
	// Revision is that of its Action.
	Revision int
}

// Decision is what to do now.
type Decision struct {
	// Ledger is to be stored before anything else is done. It is nil if what is stored must be left alone.
	Ledger  *ledger.Ledger
	Actions []Action
	// Releases are those of the revisions that are in play.
	Releases []Release
	// Premises must be as they were read for any of that to be right, and only its Claimants may want a route of
	// Dropped. A cache may be behind, so the API server is asked.
	Premises []fission.ID
	Dropped  []string
	// Probes are those that should be running. Any other is stopped, and its outcome forgotten.
	Probes []Probe
	Status api.Status
	// After is when to decide again though nothing has changed, or zero.
	After time.Duration

	// NeedsTraffic means that it depends on a reading of the routers. If none was tried, it must be made again.
	NeedsTraffic bool
	// Watch has what the routers have shown, for the next decision.
	Watch judge.Watch
	// Patrol is set under the controller, while a release serves and none is on trial.
	Patrol *Standard

	// IsWatching means that a revision on trial has its traffic, or that a verdict is being checked.
	IsWatching bool
	// IsBusy means that traffic is still to be moved or judged, even if the rollout has failed.
	IsBusy bool
	// AwaitsRequests means that a canary waits for requests, for as long as it takes.
	AwaitsRequests bool
	// AwaitsGroup means that it has passed, and waits only for the others of its group.
	AwaitsGroup bool
	// Draining names the Functions that stay only for their requests.
	Draining []string
	// IsGone means that nothing is left of a removed function but its ledger, which is to be deleted.
	IsGone bool
}

// DecideAfter asks for another decision after a delay at the latest.
func (d *Decision) DecideAfter(delay time.Duration) {
	if delay > 0 && (d.After == 0 || delay < d.After) {
		d.After = delay
	}
}

// Verb is the kind of an Action.
type Verb int

// The verbs.
const (
	// Create makes Object.
	Create Verb = iota
	// Replace gives Live the labels, annotations and spec of Object.
	Replace
	// Delete deletes Live, unless it has changed. A Secret or a ConfigMap is known only by its name.
	Delete
	// Remake deletes the trigger Live with all that it owns, so that another can be made.
	Remake
	// StopConnector leaves the Deployment Live with no pods, unless it has changed.
	StopConnector
	// Rebuild has Fission build the Package Live again.
	Rebuild
	// RestartBuilder has Fission make a new builder for the Environment Live.
	RestartBuilder
	// ReplacePod deletes Pod.
	ReplacePod
	// SetHeldBack sets api.AnnotationHeldBack on the rollout, and ClearHeldBack removes it.
	SetHeldBack
	ClearHeldBack
)

// Action is one write. None relies on another of the same decision.
type Action struct {
	Verb   Verb
	Object fission.Object
	Live   *kube.Object
	Pod    corev1.Pod
	Reason string
	// Revision is the number of the one that fails if the API server refuses this, or 0.
	Revision int
	// IsBookkeeping means that it changes nothing that a user has asked for.
	IsBookkeeping bool
}

// Probe loads a Function's code, checks it and warms it. Once that has passed, it keeps the Function warm.
type Probe struct {
	ProbeKey
	Function *kube.Object
	// Triggers are those that are wanted, so that the check can send what they would.
	Triggers []fission.Object
	// Pods is how many the Function should have.
	Pods int
	// IsReturn means that its release has served before, so that the check waits for no other, and for no time.
	IsReturn bool
}

// ProbeKey tells probes apart.
type ProbeKey struct {
	UID     types.UID
	Release string
	// OnlyWarms is for a Function that has passed before.
	OnlyWarms bool
}

// Finding is what a check has learnt of a Function that has passed.
type Finding struct {
	// Caveat says what it could not show, if anything.
	Caveat string
	// Image is the kube.RunningImage of the pods that it saw.
	Image string
}

// Progress is how far a probe has got.
type Progress struct {
	// Phase is api.Loading or api.Checking, and Message what it waits for.
	Phase   api.Phase
	Message string
	// Passed is set once it has.
	Passed *Finding
	// Failure comes with the Log that shows it.
	Failure *api.Failure
	Log     string
}
