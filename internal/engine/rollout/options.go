package rollout

import (
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// Options are what the one who runs the engine chooses.
type Options struct {
	// Controller is the UID of the CRD. It is empty under `apply`.
	Controller string
	Care       Care
	// IsDevelopment is for `apply --watch`. It judges no release, and removes a Function once no trigger names it.
	IsDevelopment bool
	// KeepsTriggers leaves the triggers that nobody wants any longer, and what a removed function serves with.
	KeepsTriggers bool
	// IsLeaving means that nobody is going to watch, so that nothing starts, and what is on trial goes back.
	IsLeaving bool
}

// Care is what a release must show before it is stable.
type Care int

// Each leaves out more than the one before.
const (
	// Checked releases are loaded and called before they get traffic, and judged once they have it.
	Checked Care = iota
	// Unchecked ones get no request, and all traffic once they have the pods that they start by themselves.
	Unchecked
	// Unawaited ones get it at once, and nothing waits for the requests of the release before.
	Unawaited
)

// IsApply reports whether `apply` runs the engine. It has the whole commit at once, and somebody waits for it.
func (o Options) IsApply() bool { return o.Controller == "" }

// Checks reports whether a Function gets requests before it gets traffic.
func (o Options) Checks(fn fission.Object) bool { return o.Care == Checked && !api.SkipsCheck(fn) }

// Judges reports whether releases with some settings are judged by their traffic.
func (o Options) Judges(settings api.Settings) bool {
	settings = settings.WithDefaults()
	return o.Care == Checked && !o.IsDevelopment && (settings.Observe.Duration > 0 || len(settings.Canary.Steps) > 0)
}
