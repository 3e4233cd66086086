package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/internal/checks"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/parallel"
)

// CollectOptions adjust Collect.
type CollectOptions struct {
	// Namespaces are where to collect. The empty name stands for all. The default is those of Declared.
	Namespaces []string
	// Keep is how many of the newest usable Packages of each logical name stay, for rollbacks.
	Keep int
	// MinAge protects objects that a deployer has only just created.
	MinAge time.Duration
	// Declared holds objects that stay in any case.
	Declared []fission.Object
	// Delete deletes. Without it, Collect only says what it would.
	Delete bool
}

// minPlanAge is how long a reading of the cluster is acted on, unless it took longer than that itself.
// The readings then take no longer than the deletions do, however many objects there are.
const minPlanAge = 250 * time.Millisecond

// Collect deletes the generated Packages, Environments and hashed Functions that nothing refers to
// and no deployer declares, and what a killed check has left. It returns an event for each generated one.
func (c *Client) Collect(ctx context.Context, opts CollectOptions) ([]Event, error) {
	if len(opts.Namespaces) == 0 {
		opts.Namespaces = fissionNamespaces(opts.Declared)
	}
	var deleted []Event
	changed, functions := map[fission.ID]bool{}, map[string][]*live{}
	for {
		start := time.Now()
		state, err := c.readForCollection(ctx, opts)
		if err != nil {
			return deleted, err
		}
		// A rollback may take an old Package into use again, so a plan is good only for a while.
		toDelete, kept := state.plan(opts, changed, time.Now())
		expiry := time.Now().Add(max(minPlanAge, time.Since(start)))
		for isCurrent := true; isCurrent && len(toDelete) > 0; {
			batch := toDelete[:sameKind(toDelete, requests)]
			gone := slices.Repeat([]bool{true}, len(batch))
			if opts.Delete {
				err = parallel.Limit(requests, len(batch), func(i int) (err error) {
					gone[i], err = c.remove(ctx, batch[i])
					return err
				})
			}
			for i, l := range batch {
				if changed[l.id()] = !gone[i]; gone[i] {
					deleted = append(deleted, Event{l.id(), Deleted, "unused"})
					if l.Kind() == fission.Function && opts.Delete {
						functions[l.Namespace()] = append(functions[l.Namespace()], l)
					}
				}
			}
			if slices.Contains(gone, false) {
				break
			}
			toDelete, isCurrent = toDelete[len(batch):], !opts.Delete || time.Now().Before(expiry)
		}
		if len(toDelete) == 0 || err != nil {
			for namespace, gone := range functions {
				err = errors.Join(err, c.removeStalePods(ctx, namespace, nil, gone))
			}
			return append(deleted, kept...), err
		}
	}
}

// sameKind returns how many objects at the start of a list, up to a limit, are of one kind.
func sameKind(objects []*live, limit int) (n int) {
	for n < min(limit, len(objects)) && objects[n].Kind() == objects[0].Kind() {
		n++
	}
	return n
}

func fissionNamespaces(objects []fission.Object) (namespaces []string) {
	for _, o := range objects {
		if o.IsFission() && !slices.Contains(namespaces, o.Namespace()) {
			namespaces = append(namespaces, o.Namespace())
		}
	}
	return namespaces
}

// collection is one reading of the cluster.
type collection struct {
	// candidates may be deleted, and others may refer to them.
	candidates, others []*live
	deployers          *deployers
}

func (c *Client) readForCollection(ctx context.Context, opts CollectOptions) (*collection, error) {
	// The order matters. A deployer declares a Package before a Function refers to it, so
	// whatever slips through one reading is caught by a later one, or by the delete's precondition.
	all, err := c.read(ctx, opts.Namespaces, fission.Environment, fission.Package)
	if err != nil {
		return nil, err
	}
	deployers, err := c.readDeployers(ctx)
	if err != nil {
		return nil, err
	}
	// Up to Fission 1.23, a Function may refer to another namespace.
	functions, err := c.read(ctx, []string{""}, fission.Function)
	if apierrors.IsForbidden(err) {
		functions, err = c.read(ctx, opts.Namespaces, fission.Function)
	}
	if err != nil {
		return nil, err
	}
	state := &collection{candidates: all, others: functions, deployers: deployers}
	referrers, err := c.read(ctx, opts.Namespaces, referrerKinds()...)
	if err != nil { // Without the right to see triggers, every Function stays.
		later, laterErr := c.read(ctx, opts.Namespaces, fission.LaterKinds()...)
		state.others = append(state.others, later...)
		return state, cmp.Or(ignoreForbidden(err), laterErr)
	}
	state.others = nil
	for _, l := range append(functions, referrers...) {
		isInScope := slices.Contains(opts.Namespaces, "") || slices.Contains(opts.Namespaces, l.Namespace())
		if isInScope && (l.Kind() == fission.Function && l.IsHashed() || checks.IsTemporary(l.Object)) {
			state.candidates = append(state.candidates, l)
		} else {
			state.others = append(state.others, l)
		}
	}
	return state, nil
}

