package rollout

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// A queue trigger only asks for a move. Its messages follow once Fission's mqt-keda has rewritten the connector, and
// that has new pods: seconds later, or never. So a Function has traffic for as long as a connector calls it, and a
// release is watched only from when its connectors have rolled.

const (
	// connectorPatience is how long one may take, with pulling its image.
	connectorPatience = 3 * time.Minute
	// nudgeAfter is how long mqt-keda may take, before it is thought to have missed a move.
	nudgeAfter = 5 * time.Second
	// restingInterval is how often a connector that has rolled is looked at.
	restingInterval = 5 * time.Minute
)

// Connector is that of one trigger.
type Connector struct {
	kube.Connector
	HasTrigger bool
	// Err says why it is not known.
	Err error
}

// WantsConnectorsOf names the triggers whose connectors a decision must know.
func (s State) WantsConnectorsOf() (names []string) {
	for _, trigger := range s.Triggers {
		if trigger.HasConnector() {
			names = append(names, trigger.Name())
		}
	}
	for _, e := range cmp.Or(s.Ledger, &ledger.Ledger{}).Objects {
		names = append(names, e.Connectors...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// connectorsCalling returns those that may send a Function messages. One that cannot be read may, if it ever has.
func (s State) connectorsCalling(function string) (found []Connector) {
	e := cmp.Or(s.Ledger, &ledger.Ledger{}).Entry(ledger.Ref{Kind: fission.Function, Name: function})
	for name, c := range s.Connectors {
		mayCall := c.Calls(function) || c.Err != nil && e != nil && slices.Contains(e.Connectors, name)
		if mayCall && !s.staysOnName(name, function) {
			found = append(found, c)
		}
	}
	return found
}

// noteConnectors has a Function's entry name them, since they may outlast their triggers, or go to another function.
func (d *decider) noteConnectors(e *ledger.Entry) {
	names := slices.Clone(e.Connectors)
	for _, trigger := range d.plan {
		if trigger.HasConnector() && shareIn(trigger, e.Name) > 0 {
			names = append(names, trigger.Name())
		}
	}
	for name, c := range d.Connectors {
		if c.Calls(e.Name) {
			names = append(names, name)
		}
	}
	e.Connectors = slices.Compact(slices.Sorted(slices.Values(names)))
	calling := d.connectorsCalling(e.Name)
	if calling == nil || d.isNamedByATrigger(e.Name) {
		return
	}
	d.DecideAfter(d.connectorInterval())
	if !slices.ContainsFunc(calling, func(c Connector) bool { return c.HasTrigger }) { // so they are about to end
		d.Draining = append(d.Draining, e.Name)
	}
}

// lastMove is when a connector was last given something to follow.
func (d *decider) lastMove() (at time.Time) {
	for _, rev := range d.ledger.Revisions {
		at = latest(at, rev.MovedAt, rev.LeftAt)
	}
	for _, fn := range d.Functions { // a repair or a name that is restored is a move too
		if slices.ContainsFunc(d.plan, func(t fission.Object) bool { return shareIn(t, fn.Name()) > 0 }) {
			at = latest(at, fn.Created, fn.Written)
		}
	}
	return at
}

// connectorInterval is how soon to look at one that lags, since nothing tells us of it.
func (d *decider) connectorInterval() time.Duration {
	return min(max(d.Now.Sub(d.lastMove())/10, ReadingInterval), platformInterval)
}

// LagOf says why a connector does not send a trigger's messages where that says, or returns nil.
func LagOf(trigger fission.Object, c kube.Connector) *Obstacle {
	why, cure := "", "see that Fission's mqtrigger-keda runs, and what its log says"
	seePods := fmt.Sprintf("see `kubectl get pods -n %s -l app=%s`", trigger.Namespace(), trigger.Name())
	switch function := trigger.Refers(fission.Function).Name; {
	case c.HasRolledTo(function):
		return nil
	case c.Function == "":
		why = "does not exist"
	case c.Function != function:
		why = "still calls " + c.Function
	case c.Trouble.Why != "":
		why, cure = "does not start: "+c.Trouble.Why, cmp.Or(c.Trouble.Cure, seePods)
	default:
		why, cure = "has yet to restart", seePods
	}
	cause := fmt.Sprintf("the connector of the queue trigger %s %s", trigger.Name(), why)
	return &Obstacle{Reason: api.ReasonConnectorStalled, Cause: cause, Cure: cure}
}

// laggingConnector words the first that has not followed the plan, or returns "". With mustRun, it must have its pod.
func (d *decider) laggingConnector(mustRun bool) (why string) {
	for _, planned := range d.plan {
		live := d.trigger(planned.ID())
		if !planned.HasConnector() || d.Care == Unawaited ||
			live != nil && api.RolloutOf(live.Object) != d.Rollout.Name {
			continue
		}
		c, subject := d.Connectors[planned.Name()], "the connector of the queue trigger "+planned.Name()
		d.DecideAfter(restingInterval)
		switch lag := LagOf(planned, c.Connector); {
		case c.Err != nil && d.Rollout.IsCurrent() && d.Rollout.Status.Phase == api.Ready && d.candidate() == nil:
			continue // it had rolled, and nothing has moved since
		case live != nil && live.IsTerminating:
			why = subject + " is being removed, to be made anew; see that KEDA's operator runs"
		case c.Err != nil:
			why = fmt.Sprintf("%s cannot be read: %v", subject, c.Err)
		case lag != nil:
			why = lag.Error()
		case mustRun && c.Replicas > 0 && !c.HasReadyPod:
			why = subject + " is starting"
		default:
			continue
		}
		d.DecideAfter(d.connectorInterval())
		break
	}
	return why
}

// haveConnectorsRolled reports whether a step of a trial may be watched. Only one that is judged has to wait for them,
// so that nothing here holds up or undoes a way back. It waits once, since KEDA starts and ends pods at any time.
func (d *decider) haveConnectorsRolled(trial *ledger.Revision) bool {
	e := trial.Evidence
	if !d.isJudged(trial) || trial.Approval.Weight == trial.Weight || e.HasRolled {
		return true
	}
	why := d.laggingConnector(true)
	if why == "" {
		e.HasRolled = d.isRouted && slices.ContainsFunc(d.plan, fission.Object.HasConnector)
		return true
	}
	e.HasNewRoute = true // a queue may have a backlog
	if d.isDue(e.WatchedAt.Add(connectorPatience)) {
		d.failAttempt(trial, api.Failure{Reason: api.ReasonConnectorStalled, Message: why, IsTransient: true})
		d.end(trial)
	}
	d.wait(trial, api.Moving, "%s", why)
	return false
}

// mayYetRoll reports whether a connector that lags is still waited for: after a move, and just after a nudge.
func (d *decider) mayYetRoll() bool {
	const moment = 30 * time.Second
	until := d.lastMove().Add(connectorPatience)
	for _, planned := range d.plan {
		switch live := d.trigger(planned.ID()); {
		case !planned.HasConnector():
		case live == nil || d.isWritten(live.ID()):
			return true
		default:
			until = latest(until, cmp.Or(live.Written, live.Created).Add(moment))
		}
	}
	return !d.isDue(until)
}

// awaitConnectors holds back Ready until they call a revision that has no verdict to wait for.
func (d *decider) awaitConnectors(rev *ledger.Revision) {
	if rev != d.stable() && (rev != d.ledger.Trial() || d.isJudged(rev)) || d.Platform.Obstacle != nil {
		return
	}
	last := d.Rollout.Status
	hasStalled := last.Failure != nil && last.Failure.Reason == api.ReasonConnectorStalled && last.Target == rev.Attempt
	switch why := d.laggingConnector(false); {
	case why == "":
	case hasStalled || !d.mayYetRoll():
		d.fail(api.ReasonConnectorStalled, "%s", why)
	default:
		d.wait(rev, api.Moving, "%s", why)
	}
}

// stopConnectors stops those that still feed a release which has gone badly. Their messages wait in the broker, and
// mqt-keda starts them again as it rewrites them.
func (d *decider) stopConnectors() {
	for _, name := range slices.Sorted(maps.Keys(d.Connectors)) {
		c, planned := d.Connectors[name], d.planned(d.idOf(fission.QueueTrigger, name))
		hasGoneBadly := func(rev *ledger.Revision) bool { return rev.LogFrom == c.Function }
		if c.Replicas > 0 && planned.Node != nil && shareIn(planned, c.Function) == 0 &&
			slices.ContainsFunc(d.ledger.Revisions, hasGoneBadly) {
			deployment := fission.New("apps/v1", "Deployment", d.Rollout.Namespace, name, nil)
			d.act(Action{
				Verb: StopConnector, Live: &kube.Object{Object: deployment, ResourceVersion: c.ResourceVersion},
				Reason: "it is stopped, as it calls " + c.Function,
			})
		}
	}
	d.IsBusy = d.IsBusy || d.Platform.Obstacle == nil && d.laggingConnector(false) != "" && d.mayYetRoll()
}

// nudge is for a trigger that is as planned, while its connector is not. After a restart, mqt-keda takes each trigger
// for done, and rewrites a connector only at the next change. So this makes one that is worth nothing, again and again,
// and has it repaired once the connector has followed. Only a new trigger brings back a connector that is missing.
// It reports whether the trigger is to be left alone otherwise.
func (d *decider) nudge(live *kube.Object, planned fission.Object) bool {
	c, isRead := d.Connectors[live.Name()]
	if !live.HasConnector() || !isRead || c.Err != nil || shareIn(planned, c.Function) > 0 {
		return false
	}
	shortest, longest := nudgeAfter, time.Minute
	if c.Function == "" {
		shortest, longest = 4*shortest, 4*longest
	}
	pause := min(max(d.Now.Sub(d.lastMove())/4, shortest), longest)
	switch {
	case !d.isDue(cmp.Or(live.Written, live.Created).Add(pause)):
	case c.Function != "":
		nudged, seconds := planned.Clone(), node.Number(planned.Spec(), "cooldownPeriod")
		if node.Number(live.Spec(), "cooldownPeriod") == seconds {
			node.Set(nudged.Spec(), node.Int(seconds+1), "cooldownPeriod")
		}
		d.write(Action{Verb: Replace, Live: live, Object: nudged, IsBookkeeping: true})
	case d.Platform.RunsMqtKeda && d.Platform.Obstacle == nil:
		d.act(Action{Verb: Remake, Live: live, Reason: "it is made anew, as it has no connector"})
	}
	return true
}
