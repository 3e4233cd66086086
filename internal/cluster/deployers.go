package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/fission-krm/fission-krm/internal/deployer"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// deployers is what the Flux Kustomizations and Argo CD Applications in a cluster declare.
type deployers struct {
	holders map[fission.ID]string
	// busy has every Kustomization, by namespace/name. One that is at work may declare more than it has said yet.
	busy map[string]bool
	apps map[string]bool
}

// deployerStatus is the part of either kind that says what it holds.
type deployerStatus struct {
	Status struct {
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
			Group     string `json:"group"`
			Kind      string `json:"kind"`
			Namespace string `json:"namespace"`
			Name      string `json:"name"`
		} `json:"resources"`
	} `json:"status"`
}

func (c *Client) readDeployers(ctx context.Context) (*deployers, error) {
	d := &deployers{holders: map[fission.ID]string{}, busy: map[string]bool{}, apps: map[string]bool{}}
	for _, kind := range []struct {
		apiVersion, name string
		add              func(*unstructured.Unstructured, deployerStatus)
	}{
		{"kustomize.toolkit.fluxcd.io/v1", "Kustomization", d.addKustomization},
		{"argoproj.io/v1alpha1", "Application", d.addApplication},
	} {
		err := c.list(ctx, kind.apiVersion, kind.name, "", "", func(u *unstructured.Unstructured) error {
			var status deployerStatus
			err := runtime.DefaultUnstructuredConverter.FromUnstructured(u.Object, &status)
			kind.add(u, status)
			return err
		})
		if err != nil && !errors.Is(err, errNotServed) {
			return nil, fmt.Errorf("%w; what every %s declares must be known before anything is deleted", err,
				kind.name)
		}
	}
	return d, nil
}

func (d *deployers) addKustomization(u *unstructured.Unstructured, s deployerStatus) {
	name := u.GetNamespace() + "/" + u.GetName()
	ready := ""
	for _, c := range s.Status.Conditions {
		if c.Type == "Ready" {
			ready = c.Status
		}
	}
	d.busy[name] = ready == "Unknown"
	for _, entry := range s.Status.Inventory.Entries {
		if parts := strings.Split(entry.ID, "_"); len(parts) == 4 && parts[2] == fission.Group {
			// Namespace_name_group_kind.
			d.holders[fission.ID{Kind: fission.Kind(parts[3]), Namespace: parts[0], Name: parts[1]}] = "Kustomization " + name
		}
	}
}

func (d *deployers) addApplication(u *unstructured.Unstructured, s deployerStatus) {
	d.apps[u.GetName()], d.apps[u.GetNamespace()+"_"+u.GetName()] = true, true
	for _, r := range s.Status.Resources {
		if r.Group == fission.Group {
			d.holders[fission.ID{Kind: fission.Kind(r.Kind), Namespace: r.Namespace, Name: r.Name}] = "Application " + u.GetName()
		}
	}
}

// holder says which deployer declares an object, or may: one that runs in another cluster cannot be asked.
func (d *deployers) holder(l *live) string {
	kustomization := l.labels[deployer.FluxNamespaceLabel] + "/" + l.labels[deployer.FluxNameLabel]
	busy, seen := d.busy[kustomization]
	app, _, _ := strings.Cut(l.Annotation(deployer.ArgoTrackingAnnotation), ":")
	if l.Annotation(deployer.ArgoWave) != "" { // older versions track by label
		app = cmp.Or(app, l.labels[deployer.ArgoInstanceLabel], l.labels[deployer.ArgoDefaultLabel])
	}
	switch {
	case d.holders[l.id()] != "":
		return "declared by " + d.holders[l.id()]
	case l.Annotation(annotationDeclared) != "":
		return "declared by `fission-krm apply`"
	case busy:
		return "Kustomization " + kustomization + " is reconciling"
	case kustomization != "/" && !seen:
		return "its Kustomization " + kustomization + " is not in this cluster to ask"
	case app != "" && !d.apps[app]:
		return "its Application " + app + " is not in this cluster to ask"
	}
	return ""
}

func isFromDeployer(l *live) bool {
	return l.labels[deployer.FluxNameLabel] != "" || l.Annotation(deployer.ArgoTrackingAnnotation) != ""
}
