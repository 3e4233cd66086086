package api

import (
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Phase is how far a rollout has got.
type Phase string

// The phases, in their order.
const (
	Building  Phase = "Building"
	Loading   Phase = "Loading"
	Checking  Phase = "Checking"
	Waiting   Phase = "Waiting"
	Moving    Phase = "Moving"
	Observing Phase = "Observing"
	Ready     Phase = "Ready"
	Failed    Phase = "Failed"
)

// Phases returns them all.
func Phases() []Phase {
	return []Phase{Building, Loading, Checking, Waiting, Moving, Observing, Ready, Failed}
}

// The conditions, as kstatus reads them.
const (
	ConditionReady       = "Ready"
	ConditionReconciling = "Reconciling"
	ConditionStalled     = "Stalled"
)

// ConditionFailing is added once a release that has passed does badly. kstatus does not read it.
const ConditionFailing = "Failing"

// The reasons of a failure.
const (
	ReasonInvalid     = "Invalid"
	ReasonBuildFailed = "BuildFailed"
	ReasonRefused     = "Refused"
	ReasonCheckFailed = "CheckFailed"
	ReasonRouteFailed = "RouteRefused"
	ReasonTurnedBack  = "TurnedBack"
	ReasonCannotJudge = "CannotJudge"
	ReasonGroupFailed = "GroupFailed"
	ReasonRolledBack  = "RolledBack"

	// These say what is wrong with the cluster.
	ReasonFissionTooOld     = "FissionTooOld"
	ReasonRouterUnreachable = "RouterUnreachable"
	ReasonNoRoom            = "NoRoom"
	ReasonConnectorShutOut  = "ConnectorShutOut"
	ReasonConnectorStalled  = "ConnectorStalled"
)

// Status is how far the engine has got. It is a view of the function's ledger, so it may be lost.
type Status struct {
	// +optional
	ObservedGeneration int64 `json:"observedGeneration,omitempty"`
	// +kubebuilder:validation:Enum=Building;Loading;Checking;Waiting;Moving;Observing;Ready;Failed
	// +optional
	Phase Phase `json:"phase,omitempty"`
	// Message says what the rollout waits for, or why it has failed.
	// +optional
	Message string `json:"message,omitempty"`
	// Serving is the Function that gets the traffic. During a canary it is the older one.
	// +optional
	Serving string `json:"serving,omitempty"`
	// Stable is the Function that the traffic goes back to, if a release fails.
	// +optional
	Stable string `json:"stable,omitempty"`
	// Weight is the percentage of requests that a canary gets.
	// +optional
	Weight int `json:"weight,omitempty"`
	// Dropped names the routes that the release no longer has, if they had requests, and says how many.
	// +optional
	Dropped string `json:"dropped,omitempty"`
	// +listType=map
	// +listMapKey=type
	// +optional
	Conditions []metav1.Condition `json:"conditions,omitempty"`
	// LastHandledReconcileAt is the last request to try again that the engine has seen.
	// +optional
	LastHandledReconcileAt string `json:"lastHandledReconcileAt,omitempty"`
	// LastHandledRequest is the same for the last rollback or approval.
	// +optional
	LastHandledRequest string `json:"lastHandledRequest,omitempty"`

	// Target is a digest of the release that the status is about, and Since is when the engine first saw it.
	// +optional
	Target string `json:"target,omitempty"`
	// +optional
	Since metav1.Time `json:"since,omitzero"`
	// +optional
	Failure *Failure `json:"failure,omitempty"`
	// Retained holds the Secrets and ConfigMaps of this release and of earlier ones, until they are removed.
	// +optional
	Retained []Reference `json:"retained,omitempty"`
}

// Failure is why a release does not get the traffic.
type Failure struct {
	Reason  string `json:"reason"`
	Message string `json:"message"`
	// Cause is the last error in the log of a release that was turned back.
	// +optional
	Cause string `json:"cause,omitempty"`
	// IsTransient means that the cause is outside the release, so the engine tries again by itself.
	// +optional
	IsTransient bool `json:"mayPass,omitempty"`
	// IsProvisional means that a verdict is still being checked, or that the release is going to be tried again.
	// +optional
	IsProvisional bool `json:"isProvisional,omitempty"`
}

// CanBeOverruled is true of a failure that an approval lifts.
func (f *Failure) CanBeOverruled() bool {
	return f != nil && (f.Reason == ReasonTurnedBack || f.Reason == ReasonCannotJudge)
}

// IsReady reports whether a deployer has nothing more to wait for.
func (s Status) IsReady() bool {
	return slices.ContainsFunc(s.Conditions, func(c metav1.Condition) bool {
		return c.Type == ConditionReady && c.Status == metav1.ConditionTrue
	})
}

// IsCurrent reports whether the status is about the rollout's present spec.
func (r *FissionRollout) IsCurrent() bool {
	return r.Status.ObservedGeneration == r.Generation && r.Status.Phase != "" &&
		r.Status.LastHandledReconcileAt == r.Annotations[AnnotationRetry]
}