// functionUse is what says whether a Function that no trigger names is still needed.
type functionUse struct {
	// isReplaced holds the names whose present Function is known, and moved when a namespace's triggers last changed.
	isReplaced map[series]bool
	moved      map[string]time.Time
}

type series struct {
	lineage
	kind fission.Kind
	name string
}

func seriesOf(l *live) series { return series{lineageOf(l.Object), l.Kind(), l.LogicalName()} }

func (c *collection) functionUse() functionUse {
	use, used := functionUse{map[series]bool{}, map[string]time.Time{}}, inUse(c.others)
	for _, l := range c.candidates {
		// Of one that Flux or Argo CD has applied, the inventory says whether it is still declared.
		// But one that waits for a Job's check is declared before it replaces anything.
		isDeclared := c.deployers.holder(l) != "" || isFromDeployer(l)
		if used[l.id()] || isDeclared && l.Annotation(checks.AnnotationSweptBy) == "" {
			use.isReplaced[seriesOf(l)] = true
		}
	}
	for _, l := range c.others {
		if l.Kind().IsTrigger() && l.written.After(use.moved[l.Namespace()]) {
			use.moved[l.Namespace()] = l.written
		}
	}
	return use
}

// plan returns what to delete, in order, and why the rest stays. changed holds what could not be deleted just now.
func (c *collection) plan(opts CollectOptions, changed map[fission.ID]bool, now time.Time) ([]*live, []Event) {
	all, deployers := c.candidates, c.deployers
	for _, o := range opts.Declared {
		deployers.holders[o.ID()] = "the project"
	}
	slices.SortFunc(all, func(a, b *live) int { // newest first; within a second, by the order of writing
		return cmp.Or(b.created.Compare(a.created), cmp.Compare(len(b.resourceVersion), len(a.resourceVersion)),
			cmp.Compare(b.resourceVersion, a.resourceVersion))
	})
	use := c.functionUse()
	usable, toDelete, reasons := map[series]int{}, map[fission.ID]*live{}, map[fission.ID]string{}
	for _, l := range all {
		if l.Generator() == "" && !checks.IsTemporary(l.Object) || l.isTerminating() {
			continue
		}
		key, isFunction := seriesOf(l), l.Kind() == fission.Function && !checks.IsTemporary(l.Object)
		if l.isBuilt() {
			usable[key]++
		}
		switch holder := deployers.holder(l); {
		case holder != "":
			reasons[l.id()] = holder
		case l.isBuilt() && usable[key] <= opts.Keep:
			reasons[l.id()] = fmt.Sprintf("among the %d newest", opts.Keep)
		case now.Sub(l.created) < opts.MinAge && opts.MinAge > 0:
			reasons[l.id()] = "younger than " + opts.MinAge.String()
		case checks.IsTemporary(l.Object) && now.Sub(l.created) < DefaultLoadTimeout:
			reasons[l.id()] = "a check may still be using it"
		case isFunction && !use.isReplaced[key]:
			reasons[l.id()] = "no other Function of its name is known to have replaced it"
		case isFunction && now.Sub(use.moved[l.Namespace()]) < checks.DrainTime(l.Object):
			reasons[l.id()] = "it may still be answering requests"
		case changed[l.id()]:
			reasons[l.id()] = "changed just now"
		default:
			toDelete[l.id()] = l
		}
	}
	for id, user := range rescueReferenced(slices.Concat(c.others, all), toDelete) {
		reasons[id] = user.String() + " refers to it"
	}
	var kept []Event
	for _, l := range all {
		if reason := reasons[l.id()]; reason != "" {
			kept = append(kept, Event{l.id(), Kept, reason})
		}
	}
	return inDeletionOrder(toDelete), kept
}
