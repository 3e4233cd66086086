package cluster

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/fission-krm/fission-krm/pkg/fission"
)

// CollectOptions adjust Collect.
type CollectOptions struct {
	// Namespaces are where to collect. The empty name stands for all.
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

// maxPlanAge is how long a reading of the cluster is acted on.
const maxPlanAge = 250 * time.Millisecond

// Collect deletes the generated Packages and Environments that nothing refers
// to and no deployer declares. It returns an event for each generated one.
func (c *Client) Collect(ctx context.Context, opts CollectOptions) ([]Event, error) {
	var deleted []Event
	changed := map[ID]bool{}
	for {
		doomed, kept, err := c.planCollection(ctx, opts, changed)
		planned, complete := time.Now(), true
		for _, l := range doomed {
			unchanged := true
			if opts.Delete {
				if unchanged, err = c.remove(ctx, l); err != nil {
					break
				}
			}
			if changed[l.id()] = !unchanged; unchanged {
				deleted = append(deleted, Event{l.id(), Deleted, "unused"})
			}
			// A rollback may have taken an old Package into use again. Look again before going on.
			if complete = unchanged && (!opts.Delete || time.Since(planned) < maxPlanAge); !complete {
				break
			}
		}
		if complete || err != nil {
			return append(deleted, kept...), err
		}
	}
}

func (c *Client) planCollection(ctx context.Context, opts CollectOptions, changed map[ID]bool) ([]*live, []Event, error) {
	// The order matters. A deployer declares a Package before a Function refers to it, so
	// whatever slips through one reading is caught by a later one, or by the delete's precondition.
	all, err := c.read(ctx, opts.Namespaces, fission.Environment, fission.Package)
	if err != nil {
		return nil, nil, err
	}
	deployers, err := c.readDeployers(ctx)
	if err != nil {
		return nil, nil, err
	}
	for _, o := range opts.Declared {
		deployers.holders[idOf(o)] = "the project"
	}
	// Up to Fission 1.23, a Function may refer to another namespace.
	functions, err := c.read(ctx, []string{""}, fission.Function)
	if apierrors.IsForbidden(err) {
		functions, err = c.read(ctx, opts.Namespaces, fission.Function)
	}
	if err != nil {
		return nil, nil, err
	}
	slices.SortFunc(all, func(a, b *live) int { // newest first; within a second, by the order of writing
		return cmp.Or(b.created.Compare(a.created), cmp.Compare(len(b.resourceVersion), len(a.resourceVersion)), cmp.Compare(b.resourceVersion, a.resourceVersion))
	})
	type series struct {
		lineage
		name string
	}
	usable, doomed, reasons := map[series]int{}, map[ID]*live{}, map[ID]string{}
	for _, l := range all {
		if l.Generator() == "" || l.isTerminating() {
			continue
		}
		key := series{lineageOf(l.Object), l.LogicalName()}
		if l.isBuilt() {
			usable[key]++
		}
		switch holder := deployers.holder(l); {
		case holder != "":
			reasons[l.id()] = holder
		case l.isBuilt() && usable[key] <= opts.Keep:
			reasons[l.id()] = fmt.Sprintf("among the %d newest", opts.Keep)
		case time.Since(l.created) < opts.MinAge && opts.MinAge > 0:
			reasons[l.id()] = "younger than " + opts.MinAge.String()
		case changed[l.id()]:
			reasons[l.id()] = "changed just now"
		default:
			doomed[l.id()] = l
		}
	}
	for id, user := range spare(append(functions, all...), doomed) {
		reasons[id] = user.String() + " refers to it"
	}
	var kept []Event
	for _, l := range all {
		if reason := reasons[l.id()]; reason != "" {
			kept = append(kept, Event{l.id(), Kept, reason})
		}
	}
	return inDeletionOrder(doomed), kept, nil
}
