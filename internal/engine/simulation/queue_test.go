package simulation_test

import (
	"context"
	"fmt"
	"path"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// This file is mqt-keda, and the connectors that it makes (TestAQueueLosesNothing).

// scaler is mqt-keda.
type scaler struct {
	// lastSeen is all its memory, and has each trigger as it has last dealt with it.
	lastSeen  map[string]*stored
	downUntil time.Time
}

func connectorOf(trigger string) fission.ID { return idOf(kube.Deployment, trigger) }

// runQueues reacts to a change.
func (w *world) runQueues(id fission.ID, before, after *stored) {
	soon := func(longest time.Duration, do func()) { w.after(w.between(id.String(), time.Millisecond, longest), do) }
	switch {
	case id.Kind == kube.Deployment && after == nil:
		soon(w.longestRestart, func() { w.restartConnector(id.Name) })
	case id.Kind == kube.Deployment && (before == nil || before.Generation != after.Generation):
		longest := w.longestRestart
		if node.Number(after.Spec(), "replicas") == 0 {
			longest = 100 * time.Millisecond
		}
		soon(longest, func() { w.restartConnector(id.Name) })
	case id.Kind != fission.QueueTrigger:
	case after == nil, after.IsTerminating:
		if after == nil {
			delete(w.lastSeen, id.Name)
		}
		soon(time.Second, func() { w.collectDependents(before) })
	default:
		soon(w.longestRouterLag, func() { w.scale(id.Name) })
	}
}

// collectDependents is Kubernetes' garbage collector.
func (w *world) collectDependents(trigger *stored) {
	if d := w.live.get(connectorOf(trigger.id.Name)); d != nil && d.Annotation("owner") == string(trigger.UID) {
		w.remove(nil, d.id)
	}
	if live := w.live.get(trigger.id); live != nil && live.UID == trigger.UID {
		w.remove(nil, trigger.id)
	}
}

// scale makes the connector of a trigger that is new to it, unless there is one. It rewrites that only for a change.
func (w *world) scale(name string) {
	trigger, earlier := w.live.get(idOf(fission.QueueTrigger, name)), w.lastSeen[name]
	live := w.live.get(connectorOf(name))
	if trigger == nil || trigger.IsTerminating || time.Now().Before(w.downUntil) {
		return
	}
	w.lastSeen[name] = trigger
	if earlier == nil && live != nil || earlier != nil && (live == nil || earlier.Generation == trigger.Generation) {
		return
	}
	variable := func(name, value string) fields { return fields{"name": name, "value": value} }
	w.put(nil, connectorOf(name), applied(live, fields{
		"apiVersion": "apps/v1", "kind": "Deployment",
		"metadata": fields{
			"name": name, "namespace": namespace, "labels": fields{"app": name},
			"ownerReferences": []any{fields{"kind": string(fission.QueueTrigger)}},
			"annotations": fields{
				"owner": string(trigger.UID), "authenticates": fmt.Sprint(live == nil || w.keepsAuthentication()),
			},
		},
		"spec": fields{"replicas": int64(1), "template": fields{"spec": fields{"containers": []any{fields{"env": []any{
			variable("SOURCE_NAME", name),
			variable("HTTP_ENDPOINT", "http://router/"+trigger.Refers(fission.Function).Name),
		}}}}}},
	}))
}

// restartConnector gives a Deployment the pod that it asks for.
func (w *world) restartConnector(name string) {
	id, d := idOf(kube.Pod, "connector-"+name), w.live.get(connectorOf(name))
	w.count()
	if d == nil || node.Number(d.Spec(), "replicas") == 0 {
		w.remove(nil, id)
	} else {
		w.put(nil, id, applied(w.live.get(id), fields{
			"apiVersion": "v1", "kind": "Pod",
			"metadata": fields{"name": id.Name, "namespace": namespace, "labels": fields{"app": name}},
			"spec":     d.fields["spec"].(fields)["template"].(fields)["spec"],
			"status":   fields{"containerStatuses": []any{fields{"ready": true}}},
		}))
	}
	w.reroute()
}

// loseConnectors ends them with their namespace, which cannot be made again while it has a pod.
func (w *world) loseConnectors() {
	for _, d := range w.live.list(kube.Deployment) {
		w.remove(nil, d.id)
		w.restartConnector(d.id.Name)
	}
}

// consumerOf returns the Function that a trigger's messages go to, or the zero ID while they wait in the broker.
func (w *world) consumerOf(trigger string) fission.ID {
	pod := w.live.get(idOf(kube.Pod, "connector-"+trigger))
	if pod == nil {
		return fission.ID{}
	}
	endpoint := node.Items(node.Items(pod.Spec(), "containers")[0], "env")[1]
	return idOf(fission.Function, path.Base(node.Text(endpoint, "value")))
}

// isConsumer reports whether any connector calls a Function, with or without a trigger.
func (w *world) isConsumer(fn fission.ID) bool {
	for _, pod := range w.live[kube.Pod] {
		if pod.Labels["app"] != "" && w.consumerOf(pod.Labels["app"]) == fn {
			return true
		}
	}
	return false
}

func stopScaler(w *world, _, _ *function, n int) string {
	w.stopScalerFor(lasting(n))
	return fmt.Sprint("mqt-keda is down for ", lasting(n))
}

func (w *world) stopScalerFor(lasts time.Duration) {
	until := time.Now().Add(lasts)
	if w.mishaps++; until.After(w.downUntil) {
		w.downUntil = until
	}
	w.after(lasts, func() {
		clear(w.lastSeen)
		for _, trigger := range w.live.list(fission.QueueTrigger) {
			w.scale(trigger.id.Name)
		}
	})
}

func (p prober) ReadConnector(ctx context.Context, trigger fission.ID) (kube.Connector, error) {
	return p.client.ReadConnector(ctx, trigger)
}

// strayMessages holds that in the end each queue and watch feeds the Function that its trigger names.
func (w *world) strayMessages() string {
	for _, trigger := range w.live.list(fission.QueueTrigger, fission.WatchTrigger) {
		wanted, d := trigger.Refers(fission.Function), w.live.get(connectorOf(trigger.id.Name))
		switch {
		case w.calleeOf(trigger) != wanted:
			return fmt.Sprintf("a trigger is not followed: %s calls %q", trigger.id.Name, w.calleeOf(trigger).Name)
		case trigger.id.Kind == fission.WatchTrigger:
		case node.Text(trigger.Spec(), "secret") != "" && d.Annotation("authenticates") != "true":
			return "KEDA has lost the Secret of a queue: " + trigger.id.Name
		case node.Number(trigger.Spec(), "cooldownPeriod") != cooldownPeriod:
			return "a queue keeps a setting that nobody has asked for: " + trigger.id.Name
		}
	}
	return ""
}
