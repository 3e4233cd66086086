package simulation_test

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/render/fold"
)

// tool is what deploys a project.
type tool string

const (
	byFlux  tool = "Flux"
	byArgo  tool = "Argo CD in another cluster"
	byApply tool = "apply"
	// byKubectl leaves no mark of its own. It is given what was rendered for Flux.
	byKubectl tool = "kubectl"
)

func (s setting) isByApply() bool { return s.tool == byApply }

// deployment is Git, and what follows it.
type deployment struct {
	// draft is the working copy. serial makes its names.
	draft   project
	serial  int
	commits []project
	// deployedAt has the commit that each FissionRollout was last applied from.
	deployedAt map[string]int
	inventory  []fission.ID
	// isDeploying means that a sync or a run of `apply` is under way, and isDue that another is to follow.
	isDeploying, isDue bool
	deployedLast       time.Time
	// waiting has the functions that the last run of `apply` has left waiting for an approval.
	waiting map[string]bool
}

func (w *world) head() project { return w.commits[len(w.commits)-1] }

func (w *world) push() {
	w.commits = append(w.commits, w.draft.clone())
	w.notePush()
	w.deploy()
}

// deploy has the last commit deployed, after any that is being so.
func (w *world) deploy() {
	if w.isDue = true; w.isDeploying {
		return
	}
	w.isDeploying = true
	w.after(w.between("deploy", time.Millisecond, 50*time.Millisecond), func() {
		for w.isDue && !w.isOver {
			if w.isDue = false; w.isByApply() {
				w.runApply()
			} else {
				w.sync(len(w.commits) - 1)
			}
		}
		w.isDeploying, w.deployedLast = false, time.Now()
	})
}

func (w *world) manifests(p project) []fission.Object {
	plain, name := p.render(w.rolloutSettings), deployer.Flux
	if w.tool == byArgo {
		name = deployer.ArgoCD
	}
	deployer.Annotate(plain, name)
	folded := fold.Fold(plain, fold.Options{Deployer: name})
	all, err := folded.Objects()
	if err != nil || len(folded.Problems) > 0 {
		w.breaks("the project does not render: %v %v", err, folded.Problems)
	}
	for _, o := range all {
		switch w.tool {
		case byArgo:
			o.SetAnnotation(deployer.ArgoTrackingAnnotation, "shop:"+o.ID().String())
		case byFlux:
			o.SetLabel(deployer.FluxNameLabel, "shop")
			o.SetLabel(deployer.FluxNamespaceLabel, namespace)
		}
	}
	return all
}

// sync applies and prunes one object at a time, in any order. A deployer may take seconds between two.
func (w *world) sync(commit int) {
	manifests, touched := map[fission.ID]fields{}, slices.Clone(w.inventory)
	var declared []fission.ID
	for _, o := range w.manifests(w.commits[commit]) {
		manifests[o.ID()], declared = fieldsOf(o), append(declared, o.ID())
		if !slices.Contains(touched, o.ID()) {
			touched = append(touched, o.ID())
		}
	}
	w.publishInventory("Unknown", commit)
	slices.SortFunc(touched, func(a, b fission.ID) int { return cmp.Compare(w.draw(a.String()), w.draw(b.String())) })
	for _, id := range touched {
		w.sleep(w.between("sync", time.Microsecond, w.longestSync/time.Duration(len(touched))))
		live := w.live.get(id)
		switch {
		case w.isOver:
		case manifests[id] != nil:
			if id.Kind == fission.Rollout {
				w.deployedAt[id.Name] = commit
			}
			w.put(nil, id, applied(live, manifests[id]))
		case live != nil && !deployer.IsNeverPruned(live.Object.Object):
			w.trace("the deployer prunes %s", id)
			w.remove(nil, id)
		}
	}
	w.inventory = declared
	w.publishInventory("True", commit)
	if len(declared) == 0 { // the project is deleted
		w.remove(nil, idOf(kube.Kustomization, "shop"))
	}
}

func (w *world) publishInventory(ready string, commit int) {
	if w.tool != byFlux {
		return
	}
	entries := []any{}
	for _, id := range w.inventory {
		kind := kube.GroupVersionKind(id.Kind)
		entries = append(entries, fields{"id": strings.Join([]string{namespace, id.Name, kind.Group, kind.Kind}, "_")})
	}
	id := idOf(kube.Kustomization, "shop")
	next := applied(w.live.get(id), fields{
		"apiVersion": "kustomize.toolkit.fluxcd.io/v1", "kind": "Kustomization",
		"metadata": fields{"name": id.Name, "namespace": namespace},
		"spec":     fields{"sourceRef": fields{"kind": "GitRepository"}},
	})
	next["status"] = fields{
		"conditions": []any{fields{"type": "Ready", "status": ready}}, "inventory": fields{"entries": entries},
		"lastAttemptedRevision": "main@sha1:" + hashOf(commit),
	}
	w.put(nil, id, next)
}
