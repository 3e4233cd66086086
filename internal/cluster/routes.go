package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/node"
	"github.com/fission-krm/fission-krm/internal/text"
)

const (
	// conditionAdmitted is where the router says whether it serves an HTTPTrigger.
	conditionAdmitted = "RouteAdmitted"
	// routerTimeout is how long the router may take to say so. It is also how long a refusal
	// must last to count, since two triggers that swap routes are in conflict for a moment.
	routerTimeout = 10 * time.Second
)

// route is what the router lets only one HTTPTrigger have: the oldest, in any namespace.
type route struct {
	method, host, path string
	isPrefix           bool
}

func (r route) String() string { return r.method + " " + r.host + r.path }

func routesOf(trigger fission.Object) (routes []route) {
	spec := trigger.Spec()
	methods := []string{node.Text(spec, "method")}
	for _, method := range node.Items(spec, "methods") {
		methods = append(methods, method.Value)
	}
	if node.Get(spec, "corsConfig") != nil {
		methods = append(methods, http.MethodOptions)
	}
	host, prefix := node.Text(spec, "host"), node.Text(spec, "prefix")
	for _, method := range methods {
		switch {
		case method == "":
		case prefix == "":
			routes = append(routes, route{method, host, node.Text(spec, "relativeurl"), false})
		case strings.HasSuffix(prefix, "/"):
			routes = append(routes, route{method, host, prefix, true})
		default:
			routes = append(routes, route{method, host, prefix, false}, route{method, host, prefix + "/", true})
		}
	}
	return routes
}

// checkRoutes fails if the router serves one of the project's routes for a trigger that will stay.
// It notes the triggers that get their routes only when another is pruned.
func (r *rollout) checkRoutes(ctx context.Context) error {
	triggers := r.ofKind(fission.HTTPTrigger)
	if len(triggers) == 0 {
		return nil
	}
	others, err := r.read(ctx, []string{""}, fission.HTTPTrigger)
	if apierrors.IsForbidden(err) {
		others, err = r.initial, nil
	}
	holders := map[route][]*live{}
	for _, other := range others {
		isServed := other.condition(conditionAdmitted).Status == metav1.ConditionTrue
		if isServed && r.desired[other.id()] == nil && !other.isTerminating() {
			for _, taken := range routesOf(other.Object) {
				holders[taken] = append(holders[taken], other)
			}
		}
	}
	for _, it := range triggers {
		err = errors.Join(err, r.checkRoutesOf(it, holders))
	}
	return err
}

func (r *rollout) checkRoutesOf(it *item, holders map[route][]*live) error {
	for _, wanted := range routesOf(it.Object) {
		for _, holder := range holders[wanted] {
			fix := "change the path, host or methods of one of them"
			switch theirs := r.installations.serving(holder.Namespace()); {
			case theirs.namespace != r.installations.serving(it.Namespace()).namespace:
				continue // it has a router of its own
			case r.owns(holder) && r.Prune:
				it.awaitsPrune = true
				continue
			case r.owns(holder):
				fix = "that one is no longer declared, so pass --prune to delete it"
			}
			return fmt.Errorf("%s: the router already serves %s for %s, "+
				"and would refuse one of the two as a conflict; %s",
				it.Object.ID(), wanted, holder.id(), fix)
		}
	}
	return nil
}

// waitForRoutes waits until the router serves the HTTPTriggers that match, and fails if it refuses any.
// Until then it may still send requests to the Functions that are about to be pruned.
func (r *rollout) waitForRoutes(ctx context.Context, match func(*item) bool) error {
	pending := slices.DeleteFunc(r.ofKind(fission.HTTPTrigger), func(it *item) bool { return !match(it) })
	if r.DryRun || len(pending) == 0 || !r.fissionWritesConditions() {
		return nil
	}
	verdicts := map[fission.ID]metav1.Condition{}
	err := poll(ctx, min(r.Timeout, routerTimeout), func() (bool, error) {
		triggers, _ := r.read(ctx, r.namespaces(), fission.HTTPTrigger) // after an error, the next round asks again
		for _, trigger := range triggers {
			verdicts[trigger.id()] = trigger.condition(conditionAdmitted)
		}
		pending = slices.DeleteFunc(pending, func(it *item) bool {
			return verdicts[it.Object.ID()].Status == metav1.ConditionTrue
		})
		return len(pending) == 0, nil
	})
	if !errors.Is(err, errTimeout) {
		return err
	}
	var refusals []error
	var unanswered []fission.ID
	for _, it := range pending {
		id := it.Object.ID()
		switch verdict := verdicts[id]; {
		case verdict.Status == "":
			unanswered = append(unanswered, id)
		case verdict.Reason == "FunctionNotFound": // another project may be about to deploy it
			r.warnf("%s is not served yet: %s", id, verdict.Message)
		default:
			refusals = append(refusals,
				fmt.Errorf("%s: the router refuses it (%s): %s; correct the trigger, and run again",
					id, verdict.Reason, verdict.Message))
		}
	}
	if len(unanswered) > 0 {
		r.warnf("Fission's router has not said whether it serves %s; is it running, and watching the namespace?",
			text.List(idNames(unanswered)))
	}
	return errors.Join(refusals...)
}
