package kube

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// The kinds that we read beside Fission's, as fission.Object.Kind spells them.
const (
	Pod           fission.Kind = "Pod"
	Service       fission.Kind = "Service"
	Deployment    fission.Kind = "Deployment.apps"
	NetworkPolicy fission.Kind = "NetworkPolicy.networking.k8s.io"
	ScaledObject  fission.Kind = "ScaledObject.keda.sh"
	Lease         fission.Kind = "Lease.coordination.k8s.io"
	Kustomization fission.Kind = "Kustomization.kustomize.toolkit.fluxcd.io"
	Application   fission.Kind = "Application.argoproj.io"
)

// GroupVersionKind returns the version of a kind that we use.
func GroupVersionKind(kind fission.Kind) schema.GroupVersionKind {
	found := schema.ParseGroupKind(string(kind)).WithVersion("v1")
	switch {
	case kind == fission.Rollout, kind == Application, kind == ScaledObject:
		found.Version = "v1alpha1"
	case slices.Contains(fission.Kinds(), kind), slices.Contains(fission.LaterKinds(), kind):
		found.Group = fission.Group
	}
	return found
}
