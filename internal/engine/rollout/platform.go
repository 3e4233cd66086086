package rollout

import (
	"cmp"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file is about the Fission that a function runs on.

// platformInterval is how often an Obstacle is looked at again. Nothing tells us when it has gone.
const platformInterval = 15 * time.Second

// Platform is what a decision must know of that.
type Platform struct {
	Version fission.Version
	// QueuesCalls means that the router takes asynchronous calls, as those after 1.27 can.
	QueuesCalls bool
	// RunsMqtKeda means that the program which makes connectors is ready.
	RunsMqtKeda bool
	// Obstacle is set if the function that is wanted cannot work there.
	Obstacle *Obstacle
}

// Obstacle is something in a cluster that no release can get past. `apply`, `status` and a rollout all show it so.
type Obstacle struct {
	Reason, Cause, Cure string
}

func (o *Obstacle) Error() string { return o.Cause + "; " + o.Cure }

// LackOfRoom returns the Obstacle of a trouble that has a Cure.
func LackOfRoom(t kube.Trouble) *Obstacle {
	return &Obstacle{Reason: api.ReasonNoRoom, Cause: t.Why, Cure: t.Cure}
}

// isObstructed holds a revision back before anything is made for it. No way back is.
func (d *decider) isObstructed(rev *ledger.Revision) bool {
	obstacle := d.Platform.Obstacle
	if obstacle == nil || d.ledger.IsWayBack(rev) {
		if rev.Failure != nil && isObstacle(rev.Failure.Reason) {
			rev.Failure = nil
		}
		return false
	}
	rev.Failure = &api.Failure{Reason: obstacle.Reason, Message: obstacle.Error(), IsTransient: true}
	d.DecideAfter(platformInterval)
	return true
}

// WouldReturn reports whether a rollout wants a release that has served before, which no Obstacle holds back.
func WouldReturn(l *ledger.Ledger, r *api.FissionRollout) bool {
	return slices.ContainsFunc(Releases(r), func(wanted Release) bool {
		return slices.ContainsFunc(l.Revisions, func(rev *ledger.Revision) bool {
			return rev.State == ledger.Good && rev.Digest == wanted.Digest
		})
	})
}

func isObstacle(reason string) bool {
	return reason == api.ReasonConnectorShutOut || reason == api.ReasonFissionTooOld
}

// showObstacle keeps a release that has got past one, or that was there first, from being Ready.
func (d *decider) showObstacle() {
	if obstacle := d.Platform.Obstacle; obstacle != nil && !d.isHeldBack {
		d.fail(obstacle.Reason, "%v", obstacle)
		d.DecideAfter(platformInterval)
	}
}

// queueTime is how long an asynchronous call to a Function may wait in the router's queue. It names that very Function.
func (d *decider) queueTime(fn *kube.Object) time.Duration {
	const byDefault = 6 * time.Hour
	invocation := node.Get(fn.Spec(), "invocation")
	if invocation == nil && !d.Platform.QueuesCalls {
		return 0
	}
	maxAge, _ := time.ParseDuration(node.Text(invocation, "maxAge")) // Fission has checked it
	return cmp.Or(maxAge, byDefault)
}
