package kube

import (
	"cmp"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
)

// Deployers is what the Flux Kustomizations and Argo CD Applications in a cluster declare.
type Deployers struct {
	// Holders names who declares each object.
	Holders map[fission.ID]string
	// atWork has each of them by its DeployedBy. One that is at work may declare more than it has said yet.
	atWork map[string]bool
}

// Inventory is the part of a Kustomization or an Application that says what it holds.
type Inventory struct {
	metav1.TypeMeta `json:",inline"`
	Metadata        metav1.ObjectMeta `json:"metadata"`
	Status          struct {
		Conditions []struct {
			Type   string `json:"type"`
			Status string `json:"status"`
		} `json:"conditions"`
		Inventory struct {
			Entries []struct {
				ID string `json:"id"`
			} `json:"entries"`
		} `json:"inventory"`
		Resources []struct {
			Group           string `json:"group"`
			Kind            string `json:"kind"`
			Namespace       string `json:"namespace"`
			Name            string `json:"name"`
			RequiresPruning bool   `json:"requiresPruning"`
		} `json:"resources"`
	} `json:"status"`
}

// Declared returns the objects that the deployer's source has.
func (i Inventory) Declared() (ids []fission.ID) {
	for _, entry := range i.Status.Inventory.Entries {
		if parts := strings.Split(entry.ID, "_"); len(parts) == 4 { // namespace_name_group_kind
			ids = append(ids, fission.ID{Kind: kindOf(parts[2], parts[3]), Namespace: parts[0], Name: parts[1]})
		}
	}
	for _, r := range i.Status.Resources {
		if !r.RequiresPruning {
			ids = append(ids, fission.ID{Kind: kindOf(r.Group, r.Kind), Namespace: r.Namespace, Name: r.Name})
		}
	}
	return ids
}

func kindOf(group, kind string) fission.Kind {
	if group == "" || group == fission.Group {
		return fission.Kind(kind)
	}
	return fission.Kind(kind + "." + group)
}

// NewDeployers returns none.
func NewDeployers() *Deployers {
	return &Deployers{Holders: map[fission.ID]string{}, atWork: map[string]bool{}}
}

// Add notes a Kustomization or an Application.
func (d *Deployers) Add(kind fission.Kind, inventory Inventory) {
	namespace, name := inventory.Metadata.Namespace, inventory.Metadata.Name
	holder := "Application " + name
	if kind == Kustomization {
		holder = "Kustomization " + namespace + "/" + name
	} else {
		d.atWork["Application "+namespace+"_"+name] = false
	}
	d.atWork[holder] = false
	for _, c := range inventory.Status.Conditions {
		if kind == Kustomization && c.Type == "Ready" && c.Status == "Unknown" {
			d.atWork[holder] = true
		}
	}
	for _, id := range inventory.Declared() {
		d.Holders[id] = holder
	}
}

// DeployedBy names the Kustomization or the Application that has applied an object, by its marks, or returns "".
func DeployedBy(labels map[string]string, annotation func(key string) string) string {
	if name := labels[deployer.FluxNameLabel]; name != "" {
		return "Kustomization " + labels[deployer.FluxNamespaceLabel] + "/" + name
	}
	app, _, _ := strings.Cut(annotation(deployer.ArgoTrackingAnnotation), ":")
	if annotation(deployer.ArgoWave) != "" { // older versions track by label
		app = cmp.Or(app, labels[deployer.ArgoInstanceLabel], labels[deployer.ArgoDefaultLabel])
	}
	if app == "" {
		return ""
	}
	return "Application " + app
}

// Has reports whether one that DeployedBy has named is in this cluster.
func (d *Deployers) Has(name string) bool {
	_, isHere := d.atWork[name]
	return isHere
}

// IsBusy reports whether it is at work.
func (d *Deployers) IsBusy(name string) bool { return d.atWork[name] }

// Holder says which deployer declares an object, or may: one that runs in another cluster cannot be asked.
func (d *Deployers) Holder(o *Object) string {
	switch by := DeployedBy(o.Labels, o.Annotation); {
	case d.Holders[o.ID()] != "":
		return "declared by " + d.Holders[o.ID()]
	case d.IsBusy(by):
		return by + " is reconciling"
	case by != "" && !d.Has(by):
		return "its " + by + " is not in this cluster to ask"
	}
	return ""
}
