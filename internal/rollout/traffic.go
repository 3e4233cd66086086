package rollout

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/drift"
	"github.com/fission-krm/fission-krm/internal/kube"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/rollout/api"
)

const (
	// routerPatience is how long to wait for the router's word on a trigger. Before 1.24 it gives none.
	routerPatience = 10 * time.Second
	// refusalPatience is how long a refusal must last: a route that changes hands is in conflict for a moment.
	refusalPatience = 15 * time.Second
)

// shareOf returns the largest percentage of its requests that any live trigger gives a Function. A function without
// triggers has only the status to say which of its releases is the present one.
func (d *decider) shareOf(name string) (share int) {
	for _, trigger := range d.Triggers {
		share = max(share, shareIn(trigger.Object, name))
	}
	if len(d.Triggers) == 0 && len(d.spec.Triggers) == 0 && name == d.Status.Serving && name != "" {
		return 100
	}
	return share
}

func shareIn(trigger fission.Object, name string) int {
	reference := node.Get(trigger.Spec(), "functionref")
	if node.Text(reference, "type") == "function-weights" {
		return node.Number(reference, "functionweights", name)
	}
	if node.Text(reference, "name") == name && name != "" {
		return 100
	}
	return 0
}

// splitOf returns the percentage that a Function gets of a route that it shares, or else 0.
func (d *decider) splitOf(name string) int {
	for _, trigger := range d.Triggers {
		if share := shareIn(trigger.Object, name); share > 0 && share < 100 {
			return share
		}
	}
	return 0
}

// serving returns the Function that has the traffic, and the weight of a canary beside it.
func (d *decider) serving() (name string, weight int) {
	if len(d.Triggers) == 0 {
		return d.servingWithoutTriggers(), 0
	}
	routed := slices.DeleteFunc(slices.Clone(d.Functions), func(fn *kube.Object) bool {
		return fn.IsTerminating || d.shareOf(fn.Name()) == 0
	})
	slices.SortFunc(routed, kube.NewestFirst)
	for _, fn := range routed {
		_, hasLeft := d.record.Departure(fn.Name())
		switch split := d.splitOf(fn.Name()); {
		case split > 0 && weight == 0 && fn != routed[len(routed)-1]:
			weight = split
		case name == "" && !hasLeft:
			name = fn.Name()
		}
	}
	if trial := d.record.Trial; trial != nil && d.splitOf(trial.New) > 0 {
		return trial.Old, d.splitOf(trial.New)
	}
	if name == "" && len(routed) > 0 {
		name = routed[len(routed)-1].Name()
	}
	return name, weight
}

// servingWithoutTriggers goes by the status. `apply` starts without one, and takes the newest that has loaded.
func (d *decider) servingWithoutTriggers() string {
	if d.Rollout.Status.Phase != "" {
		if d.function(d.Status.Serving) == nil {
			return ""
		}
		return d.Status.Serving
	}
	for _, fn := range slices.SortedFunc(slices.Values(d.Functions), kube.NewestFirst) {
		isUnchecked := fn.Annotation(api.AnnotationRelease) == "" || d.SkipCheck || api.SkipsCheck(fn.Object)
		if !fn.IsTerminating && (fn.HasLoaded() || isUnchecked) {
			return fn.Name()
		}
	}
	return ""
}

// moveTraffic points the triggers at the Functions that have passed: at once, or by the next step of a canary.
func (d *decider) moveTraffic() bool {
	subject := d.subject()
	if len(d.spec.Triggers) == 0 {
		if d.Status.Serving != subject.Name() {
			d.Status.Serving, d.Status.Since = subject.Name(), metav1.NewTime(d.Now)
		}
		d.HasMoved = true
		return true
	}
	if holder := d.otherHolder(); holder != "" {
		return d.fail(api.Failure{Reason: api.ReasonRouteFailed, Message: holder})
	}
	old, share := d.fallback(), cmp.Or(d.splitOf(subject.Name()), d.shareOf(subject.Name()))
	wanted := d.wantedTriggers()
	weight := 100
	for _, trigger := range wanted {
		if split := shareIn(trigger, subject.Name()); split > 0 {
			weight = min(weight, split)
		}
	}
	if step := d.canaryStep(share); old != nil && step < 100 && d.spec.Previous == nil {
		if step == share {
			return d.awaitStep()
		}
		wanted, weight = d.splitTriggers(old.Name(), subject.Name(), step), step
	}
	if weight > share {
		d.startTrial(old, weight, wanted)
	} else if d.record.Trial != nil && d.record.Trial.New != subject.Name() {
		d.record.Trial = nil
	}
	d.record.Rejected = nil
	if d.route(wanted) {
		return d.wait(api.Moving, "%d%% of the traffic moves to %s", weight, subject.Name())
	}
	d.HasMoved = true
	return true
}

