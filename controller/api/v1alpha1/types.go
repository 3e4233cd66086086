// Package v1alpha1 is the FissionArtifact. Its CRD, under deploy/controller, is generated from these types.
//
// +kubebuilder:object:generate=true
// +groupName=fission-krm.dev
package v1alpha1

import (
	"github.com/fluxcd/pkg/apis/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Kind is that of a FissionArtifact.
const Kind = "FissionArtifact"

// GroupVersion is the API of these types.
var GroupVersion = schema.GroupVersion{Group: "fission-krm.dev", Version: "v1alpha1"}

// AddToScheme registers the types.
func AddToScheme(scheme *runtime.Scheme) error {
	scheme.AddKnownTypes(GroupVersion, &FissionArtifact{}, &FissionArtifactList{})
	metav1.AddToGroupVersion(scheme, GroupVersion)
	return nil
}

// The reasons of Ready=False.
const (
	// SourceNotReady means that the source does not exist, has no artifact, or could not be downloaded.
	SourceNotReady = "SourceNotReady"
	// AccessDenied means that the source, or the ExternalArtifact of this name, is not this object's to use.
	AccessDenied = "AccessDenied"
	// RenderFailed means that the project is at fault.
	RenderFailed = "RenderFailed"
	// StoreFailed means that an archive could not be put in the store, or is not there.
	StoreFailed = "StoreFailed"
	// ArchiveMissing means that an archive could not be fetched from its URL or registry.
	ArchiveMissing = "ArchiveMissing"
	// PublishFailed means that the result could not be written as an ExternalArtifact.
	PublishFailed = "PublishFailed"
)

// FissionArtifact renders a project in a Flux source, and publishes its stages as an ExternalArtifact of the same name.
//
// +kubebuilder:object:root=true
// +kubebuilder:subresource:status
// +kubebuilder:resource:categories=fluxcd
// +kubebuilder:printcolumn:name="Age",type=date,JSONPath=".metadata.creationTimestamp"
// +kubebuilder:printcolumn:name="Ready",type=string,JSONPath=".status.conditions[?(@.type==\"Ready\")].status"
// +kubebuilder:printcolumn:name="Status",type=string,JSONPath=".status.conditions[?(@.type==\"Ready\")].message"
// +kubebuilder:printcolumn:name="Source",type=string,JSONPath=".status.sourceRevision",priority=1
// +kubebuilder:printcolumn:name="Revision",type=string,JSONPath=".status.revision",priority=1
type FissionArtifact struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata,omitempty"`

	Spec Spec `json:"spec"`
	// +kubebuilder:default={"observedGeneration":-1}
	Status Status `json:"status,omitempty"`
}

// Spec says what to render.
type Spec struct {
	// The source that holds the project.
	SourceRef SourceReference `json:"sourceRef"`
	// The project, from the top of the source: any path that `fission-krm render` takes. The default is the top.
	// +kubebuilder:validation:MaxLength=1024
	// +kubebuilder:validation:XValidation:rule="!self.matches('(^|/)[.][.](/|$)')",message="must be inside the source"
	Path string `json:"path,omitempty"`
	// The overlay to apply, in place of the config's spec.overlay.
	// +kubebuilder:validation:MinLength=1
	// +kubebuilder:validation:MaxLength=253
	Overlay string `json:"overlay,omitempty"`
	// Renders a preview of this name: a copy that runs beside the overlay, with its routes under /NAME.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
	Preview string `json:"preview,omitempty"`
	// Moves every object to this namespace.
	// +kubebuilder:validation:MaxLength=63
	// +kubebuilder:validation:Pattern="^[a-z0-9]([-a-z0-9]*[a-z0-9])?$"
	TargetNamespace string `json:"targetNamespace,omitempty"`
	// The image of each Environment or container function, by its name.
	// +kubebuilder:validation:MaxProperties=200
	Images map[string]Image `json:"images,omitempty"`
	// Goes on if the controller cannot tell whether an archive is at its URL or in its registry, as when only Fission
	// has the credentials or the route. One that is surely missing still stops the release.
	AssumePublished bool `json:"assumePublished,omitempty"`
	// Stops rendering. The artifact stays as it is.
	Suspend bool `json:"suspend,omitempty"`
}

// Image is a reference to an image.
//
// +kubebuilder:validation:Pattern=`^\S+$`
type Image string

// SourceReference names a source of Flux's.
type SourceReference struct {
	// +kubebuilder:validation:Enum=GitRepository;OCIRepository;Bucket
	Kind string `json:"kind"`
	// +kubebuilder:validation:MinLength=1
	Name string `json:"name"`
	// The default is this object's. Another needs the controller's --allow-cross-namespace-refs.
	Namespace string `json:"namespace,omitempty"`
}

// Status says what was last rendered.
type Status struct {
	meta.ReconcileRequestStatus `json:",inline"`

	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
	// The revision of the ExternalArtifact, which is the digest of the output.
	Revision string `json:"revision,omitempty"`
	// The newest revision of the source that gave this output.
	SourceRevision string `json:"sourceRevision,omitempty"`
	// The revision of the source that was last tried, whether or not it rendered.
	LastAttemptedSourceRevision string `json:"lastAttemptedSourceRevision,omitempty"`
}

// GetConditions is for Flux's conditions package.
func (a *FissionArtifact) GetConditions() []metav1.Condition { return a.Status.Conditions }

// SetConditions is for Flux's conditions package.
func (a *FissionArtifact) SetConditions(conditions []metav1.Condition) {
	a.Status.Conditions = conditions
}

// FissionArtifactList is a list of them.
//
// +kubebuilder:object:root=true
type FissionArtifactList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata,omitempty"`
	Items           []FissionArtifact `json:"items"`
}
