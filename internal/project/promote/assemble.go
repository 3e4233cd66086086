package promote

import (
	"cmp"
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
)

// claim is an item's to go into the lock. Of several Packages or Environments of one name, the lowest rank keeps it.
type claim struct {
	*item
	rank int
}

// newClaim prefers what is deployed under the name now, so that the functions which stay are not touched.
func newClaim(it *item, isForCanary bool) claim {
	rank := 0
	for _, yields := range []bool{isForCanary, it.wasVariant, !it.isOld} {
		rank *= 2
		if yields {
			rank++
		}
	}
	return claim{it, rank}
}

// assemble returns the objects of some units, each once, in the order that their names have among inOrder.
func assemble(units []*unit, loose, inOrder []*item) (objects []*model.Object) {
	var claims []claim
	for _, u := range append(units, &unit{triggers: loose}) {
		isCanary := u.item != nil && u.Weight > 0
		for _, top := range append([]*item{u.item}, u.triggers...) {
			if top == nil {
				continue
			}
			for _, it := range top.needs() {
				claims = append(claims, newClaim(it, isCanary))
			}
		}
	}
	slices.SortStableFunc(claims, func(a, b claim) int { return a.rank - b.rank })
	chosen, standsFor := chooseVariants(claims)
	place := map[fission.ID]int{}
	for i, it := range slices.Backward(inOrder) {
		place[it.key()] = i
	}
	slices.SortStableFunc(chosen, func(a, b *item) int {
		return cmp.Or(place[a.key()]-place[b.key()], cmp.Compare(a.Variant, b.Variant))
	})
	for _, it := range chosen {
		for link, target := range it.refers {
			if standsFor[target] != nil {
				link.Rename(standsFor[target].LockName())
			}
		}
		objects = append(objects, it.Object)
	}
	return objects
}

// chooseVariants takes one of each group of equal items, and tells apart those that share a name.
func chooseVariants(claims []claim) (chosen []*item, standsFor map[*item]*item) {
	standsFor = map[*item]*item{}
	byName := map[fission.ID][]*item{}
	for _, c := range claims {
		others := byName[c.key()]
		isShared := c.Kind() == fission.Package || c.Kind() == fission.Environment
		i := slices.IndexFunc(others, func(other *item) bool {
			return other == c.item || isShared && other.whole == c.whole
		})
		if i >= 0 {
			standsFor[c.item], c.Variant = others[i], others[i].Variant
			continue
		}
		switch {
		case c.Weight > 0:
			c.Variant = model.CanaryVariant
		case isShared && len(others) > 0:
			c.Variant = fmt.Sprintf("v%.4x", sha256.Sum256([]byte(c.whole)))
		}
		chosen, byName[c.key()], standsFor[c.item] = append(chosen, c.item), append(others, c.item), c.item
	}
	return chosen, standsFor
}