// otherHolder says which other rollout has, and still wants, one of the triggers. They would take it from each other.
func (d *decider) otherHolder() string {
	for _, trigger := range d.Triggers {
		other := d.Others[api.RolloutOf(trigger.Object)]
		if other != nil && other.Name != d.Rollout.Name && Wants(other, trigger.ID()) &&
			Wants(d.Rollout, trigger.ID()) {
			return fmt.Sprintf("%s belongs to the function %s; give one of the two another name", trigger.ID(),
				other.Name)
		}
	}
	return ""
}

// Wants reports whether a rollout holds a trigger.
func Wants(r *api.FissionRollout, trigger fission.ID) bool {
	return slices.ContainsFunc(r.Spec.Triggers, func(o fission.Object) bool { return o.ID() == trigger })
}

// wantedTriggers returns the rendered ones, with the names that their Functions really have.
func (d *decider) wantedTriggers() (wanted []fission.Object) {
	for _, rendered := range d.spec.Triggers {
		trigger := declared(rendered)
		bare := trigger.Clone()
		node.Delete(bare.Spec(), "functionref")
		trigger.SetAnnotation(api.AnnotationRelease, api.Digest(node.Canonical(bare.Node)))
		for _, link := range trigger.Links() {
			if link.To == fission.Function {
				link.Rename(cmp.Or(d.subjects[link.Name()], d.subject()).Name())
			}
		}
		wanted = append(wanted, trigger)
	}
	return wanted
}

// liveTriggers returns copies of those that are live, each with another reference to Functions.
func (d *decider) liveTriggers(reference func(trigger fission.Object) *node.Node) (triggers []fission.Object) {
	for _, live := range d.Triggers {
		trigger := declared(live.Object)
		if changed := reference(trigger); changed != nil {
			node.Set(trigger.Spec(), changed, "functionref")
		}
		triggers = append(triggers, trigger)
	}
	return triggers
}

// splitTriggers divides each route between two Functions. Fission cannot divide any other kind of trigger.
func (d *decider) splitTriggers(old, canary string, weight int) []fission.Object {
	return d.liveTriggers(func(trigger fission.Object) *node.Node {
		if trigger.Kind() != fission.HTTPTrigger || shareIn(trigger, old) == 0 {
			return nil
		}
		weights := node.Map(node.F(old, node.Int(100-weight)), node.F(canary, node.Int(weight)))
		return node.Map(node.S("type", "function-weights"), node.S("name", ""), node.F("functionweights", weights))
	})
}

// specsReplacedBy returns those of the live triggers that are to change in more than their Function.
func (d *decider) specsReplacedBy(wanted []fission.Object) map[string]json.RawMessage {
	specs := map[string]json.RawMessage{}
	for _, live := range d.Triggers {
		i := slices.IndexFunc(wanted, func(trigger fission.Object) bool { return trigger.ID() == live.ID() })
		if i >= 0 && !differOnlyInFunction(wanted[i], live.Object) {
			specs[live.ID().String()], _ = fission.Object{Node: live.Spec()}.MarshalJSON() // it came as JSON
		}
	}
	return specs
}

// triggersBefore returns the live triggers as they were before a trial. A weight of 0 would still get some requests.
func (d *decider) triggersBefore(trial api.Trial) []fission.Object {
	return d.liveTriggers(func(trigger fission.Object) *node.Node {
		if shareIn(trigger, trial.New) == 0 {
			return nil
		}
		var spec fission.Object
		if stored := trial.Triggers[trigger.ID().String()]; stored != nil && spec.UnmarshalJSON(stored) == nil &&
			node.IsMap(spec.Node) {
			node.Set(trigger.Node, spec.Node, "spec")
			trigger.SetAnnotation(api.AnnotationRelease, "")
		}
		return node.Map(node.S("type", "name"), node.S("name", trial.Old))
	})
}

