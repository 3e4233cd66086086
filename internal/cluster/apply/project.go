package apply

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/ledger"
	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/preview"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/fold"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/settings"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Project is a render as it is wanted in one cluster.
type Project struct {
	// Objects holds all of it, plain, with a namespace on each of ours. Plain holds those that no rollout does.
	Objects, Plain []fission.Object
	Rollouts       []*api.FissionRollout
	// Namespaces are those that have any of Fission's objects.
	Namespaces []string

	lineages map[preview.Lineage]bool
}

// NewProject folds copies of the objects. Those that name no namespace get the given one.
func NewProject(objects []fission.Object, namespace string, settingsOfConfig config.Rollout) (*Project, error) {
	p := &Project{lineages: map[preview.Lineage]bool{}}
	unfolded, err := fold.Unfold(objects)
	if err != nil {
		return nil, err
	}
	for _, o := range unfolded {
		o = o.Clone()
		if o.Namespace() == "" && (o.IsFission() || o.Generator() != "") {
			o.SetNamespace(namespace, nil)
		}
		p.Objects, p.lineages[preview.LineageOf(o)] = append(p.Objects, o), preview.Owner(o) != ""
	}
	folded := fold.Fold(p.Objects, fold.Options{IsForApply: true, Defaults: settings.OfRollout(settingsOfConfig)})
	var errs []error
	for _, problem := range folded.Problems {
		errs = append(errs, errors.New(problem.Message))
	}
	p.Plain, p.Rollouts, p.Namespaces = folded.Plain, folded.Rollouts, fission.Namespaces(p.Objects)
	return p, errors.Join(errs...)
}

// Owns reports whether one of the project's generators has made an object, in any release.
func (p *Project) Owns(o fission.Object) bool { return p.lineages[preview.LineageOf(o)] }

func (p *Project) ownsLedger(l *ledger.Ledger) bool {
	for lineage, isOwned := range p.lineages {
		if isOwned && lineage.String() == l.Owner.Lineage {
			return true
		}
	}
	return false
}

// Find returns the rollout of a function, by its name in the config or in the cluster.
func (p *Project) Find(name string) (*api.FissionRollout, error) {
	var names []string
	var found []*api.FissionRollout
	for _, r := range p.Rollouts {
		names = append(names, r.Spec.Function.LogicalName())
		if r.Name == name || r.Spec.Function.LogicalName() == name {
			found = append(found, r)
		}
	}
	switch len(found) {
	case 0:
		return nil, fmt.Errorf("the project has no function %q; %s", name, text.Suggest(name, names))
	case 1:
		return found[0], nil
	}
	return nil, fmt.Errorf("the project has both %s and %s; give the path of the part that has only one",
		found[0].Spec.Function.ID(), found[1].Spec.Function.ID())
}

// leaseName is the same for every release of the project.
func (p *Project) leaseName() string {
	names := []string{}
	for lineage, isOwned := range p.lineages {
		if isOwned && !slices.Contains(names, lineage.Generator+lineage.Preview) {
			names = append(names, lineage.Generator+lineage.Preview)
		}
	}
	if len(names) == 0 {
		return "fission-krm"
	}
	return "fission-krm." + strings.TrimRight(fmt.Sprintf("%.200s", slices.Min(names)), ".-")
}
