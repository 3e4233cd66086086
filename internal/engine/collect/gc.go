package collect

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// AnnotationDeclared is on the Packages and Environments that the last `apply` holds, and is to GC what an inventory
// is under Flux. Setting it again is also a write, which stops a deletion that GC has already planned.
const AnnotationDeclared = "fission-krm.dev/declared"

const (
	// minPlanAge is how long a reading of the cluster is acted on, unless it took longer than that itself.
	// The readings then take no longer than the deletions do, however many objects there are.
	minPlanAge = 250 * time.Millisecond
	// checkTime is how long a check may use what it has made.
	checkTime = 5 * time.Minute
)

// GC deletes the generated Packages, Environments and hashed Functions that nothing needs, in any project.
type GC struct {
	// Namespaces are where to collect. The empty name stands for all. The default is those of Declared.
	Namespaces []string
	// Keep is how many of the newest usable Packages of each logical name stay.
	Keep int
	// MinAge protects objects that a deployer has only just created.
	MinAge time.Duration
	// Declared holds objects that stay in any case.
	Declared []fission.Object
	// Delete deletes. Without it, Run only says what it would.
	Delete bool
}

// Run returns an event for each generated object.
func (gc GC) Run(ctx context.Context, c *kubeapi.Client) (events []kubeapi.Event, _ error) {
	if len(gc.Namespaces) == 0 {
		gc.Namespaces = fission.Namespaces(gc.Declared)
	}
	for conflicts := 0; ; {
		start := time.Now()
		found, err := gc.read(ctx, c)
		if err != nil {
			return events, err
		}
		// A revert may take an old Package into use again, so a plan is good only for a while.
		plan := gc.plan(found, time.Now())
		expiry := time.Now().Add(max(minPlanAge, time.Since(start)))
		for len(plan.Delete) > 0 && err == nil && (!gc.Delete || time.Now().Before(expiry)) {
			batch := plan.Delete[:min(len(plan.Delete), kubeapi.Parallelism)]
			plan.Delete = plan.Delete[len(batch):]
			if gc.Delete {
				batch, err = Execute(ctx, c, batch)
			}
			for _, o := range batch {
				events = append(events, kubeapi.Event{ID: o.ID(), Action: kubeapi.Deleted, Reason: "unused"})
			}
		}
		const maxConflicts = 20
		switch {
		case apierrors.IsConflict(err) && conflicts < maxConflicts:
			conflicts++
		case err != nil || len(plan.Delete) == 0:
			return append(events, plan.Kept...), err
		}
	}
}

// reading is one look at the cluster.
type reading struct {
	objects   []*kube.Object
	ledgers   map[fission.ID]*ledger.Ledger
	deployers *kube.Deployers
	// busy has the namespaces in which `apply` is at work.
	busy map[string]bool
	// isBlind means that the triggers could not be listed, so that every Function stays.
	isBlind bool
}

func (gc GC) read(ctx context.Context, c *kubeapi.Client) (found reading, err error) {
	// The order matters. A deployer declares a Package before a Function refers to it, so
	// whatever slips through one reading is caught by a later one, or by the delete's precondition.
	if found.objects, err = c.List(ctx, gc.Namespaces, fission.Environment, fission.Package); err != nil {
		return found, err
	}
	if found.deployers, err = c.ReadDeployers(ctx); err != nil {
		return found, err
	}
	// Up to Fission 1.23, a Function may refer to another namespace.
	functions, err := c.List(ctx, []string{""}, fission.Function)
	if apierrors.IsForbidden(err) {
		functions, err = c.List(ctx, gc.Namespaces, fission.Function)
	}
	if err != nil {
		return found, err
	}
	referrers, err := c.List(ctx, gc.Namespaces, fission.ReferrerKinds()...)
	if apierrors.IsForbidden(err) {
		found.isBlind = true
		referrers, err = c.List(ctx, gc.Namespaces, fission.LaterKinds()...)
	}
	if err != nil {
		return found, err
	}
	rollouts, err := c.List(ctx, gc.Namespaces, fission.Rollout)
	if err == nil {
		var stored []*kube.Object
		stored, err = c.Relist(ctx, gc.Namespaces, fission.ConfigMap, fission.LabelLedger, nil)
		found.ledgers = Ledgers(stored)
	}
	if err == nil {
		found.busy, err = c.BusyNamespaces(ctx, gc.Namespaces)
	}
	if err != nil {
		return found, fmt.Errorf("%w; the rollouts that are under way must be known before anything is deleted", err)
	}
	found.objects = slices.Concat(found.objects, functions, referrers, rollouts)
	return found, nil
}

