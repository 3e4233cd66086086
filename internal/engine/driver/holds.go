package driver

import (
	"cmp"
	"context"
	"slices"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/engine/rollout"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// A function that is rolled back wants other triggers than its rollout says. This file tells the others so.

// heldKey finds the ledgers whose Hold has a say on a trigger's name or route.
func heldKey(key string) string { return "held " + key }

func keysOfHold(id fission.ID, l *ledger.Ledger) (keys []string) {
	if l.Hold == nil {
		return nil
	}
	wanted, forgone := rollout.HeldClaims(id, l)
	for _, key := range slices.Concat(wanted, forgone, l.Hold.Leaves) {
		keys = append(keys, heldKey(key))
	}
	return distinct(keys)
}

// claimantsOf names the other functions that want a trigger's name or route.
func (o *observation) claimantsOf(ctx context.Context, key string) (names []string) {
	for _, other := range o.find(ctx, Query{Kind: fission.Rollout, Key: key, Except: o.Rollout.Name}) {
		names = append(names, other.Name())
	}
	o.declarers[key] = slices.Clone(names)
	own := ledger.IDOf(o.Rollout.ID()).Name
	for _, stored := range o.find(ctx, Query{Kind: fission.ConfigMap, Key: heldKey(key), Except: own}) {
		id, _ := ledger.RolloutOf(stored.ID())
		l, _ := ledger.DataOf(stored.Object).Ledger() // it has been read to be found
		if !o.isInForce(ctx, id, l) {
			continue
		}
		names = slices.DeleteFunc(names, func(name string) bool { return name == id.Name })
		if slices.Contains(l.Hold.Leaves, key) {
			o.LeftInPlace = append(o.LeftInPlace, key)
		}
		if wanted, _ := rollout.HeldClaims(id, l); slices.Contains(wanted, key) {
			names = append(names, id.Name)
		}
	}
	return names
}

// isInForce is false of a Hold that a push has ended, though its ledger does not say so yet.
func (o *observation) isInForce(ctx context.Context, id fission.ID, l *ledger.Ledger) bool {
	for _, found := range o.find(ctx, Query{Kind: fission.Rollout, Key: ownerKey(id.Name)}) {
		r, err := api.Decode(found.Object)
		return o.IsFromLedger || err == nil && rollout.WantedDigest(r, rollout.Releases(r)) == l.Wanted.Digest
	}
	return false
}

// recallWanted returns a rollout for each ledger of `apply` among some objects, to say which triggers it wants.
func recallWanted(objects []*kube.Object) (rollouts []*kube.Object) {
	for _, o := range objects {
		id, isLedger := ledger.RolloutOf(o.ID())
		if !isLedger {
			continue
		}
		l, _ := ledger.DataOf(o.Object).Ledger() // one that cannot be read wants nothing
		if l == nil || !l.Owner.IsApply() || !l.RemovedAt.IsZero() {
			continue
		}
		r := api.New(id)
		release, err := rollout.ReleaseOf(id, cmp.Or(l.Revision(l.Wanted.Revision), l.Revision(l.Stable)))
		r.Spec.Function, r.Spec.Triggers = release.Function, release.Triggers
		if manifest, encodeErr := r.Encode(); err == nil && encodeErr == nil {
			rollouts = append(rollouts, &kube.Object{Object: manifest})
		}
	}
	return rollouts
}
