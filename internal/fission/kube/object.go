// Package kube holds objects as they were read from a cluster, and knows what Fission means by their labels and
// statuses. It reads nothing itself, so that the engine's decisions can use it.
package kube

import (
	"cmp"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// The names under which the API server records our writes, and those of all of Fission's controllers.
const (
	FieldManager   = "fission-krm"
	FissionManager = "fission-bundle"
)

// Object is an object as it was read from a cluster, without any archive or data that it holds, other than a
// ledger's.
type Object struct {
	fission.Object
	UID             types.UID
	ResourceVersion string
	Generation      int64
	Labels          map[string]string
	// Written is the time of the last write other than to the status, or zero if that is not known.
	Created, Written time.Time
	IsTerminating    bool
	// HasOtherWriters means that something other than we and Fission has set a field.
	HasOtherWriters bool
}

// Slim removes what is large and never needed. A thousand literals would fill the memory of a small pod.
func Slim(u *unstructured.Unstructured) {
	unstructured.RemoveNestedField(u.Object, "spec", string(fission.Source), "literal")
	unstructured.RemoveNestedField(u.Object, "spec", string(fission.Deployment), "literal")
	if annotations := u.GetAnnotations(); annotations[corev1.LastAppliedConfigAnnotation] != "" {
		annotations[corev1.LastAppliedConfigAnnotation] = "{}" // that it is there says who has applied the object
		u.SetAnnotations(annotations)
	}
	if _, hasData := u.Object["data"]; hasData && u.GetLabels()[fission.LabelLedger] == "" {
		delete(u.Object, "data")
	}
	u.SetManagedFields(nil)
}

// NewObject takes over what the dynamic client has returned.
func NewObject(u *unstructured.Unstructured) *Object {
	o := &Object{
		UID: u.GetUID(), ResourceVersion: u.GetResourceVersion(), Generation: u.GetGeneration(), Labels: u.GetLabels(),
		Created: u.GetCreationTimestamp().Time, IsTerminating: u.GetDeletionTimestamp() != nil,
	}
	for _, entry := range u.GetManagedFields() {
		if entry.Subresource == "" && entry.Time != nil && entry.Time.After(o.Written) {
			o.Written = entry.Time.Time
		}
		o.HasOtherWriters = o.HasOtherWriters || entry.Manager != FieldManager && entry.Manager != FissionManager
	}
	Slim(u)
	o.Object = View(u)
	return o
}

// View returns a copy of an object from the server as YAML. For nil, it returns the zero Object.
func View(u *unstructured.Unstructured) fission.Object {
	if u == nil {
		return fission.Object{}
	}
	return fission.Object{Node: node.FromJSONValue(u.Object)}
}

// BuildStatus returns that of a Package.
func (o *Object) BuildStatus() string { return node.Text(o.Node, "status", "buildstatus") }

// IsBuilt reports whether the object is a Package that a Function can load.
func (o *Object) IsBuilt() bool { return o.BuildStatus() == "succeeded" || o.BuildStatus() == "none" }

// BuildLog returns that of a Package. Fission stores its line breaks as \n.
func (o *Object) BuildLog() string {
	return strings.TrimRight(strings.ReplaceAll(node.Text(o.Node, "status", "buildlog"), `\n`, "\n"), "\n")
}

// HasConditions reports whether Fission has written any, as it does from 1.24.
func (o *Object) HasConditions() bool { return len(node.Items(o.Node, "status", "conditions")) > 0 }

// HasLoaded reports whether Fission, from 1.24, says that a Function's code has loaded in a pod.
func (o *Object) HasLoaded() bool { return o.Condition("Ready").Reason == "Available" }

// RouteVerdict returns what the router says of an HTTPTrigger. It has no status until the router has spoken.
func (o *Object) RouteVerdict() metav1.Condition { return o.Condition("RouteAdmitted") }

// Condition returns a condition of the object's present generation, or else the zero Condition.
func (o *Object) Condition(name string) metav1.Condition {
	for _, c := range node.Items(o.Node, "status", "conditions") {
		if node.Text(c, "type") == name && int64(node.Number(c, "observedGeneration")) == o.Generation {
			status := metav1.ConditionStatus(node.Text(c, "status"))
			return metav1.Condition{Status: status, Reason: node.Text(c, "reason"), Message: node.Text(c, "message")}
		}
	}
	return metav1.Condition{}
}

// Deployer names the tool that has applied the object, by the marks that it has left, or returns "".
func (o *Object) Deployer() string {
	switch {
	case o.Labels[deployer.FluxNameLabel] != "":
		return deployer.FluxName
	case o.Annotation(deployer.ArgoTrackingAnnotation) != "", o.Labels[deployer.ArgoInstanceLabel] != "":
		return deployer.ArgoName
	case o.Annotation(deployer.KptInventory) != "":
		return "kpt"
	case o.Annotation(corev1.LastAppliedConfigAnnotation) != "":
		return "kubectl"
	}
	return ""
}

// IsFromGit reports whether Flux or Argo CD has applied the object, and so would undo a change to it.
func (o *Object) IsFromGit() bool {
	return o.Deployer() == deployer.FluxName || o.Deployer() == deployer.ArgoName
}

// NewestFirst orders objects by their creation, and within a second by the order of writing.
func NewestFirst(a, b *Object) int {
	return cmp.Or(b.Created.Compare(a.Created), cmp.Compare(len(b.ResourceVersion), len(a.ResourceVersion)),
		cmp.Compare(b.ResourceVersion, a.ResourceVersion))
}
