// Package collect decides what `gc`, `apply --prune` and `delete` remove. What a ledger answers for is the engine's to
// delete, by its own rule; this package keeps all that a ledger needs, and deals with the rest.
//
// Each command says which objects are its to remove, and who still wants one. The rules that keep users safe are here:
// nothing goes that another object refers to, a Function stays until its requests have ended, and an object goes
// before those that it refers to.
package collect

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
)

// Policy is what differs between those who delete.
type Policy struct {
	Now time.Time
	// IsCandidate chooses the objects that may go.
	IsCandidate func(*kube.Object) bool
	// Holder says why a candidate must stay, or returns "".
	Holder func(*kube.Object) string
	// LastUse returns when a Function may last have been sent a request. Without it, none is waited for.
	LastUse func(*kube.Object) time.Time
	// KeptPackages is how many of the newest usable Packages of each logical name stay, for reverts. That is only while
	// something needs one of them, unless KeepsRemoved is set.
	KeptPackages int
	KeepsRemoved bool
	// IsInALedger has Packages that stay only if they have a Holder, since a ledger knows which were good.
	IsInALedger map[fission.ID]bool
}

// Plan is what to delete now.
type Plan struct {
	// Delete is in the order to delete in.
	Delete []*kube.Object
	// Kept says why each other candidate stays.
	Kept []kubeapi.Event
}

// Plan chooses among objects, which must include all that could refer to a candidate.
func (p Policy) Plan(objects []*kube.Object) (plan Plan) {
	all := slices.DeleteFunc(slices.Clone(objects), func(o *kube.Object) bool { return o.IsTerminating })
	slices.SortStableFunc(all, kube.NewestFirst)
	doomed, reasons := map[fission.ID]*kube.Object{}, map[fission.ID]string{}
	for _, o := range all {
		if !p.IsCandidate(o) {
			continue
		}
		reasons[o.ID()] = p.Holder(o)
		if reasons[o.ID()] == "" {
			doomed[o.ID()] = o
		}
	}
	rescueReferenced(all, doomed, reasons)
	p.keepNewestPackages(all, doomed, reasons)
	for _, fn := range all {
		if doomed[fn.ID()] == nil || fn.Kind() != fission.Function || api.IsTemporary(fn.Object) || p.LastUse == nil {
			continue
		}
		if p.LastUse(fn).Add(api.DrainTime(fn.Object)).After(p.Now) {
			delete(doomed, fn.ID())
			reasons[fn.ID()] = "it may still be answering requests"
		}
	}
	rescueReferenced(all, doomed, reasons)
	for _, o := range all {
		if reason := reasons[o.ID()]; reason != "" {
			plan.Kept = append(plan.Kept, kubeapi.Event{ID: o.ID(), Action: kubeapi.Kept, Reason: reason})
		}
	}
	plan.Delete = slices.SortedFunc(maps.Values(doomed), func(a, b *kube.Object) int {
		return cmp.Or(cmp.Compare(rank(b.Kind()), rank(a.Kind())), strings.Compare(a.ID().String(), b.ID().String()))
	})
	return plan
}

// rank is higher for a kind than for those that it refers to.
func rank(kind fission.Kind) int {
	return slices.Index(slices.Concat(fission.Kinds(), fission.LaterKinds(), []fission.Kind{fission.Rollout}), kind)
}

func (p Policy) keepNewestPackages(
	newestFirst []*kube.Object, doomed map[fission.ID]*kube.Object, reasons map[fission.ID]string,
) {
	packages := slices.DeleteFunc(slices.Clone(newestFirst), func(o *kube.Object) bool {
		return o.Kind() != fission.Package
	})
	isNeeded, usable := map[Series]bool{}, map[Series]int{}
	for _, pkg := range packages {
		isNeeded[SeriesOf(pkg.Object)] = isNeeded[SeriesOf(pkg.Object)] || doomed[pkg.ID()] == nil
	}
	for _, pkg := range packages {
		series := SeriesOf(pkg.Object)
		if !pkg.IsBuilt() || p.IsInALedger[pkg.ID()] && doomed[pkg.ID()] != nil {
			continue
		}
		usable[series]++
		if doomed[pkg.ID()] != nil && usable[series] <= p.KeptPackages && (isNeeded[series] || p.KeepsRemoved) {
			delete(doomed, pkg.ID())
			reasons[pkg.ID()] = fmt.Sprintf("among the %d newest", p.KeptPackages)
		}
	}
}

// rescueReferenced takes out of doomed whatever an object that stays refers to, directly or not.
func rescueReferenced(all []*kube.Object, doomed map[fission.ID]*kube.Object, reasons map[fission.ID]string) {
	staying := slices.DeleteFunc(slices.Clone(all), func(o *kube.Object) bool { return doomed[o.ID()] != nil })
	for i := 0; i < len(staying) && len(doomed) > 0; i++ { // it grows
		for _, id := range staying[i].Targets() {
			if target := doomed[id]; target != nil {
				staying, reasons[id] = append(staying, target), staying[i].ID().String()+" needs it"
				delete(doomed, id)
			}
		}
	}
}

// Series is what the releases of one object have in common.
type Series struct {
	preview.Lineage
	Kind fission.Kind
	Name string
}

// SeriesOf returns that of an object.
func SeriesOf(o fission.Object) Series {
	return Series{preview.LineageOf(o), o.Kind(), o.LogicalName()}
}

// Ledgers opens those among some objects, by their rollouts. One that cannot be read is nil.
func Ledgers(objects []*kube.Object) map[fission.ID]*ledger.Ledger {
	ledgers := map[fission.ID]*ledger.Ledger{}
	for _, o := range objects {
		if owner, isLedger := ledger.RolloutOf(o.ID()); isLedger {
			ledgers[owner], _ = ledger.DataOf(o.Object).Ledger()
		}
	}
	return ledgers
}

// Holders says which function needs an object, by its ledger or by its rollout.
func Holders(ledgers map[fission.ID]*ledger.Ledger, rollouts []*api.FissionRollout) map[fission.ID]string {
	holders := map[fission.ID]string{}
	for owner, l := range ledgers {
		l = cmp.Or(l, &ledger.Ledger{})
		for _, e := range l.Objects {
			if e.LeftAt.IsZero() && e.Connectors != nil {
				holders[e.In(owner.Namespace)] = "a queue's connector may call it"
			}
		}
		for _, ref := range l.Needs() {
			holders[ref.In(owner.Namespace)] = "the function " + owner.Name + " needs it, to serve or to go back"
		}
	}
	for _, r := range rollouts {
		for _, id := range r.Spec.Needs() {
			holders[id] = "the function " + r.Name + " needs it"
		}
	}
	return holders
}

// RolloutOf returns the identity of the one that a Function or a trigger belongs to.
func RolloutOf(o fission.Object) fission.ID {
	return fission.ID{Kind: fission.Rollout, Namespace: o.Namespace(), Name: api.RolloutOf(o)}
}