func (gc GC) plan(found reading, now time.Time) Plan {
	holders, isReplaced := gc.holders(found), map[Series]bool{}
	for _, fn := range found.objects {
		// Of one that Flux or Argo CD has applied, the inventory says whether it is still declared.
		if fn.Kind() == fission.Function && (holders[fn.ID()] != "" || fn.IsFromGit()) {
			isReplaced[SeriesOf(fn.Object)] = true
		}
	}
	return Policy{
		Now: now, KeptPackages: gc.Keep, KeepsRemoved: true, LastUse: found.lastUse(),
		IsCandidate: func(o *kube.Object) bool {
			isInScope := slices.Contains(gc.Namespaces, "") || slices.Contains(gc.Namespaces, o.Namespace())
			isVersioned := o.Kind() == fission.Environment || o.Kind() == fission.Package ||
				o.Kind() == fission.Function && o.IsHashed() && !found.isBlind
			isGenerated := o.Generator() != "" || o.Annotation(api.AnnotationCopy) != ""
			return isInScope && (isVersioned && isGenerated || api.IsTemporary(o.Object))
		},
		Holder: func(o *kube.Object) string {
			age, isTemporary := now.Sub(o.Created), api.IsTemporary(o.Object)
			isEngines := o.Kind() == fission.Function || o.Annotation(api.AnnotationCopy) != "" || isTemporary
			switch deployer := found.deployers.Holder(o); {
			case deployer != "":
				return deployer
			case o.Annotation(AnnotationDeclared) != "":
				return "declared by `fission-krm apply`"
			case holders[o.ID()] != "":
				return holders[o.ID()]
			case isEngines && found.busy[o.Namespace()]:
				return "`fission-krm apply` is at work"
			case gc.MinAge > 0 && age < gc.MinAge:
				return "younger than " + gc.MinAge.String()
			case isTemporary && age < checkTime, o.Annotation(api.AnnotationCopy) != "" && age < checkTime/5:
				return "a rollout may still be using it"
			case o.Kind() == fission.Function && !isTemporary && !isReplaced[SeriesOf(o.Object)]:
				return "no other Function of its name is known to have replaced it"
			}
			return ""
		},
	}.Plan(found.objects)
}

// holders says what the project, the triggers, the FissionRollouts and the ledgers want.
func (gc GC) holders(found reading) map[fission.ID]string {
	var rollouts []*api.FissionRollout
	hasRollout := map[fission.ID]bool{}
	for _, o := range found.objects {
		if o.Kind() == fission.Rollout {
			hasRollout[o.ID()] = true
			if r, err := api.Decode(o.Object); err == nil {
				rollouts = append(rollouts, r)
			}
		}
	}
	holders := Holders(found.ledgers, rollouts)
	for _, o := range found.objects {
		owner := RolloutOf(o.Object)
		isEngines := o.Kind() == fission.Function && o.Annotation(api.AnnotationRollout) != "" &&
			!api.IsTemporary(o.Object)
		switch {
		case hasRollout[owner] && o.Kind() != fission.Environment:
			holders[o.ID()] = cmp.Or(holders[o.ID()], owner.String()+" removes it when it is due")
		case isEngines && found.leftAt(o).IsZero():
			holders[o.ID()] = cmp.Or(holders[o.ID()], "no ledger says that it is out of use")
		}
		if o.Kind().IsTrigger() && !api.IsTemporary(o.Object) {
			for _, id := range o.Targets() {
				holders[id] = o.ID().String() + " needs it"
			}
		}
	}
	for _, o := range gc.Declared {
		holders[o.ID()] = "declared by the project"
	}
	return holders
}

// leftAt returns from when a Function gets no call by its ledger, or zero.
func (found reading) leftAt(fn *kube.Object) time.Time {
	l := cmp.Or(found.ledgers[RolloutOf(fn.Object)], &ledger.Ledger{})
	e := cmp.Or(l.Entry(ledger.RefTo(fn.ID())), &ledger.Entry{})
	if e.LeftAt.IsZero() {
		return e.LeftAt
	}
	return e.LeftAt.Add(e.QueueTime)
}

// lastUse is a Policy.LastUse. For a Function that no engine runs, it is the last write to a trigger in its namespace.
func (found reading) lastUse() func(*kube.Object) time.Time {
	moves := map[string]time.Time{}
	for _, o := range found.objects {
		if o.Kind().IsTrigger() && !api.IsTemporary(o.Object) && o.Written.After(moves[o.Namespace()]) {
			moves[o.Namespace()] = o.Written
		}
	}
	return func(fn *kube.Object) time.Time { return cmp.Or(found.leftAt(fn), moves[fn.Namespace()]) }
}
