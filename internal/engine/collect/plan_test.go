package collect_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

func TestPlan(t *testing.T) {
	now := time.Unix(1e9, 0)
	// Each object is KIND/NAME, and what it names. Those that come first are the newest.
	build := func(written string) (objects []*kube.Object) {
		for i, entry := range strings.Fields(written) {
			id, target, _ := strings.Cut(entry, ">")
			kind, name, _ := strings.Cut(id, "/")
			o := fission.New(fission.APIVersion, kind, "shop", name, node.Map())
			node.SetText(o.Spec(), target, map[string][]string{
				"HTTPTrigger": {"functionref", "name"}, "Function": {"package", "packageref", "name"},
				"Package": {"environment", "name"}, "Environment": {"unused"},
			}[kind]...)
			o.SetAnnotation(fission.AnnotationName, "orders")
			node.SetText(o.Node, map[bool]string{true: "failed", false: "none"}[name == "broken"], "status", "buildstatus")
			objects = append(objects, &kube.Object{Object: o, Created: now.Add(-time.Duration(i) * time.Hour)})
		}
		return objects
	}
	for name, row := range map[string]struct{ objects, held, deleted string }{
		"what refers goes first":               {"Environment/e Package/p>e Function/f>p HTTPTrigger/t>f", "", "t f p e"},
		"what is referred to stays":            {"Environment/e Package/p>e Function/f>p HTTPTrigger/t>f Function/g", "t", "g"},
		"a Function drains, with all it needs": {"Package/p Function/busy>p", "", ""},
		"the newest Packages stay":             {"Package/broken Package/c Package/b Package/a Function/f>c", "f", "a broken"},
		"but not of a removed function":        {"Package/b Package/a", "", "a b"},
	} {
		plan := collect.Policy{
			Now: now, KeptPackages: 2, IsCandidate: func(*kube.Object) bool { return true },
			Holder: func(o *kube.Object) string { return map[bool]string{true: "held"}[o.Name() == row.held] },
			LastUse: func(fn *kube.Object) time.Time {
				return map[bool]time.Time{true: now.Add(-time.Minute)}[fn.Name() == "busy"]
			},
		}.Plan(build(row.objects))
		var deleted []string
		for _, o := range plan.Delete {
			deleted = append(deleted, o.Name())
		}
		assert.Equal(t, row.deleted, strings.Join(deleted, " "), name)
		assert.Len(t, plan.Kept, len(strings.Fields(row.objects))-len(deleted), "%s: each that stays has a reason",
			name)
	}
}