// route makes the live triggers like these, with the record. It is the one place that points traffic at a Function,
// and reports whether any moves.
func (d *decider) route(wanted []fission.Object) (isMoving bool) {
	lives := make([]*kube.Object, len(wanted))
	changes := make([]bool, len(wanted))
	for i, trigger := range wanted {
		at := slices.IndexFunc(d.Triggers, func(live *kube.Object) bool { return live.ID() == trigger.ID() })
		if at >= 0 {
			lives[i] = d.Triggers[at]
		}
		changes[i] = at < 0 ||
			lives[i].Annotation(api.AnnotationRelease) != trigger.Annotation(api.AnnotationRelease) ||
			d.sharesIn(lives[i].Object) != d.sharesIn(trigger)
	}
	isMoving = slices.Contains(changes, true)
	if isMoving {
		d.noteDepartures(wanted)
	}
	if isMoving || d.record.String() != d.State.record().String() {
		d.record.Sequence++
	}
	for i, trigger := range wanted {
		trigger.SetAnnotation(api.AnnotationRollout, d.Rollout.Name)
		trigger.SetAnnotation(api.AnnotationController, d.Controller)
		trigger.SetAnnotation(api.AnnotationRecord, d.record.String())
		differs := func(key string) bool { return lives[i].Annotation(key) != trigger.Annotation(key) }
		switch {
		case lives[i] == nil:
			d.act(Action{Verb: Create, Object: trigger})
		case changes[i] || len(drift.Fields(trigger, lives[i].Object)) > 0:
			d.act(Action{Verb: Replace, Live: lives[i], Object: trigger})
		case differs(api.AnnotationRollout), differs(api.AnnotationController), differs(api.AnnotationRecord):
			d.act(Action{Verb: Replace, Live: lives[i], Object: trigger, IsBookkeeping: true})
		}
	}
	return isMoving
}

// sharesIn spells out where a trigger sends requests, for comparing.
func (d *decider) sharesIn(trigger fission.Object) string {
	var shares []string
	for _, id := range trigger.Targets() {
		if id.Kind == fission.Function {
			shares = append(shares, fmt.Sprint(id.Name, "=", shareIn(trigger, id.Name)))
		}
	}
	slices.Sort(shares)
	return strings.Join(shares, ",")
}

// noteDepartures records which Functions lose their traffic to these triggers.
func (d *decider) noteDepartures(wanted []fission.Object) {
	var left []api.Departure
	for _, fn := range d.Functions {
		departure, hasLeft := d.record.Departure(fn.Name())
		stays := slices.ContainsFunc(wanted, func(trigger fission.Object) bool {
			return shareIn(trigger, fn.Name()) > 0
		})
		hasTraffic := d.shareOf(fn.Name()) > 0 || fn.Name() == d.Status.Serving
		if hasTraffic {
			departure = api.Departure{Name: fn.Name(), At: d.Now, Version: versionOf(fn)}
		}
		if d.record.Rejected != nil && d.record.Rejected.New == fn.Name() {
			departure.Version = ""
		}
		if !stays && (hasLeft || hasTraffic) {
			left = append(left, departure)
		}
	}
	slices.SortFunc(left, func(a, b api.Departure) int { return strings.Compare(a.Name, b.Name) })
	d.record.Left, d.record.At = left, d.Now
}

// failRoute goes back if the release has spoilt a route. A new route may only be waiting for another to go.
func (d *decider) failRoute(trigger *kube.Object, why api.Failure) bool {
	switch trial := d.record.Trial; {
	case trial == nil:
	case trial.Triggers[trigger.ID().String()] != nil:
		return d.turnBack(true, why)
	case d.isObserved():
		d.record.Trial = nil
		d.route(d.wantedTriggers())
	}
	return d.fail(why)
}

// awaitRouter reports whether the router serves every route.
func (d *decider) awaitRouter() bool {
	for _, trigger := range d.Triggers {
		verdict := trigger.RouteVerdict()
		switch {
		case trigger.Kind() != fission.HTTPTrigger || !Wants(d.Rollout, trigger.ID()):
		case verdict.Status == metav1.ConditionTrue:
		case verdict.Status == "" && d.isDue(d.record.At.Add(routerPatience)):
		case verdict.Status != "" && d.isDue(d.record.At.Add(refusalPatience)):
			return d.failRoute(trigger, api.Failure{Reason: api.ReasonRouteFailed, Message: fmt.Sprintf(
				"%s: the router refuses it (%s): %s", trigger.ID(), verdict.Reason, verdict.Message)})
		default:
			return d.wait(api.Moving, "the router does not serve %s yet", trigger.ID())
		}
	}
	return true
}
