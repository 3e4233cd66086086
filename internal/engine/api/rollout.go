// Package api is what rendering and the engine agree on: the FissionRollout resource, and the marks on objects.
//
// +groupName=fission-krm.dev
// +versionName=v1alpha1
package api

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// FissionRollout says what one function should be. The engine builds, checks and moves traffic until it is.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:printcolumn:name=Phase,type=string,JSONPath=`.status.phase`
// +kubebuilder:printcolumn:name=Serving,type=string,JSONPath=`.status.serving`
// +kubebuilder:printcolumn:name=Weight,type=integer,JSONPath=`.status.weight`
// +kubebuilder:printcolumn:name=Reason,type=string,JSONPath=`.status.message`
// +kubebuilder:printcolumn:name=Age,type=date,JSONPath=`.metadata.creationTimestamp`
type FissionRollout struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitzero"`

	Spec Spec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	// +optional
	Status Status `json:"status,omitzero"`
}

// Spec is what is wanted.
type Spec struct {
	Release `json:",inline"`
	// Triggers are those of the function, whole.
	// +optional
	Triggers []fission.Object `json:"triggers,omitempty"`
	// Previous is the release that keeps the rest of the traffic, while `promote --weight` has split it.
	// +optional
	Previous *Release `json:"previous,omitempty"`
	// KeepsName means that something else calls the Function by its hashed name, so it must have exactly that.
	// +optional
	KeepsName bool `json:"keepsName,omitempty"`
	// Group holds the rollouts that pass their gates together.
	// +optional
	Group *Group `json:"group,omitempty"`
	// Settings say how a release is checked and judged.
	// +optional
	Settings Settings `json:"settings,omitzero"`
	// Retained holds the Secrets and ConfigMaps that no deployer prunes. The engine removes each once nothing needs it.
	// +optional
	Retained []Reference `json:"retained,omitempty"`
}

// Release is a Function, with the Environment that it runs on.
type Release struct {
	// Function is the whole object, as it is rendered.
	Function fission.Object `json:"function"`
	// Environment is what the engine runs the Function on a copy of. It is absent if another project deploys that.
	// +optional
	Environment fission.Object `json:"environment,omitzero"`
}

// Group is a set of rollouts in one namespace.
type Group struct {
	// Name is as the config has it.
	Name string `json:"name"`
	// Generators names those that have made them, since another project may have a group of the same name.
	// +optional
	Generators []string `json:"generators,omitempty"`
	// Size counts them. Output that was rendered without it has Members, which names them all.
	// +optional
	Size int `json:"size,omitempty"`
	// +optional
	Members []string `json:"members,omitempty"`
	// Digest covers them all, so that one can tell whether the deployer has updated the others yet.
	Digest string `json:"digest"`
}

// Reference names an object in the rollout's namespace.
type Reference struct {
	// +kubebuilder:validation:Enum=Secret;ConfigMap
	Kind fission.Kind `json:"kind"`
	Name string       `json:"name"`
}

// New returns one that has only an identity.
func New(id fission.ID) *FissionRollout {
	return &FissionRollout{
		TypeMeta:   metav1.TypeMeta{APIVersion: fission.OurAPIVersion, Kind: "FissionRollout"},
		ObjectMeta: metav1.ObjectMeta{Name: id.Name, Namespace: id.Namespace},
	}
}

// ID returns the identity of the rollout.
func (r *FissionRollout) ID() fission.ID {
	return fission.ID{Kind: fission.Rollout, Namespace: r.Namespace, Name: r.Name}
}

// WithOnlyItsRouter returns as much of a rollout as it takes to read its routers' counters, which need no token.
func (r *FissionRollout) WithOnlyItsRouter() *FissionRollout {
	bare := New(r.ID())
	bare.Spec.Settings.Router = r.Spec.Settings.Router
	return bare
}

// Releases returns the one or two that are wanted, the newer last.
func (s Spec) Releases() []Release {
	if s.Previous != nil {
		return []Release{*s.Previous, s.Release}
	}
	return []Release{s.Release}
}

// Objects returns all that the rollout holds.
func (s Spec) Objects() (objects []fission.Object) {
	for _, release := range s.Releases() {
		if release.Environment.Node != nil {
			objects = append(objects, release.Environment)
		}
		objects = append(objects, release.Function)
	}
	return append(objects, s.Triggers...)
}

// Needs returns the triggers that are wanted, and what they and the releases refer to, other than Functions.
func (s Spec) Needs() (ids []fission.ID) {
	for _, o := range s.Objects() {
		ids = append(ids, o.Targets()...)
	}
	for _, trigger := range s.Triggers {
		ids = append(ids, trigger.ID())
	}
	return slices.DeleteFunc(ids, func(id fission.ID) bool {
		return id.Kind == fission.Function || slices.ContainsFunc(s.Releases(), func(r Release) bool {
			return r.Environment.Node != nil && id == r.Function.Refers(fission.Environment) // it runs on a copy
		})
	})
}

// Digest identifies what is wanted. A request to try again changes it too.
func (r *FissionRollout) Digest() string {
	encoded, _ := json.Marshal(r.Spec) // it has been decoded from JSON or YAML
	return Digest(string(encoded), r.Annotations[AnnotationRetry])
}

// Digest returns a short hash of some texts.
func Digest(parts ...string) string {
	return fmt.Sprintf("%.5x", sha256.Sum256([]byte(node.Canonical(node.Strings(parts...)))))
}

// Decode reads a FissionRollout. What it holds is moved to its namespace, whichever that names, and follows its prefix.
func Decode(o fission.Object) (*FissionRollout, error) {
	r := &FissionRollout{}
	encoded, err := o.MarshalJSON()
	if err := cmp.Or(err, json.Unmarshal(encoded, r)); err != nil {
		return nil, fmt.Errorf("%s: %w", o.ID(), err)
	}
	for _, held := range r.Spec.Objects() {
		if node.IsMap(held.Node) && r.Namespace != "" {
			held.Move(r.Namespace)
		}
	}
	for _, trigger := range r.Spec.Triggers {
		trigger.RelinkWeights(func(fn fission.ID) bool {
			return slices.ContainsFunc(r.Spec.Releases(), func(held Release) bool { return held.Function.ID() == fn })
		})
	}
	return r, nil
}

// Encode is the reverse of Decode.
func (r *FissionRollout) Encode() (o fission.Object, err error) {
	encoded, err := json.Marshal(r)
	if err := cmp.Or(err, o.UnmarshalJSON(encoded)); err != nil {
		return o, fmt.Errorf("%s: %w", r.ID(), err)
	}
	return o, nil
}
