// Package operate is what people do to functions that are deployed: they read their history, roll them back, approve
// them and retry them. It needs only a namespace, since each function's ledger has the rest.
//
// A command writes its request into the ledgers, unless they have changed since it read them. The engine then carries
// that out: in the controller, or here for a function that `apply` has deployed. So a command may be stopped and run
// again, and of two at once, the later knows of the earlier.
package operate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Function is one that has a ledger.
type Function struct {
	fission.ID
	*ledger.Ledger

	stored *kube.Object
	// isLogShown means that no advice is to ask for it.
	isLogShown bool
}

// Namespace has the functions of one, by their names.
type Namespace struct {
	Name      string
	Functions []*Function
	// unreadable says why a function's ledger cannot be opened.
	unreadable map[string]error
}

// Read returns the functions of a namespace.
func Read(ctx context.Context, c *kubeapi.Client, namespace string) (*Namespace, error) {
	stored, err := c.Relist(ctx, []string{namespace}, fission.ConfigMap, fission.LabelLedger, nil)
	if err != nil {
		return nil, fmt.Errorf("%w; each function has its history in one, so ask for the right to list them", err)
	}
	return namespaceOf(namespace, stored), nil
}

// ReadEach returns those of some functions that it can read, even after Ctrl-C.
func ReadEach(ctx context.Context, c *kubeapi.Client, ids []fission.ID) (functions []*Function) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 5*time.Second)
	defer cancel()
	byID, isRead := map[fission.ID]*Function{}, map[string]bool{}
	for _, id := range ids {
		if !isRead[id.Namespace] {
			n, _ := Read(ctx, c, id.Namespace) // what could not be read is left out
			for _, f := range cmp.Or(n, &Namespace{}).Functions {
				byID[f.ID] = f
			}
		}
		if isRead[id.Namespace] = true; byID[id] != nil {
			functions = append(functions, byID[id])
		}
	}
	return functions
}

func namespaceOf(name string, stored []*kube.Object) *Namespace {
	n := &Namespace{Name: name, unreadable: map[string]error{}}
	for _, o := range stored {
		id, isLedger := ledger.RolloutOf(o.ID())
		l, err := ledger.DataOf(o.Object).Ledger()
		switch {
		case !isLedger:
		case errors.Is(err, ledger.ErrTooNew):
			n.unreadable[id.Name] = fmt.Errorf("the ledger of %s cannot be read, as %w; upgrade", id.Name, err)
		case err != nil:
			n.unreadable[id.Name] = fmt.Errorf("the ledger of %s cannot be read, as %w; the controller or the next "+
				"`fission-krm apply` makes another", id.Name, err)
		default:
			n.Functions = append(n.Functions, &Function{ID: id, Ledger: l, stored: o})
		}
	}
	slices.SortFunc(n.Functions, func(a, b *Function) int { return cmp.Compare(a.Name, b.Name) })
	return n
}

// Names returns those of the functions.
func (n *Namespace) Names() (names []string) {
	for _, f := range n.Functions {
		names = append(names, f.Name)
	}
	return names
}

// Find returns a function by its name in the cluster, or else by the one in its config.
func (n *Namespace) Find(name string) (*Function, error) {
	if i := slices.Index(n.Names(), name); i >= 0 {
		return n.Functions[i], nil
	}
	if err := n.unreadable[name]; err != nil {
		return nil, err
	}
	found := slices.DeleteFunc(slices.Clone(n.Functions), func(f *Function) bool {
		release := f.releaseOf(cmp.Or(f.stable(), f.candidate()))
		return release.Function.Node == nil || release.Function.LogicalName() != name
	})
	switch {
	case len(found) == 1:
		return found[0], nil
	case len(found) > 1:
		return nil, fmt.Errorf("the namespace %s has %s as both %s and %s; name one of those", n.Name, name,
			found[0].Name, found[1].Name)
	case len(n.Functions) == 0:
		return nil, n.errEmpty()
	}
	return nil, fmt.Errorf("the namespace %s has no function %q; %s", n.Name, name, text.Suggest(name, n.Names()))
}

func (n *Namespace) errEmpty() error {
	return fmt.Errorf("the namespace %s has no function with a history; name another with -n, or deploy one through "+
		"the controller or `fission-krm apply`", n.Name)
}

// groupOf returns all that move with a function, and itself.
func (n *Namespace) groupOf(f *Function) []*Function {
	return slices.DeleteFunc(slices.Clone(n.Functions), func(other *Function) bool {
		isMember := f.Group.Name != "" && other.Group.Name == f.Group.Name
		// A member that has left the project keeps its ledger until it is pruned.
		hasLeft := f.Wanted.Group != nil && other.Wanted.Group != nil &&
			other.Wanted.Group.Digest != f.Wanted.Group.Digest
		return other != f && (!isMember || hasLeft)
	})
}

func (f *Function) stable() *ledger.Revision    { return f.Revision(f.Stable) }
func (f *Function) candidate() *ledger.Revision { return f.Revision(f.Candidate) }

// isFollowed means that the controller runs it.
func (f *Function) isFollowed() bool { return !f.Owner.IsApply() }

// releaseOf returns the zero Release for a revision that is not kept.
func (f *Function) releaseOf(rev *ledger.Revision) rollout.Release {
	release, err := rollout.ReleaseOf(f.ID, rev)
	if err != nil {
		return rollout.Release{}
	}
	return release
}

// FailedLog returns the last release that has gone badly, or an error if there is none.
func (f *Function) FailedLog() (Entry, string, error) {
	for _, rev := range slices.Backward(f.Revisions) {
		if rev.Failure != nil || rev.WasRolledBack {
			f.isLogShown = true
			return f.entryOf(rev), rev.Log, nil
		}
	}
	return Entry{}, "", fmt.Errorf("none of the last %s of %s has failed or was rolled back; `fission-krm logs %[2]s` "+
		"shows the one that serves", text.Count(len(f.Revisions), "release"), f.Name)
}
