package kube

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// Deployers is what the Flux Kustomizations and Argo CD Applications in a cluster declare.
type Deployers struct {
	// Holders names who declares each object.
	Holders map[fission.ID]string
	// Busy has every Kustomization, by namespace/name. One that is at work may declare more than it has said yet.
	Busy map[string]bool
	// Apps has every Application.
	Apps map[string]bool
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

// ReadDeployers reads every Kustomization and Application.
func (c *Client) ReadDeployers(ctx context.Context) (*Deployers, error) {
	d := &Deployers{Holders: map[fission.ID]string{}, Busy: map[string]bool{}, Apps: map[string]bool{}}
	for _, kind := range []fission.Kind{Kustomization, application} {
		err := c.Each(ctx, kind, "", "", func(u *unstructured.Unstructured) error {
			var inventory Inventory
			err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &inventory)
			d.add(kind, inventory)
			return err
		})
		if err != nil && !errors.Is(err, ErrNotServed) {
			return nil, fmt.Errorf("%w; what every %s declares must be known before anything is deleted", err,
				GroupVersionKind(kind).Kind)
		}
	}
	return d, nil
}

func (d *Deployers) add(kind fission.Kind, inventory Inventory) {
	namespace, name := inventory.Metadata.Namespace, inventory.Metadata.Name
	holder := "Application " + name
	if kind == Kustomization {
		holder, d.Busy[namespace+"/"+name] = "Kustomization "+namespace+"/"+name, false
		for _, c := range inventory.Status.Conditions {
			if c.Type == "Ready" && c.Status == "Unknown" {
				d.Busy[namespace+"/"+name] = true
			}
		}
	} else {
		d.Apps[name], d.Apps[namespace+"_"+name] = true, true
	}
	for _, id := range inventory.Declared() {
		d.Holders[id] = holder
	}
}

// Holder says which deployer declares an object, or may: one that runs in another cluster cannot be asked.
func (d *Deployers) Holder(o *Object) string {
	flux := o.Labels[deployer.FluxNamespaceLabel] + "/" + o.Labels[deployer.FluxNameLabel]
	isBusy, isSeen := d.Busy[flux]
	app, _, _ := strings.Cut(o.Annotation(deployer.ArgoTrackingAnnotation), ":")
	if o.Annotation(deployer.ArgoWave) != "" { // older versions track by label
		app = cmp.Or(app, o.Labels[deployer.ArgoInstanceLabel], o.Labels[deployer.ArgoDefaultLabel])
	}
	switch {
	case d.Holders[o.ID()] != "":
		return "declared by " + d.Holders[o.ID()]
	case isBusy:
		return "Kustomization " + flux + " is reconciling"
	case flux != "/" && !isSeen:
		return "its Kustomization " + flux + " is not in this cluster to ask"
	case app != "" && !d.Apps[app]:
		return "its Application " + app + " is not in this cluster to ask"
	}
	return ""
}
