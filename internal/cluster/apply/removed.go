package apply

import (
	"errors"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/engine/driver"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
)

// removed returns the rollouts of the functions that the project has had, and no longer has.
func (r *run) removed(now *driver.Snapshot) (ids []fission.ID) {
	if !r.Prune {
		return nil
	}
	isSeen := map[fission.ID]bool{}
	for _, t := range r.tracks {
		isSeen[t.ID()] = true
	}
	for _, o := range slices.Concat(now.Ledgers, now.Objects) { // a ledger has the last word on whose a function is
		id, isLedger := ledger.RolloutOf(o.ID())
		if !isLedger && (o.Kind() == fission.Function || o.Kind().IsTrigger()) && !o.IsTerminating {
			id = collect.RolloutOf(o.Object)
		} else if !isLedger {
			continue
		}
		if isSeen[id] || id.Name == "" || now.Object(id) != nil {
			continue
		}
		isOurs := r.isOurs(o) && !slices.ContainsFunc(now.FunctionsOf(id),
			func(fn *kube.Object) bool { return !r.isOurs(fn) })
		if isLedger {
			l, err := ledger.DataOf(o.Object).Ledger()
			if errors.Is(err, ledger.ErrDamaged) {
				continue
			}
			isOurs = l != nil && (r.ownsLedger(l) || r.isAlsoOurs[id] && strings.HasPrefix(l.Owner.Lineage, "/"))
		}
		if isSeen[id] = true; isOurs {
			ids = append(ids, id)
		}
	}
	return ids
}
