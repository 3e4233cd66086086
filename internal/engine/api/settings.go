package api

import (
	"cmp"
	"encoding/json"
	"fmt"
	"reflect"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
)

// Settings are those of a config's `rollout`. What is not set has its default.
type Settings struct {
	// Approval stops a release that has passed its check, until someone approves it.
	// +optional
	Approval *bool `json:"approval,omitempty"`
	// Observe is how long a release is judged after it has got the traffic. 0s turns that off.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]+)?(ns|µs|ms|s|m|h)){1,4}$`
	// +optional
	Observe *metav1.Duration `json:"observe,omitempty"`
	// +optional
	Canary *Canary `json:"canary,omitempty"`
	// MinRequests ends a deployer's wait, once so many have gone well.
	// +optional
	MinRequests *int `json:"minRequests,omitempty"`
	// MaxErrorIncrease is a number of percentage points.
	// +optional
	MaxErrorIncrease string `json:"maxErrorIncrease,omitempty"`
	// MaxLatency bounds the 95th percentile.
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]+)?(ns|µs|ms|s|m|h)){1,4}$`
	// +optional
	MaxLatency *metav1.Duration `json:"maxLatency,omitempty"`
	// IgnoreStatus has the statuses that count as good answers.
	// +optional
	IgnoreStatus []int `json:"ignoreStatus,omitzero"`
	// Router is namespace/Service. The controller accepts only those that its flag names.
	// +optional
	Router string `json:"router,omitempty"`
	// TokenSecretRef holds the token for a router that wants one.
	// +optional
	TokenSecretRef *SecretKey `json:"tokenSecretRef,omitempty"`
}

// Canary moves traffic in steps.
type Canary struct {
	// Steps are percentages.
	// +optional
	Steps []int `json:"steps,omitempty"`
	// +kubebuilder:validation:Type=string
	// +kubebuilder:validation:Pattern=`^([0-9]{1,5}(\.[0-9]+)?(ns|µs|ms|s|m|h)){1,4}$`
	// +optional
	Interval *metav1.Duration `json:"interval,omitempty"`
	// +kubebuilder:validation:Enum=promote;hold
	// +optional
	OnLowTraffic string `json:"onLowTraffic,omitempty"`
}

// SecretKey is a key of a Secret in the rollout's namespace.
type SecretKey struct {
	Name string `json:"name"`
	Key  string `json:"key"`
	// +optional
	Optional bool `json:"optional,omitempty"`
}

// Override returns s with the fields that over sets.
func (s Settings) Override(over Settings) Settings {
	if over.IgnoreStatus != nil {
		s.IgnoreStatus = over.IgnoreStatus
	}
	return Settings{
		Approval: cmp.Or(over.Approval, s.Approval), IgnoreStatus: s.IgnoreStatus,
		Observe: cmp.Or(over.Observe, s.Observe), Canary: cmp.Or(over.Canary, s.Canary),
		MinRequests: cmp.Or(over.MinRequests, s.MinRequests), MaxLatency: cmp.Or(over.MaxLatency, s.MaxLatency),
		MaxErrorIncrease: cmp.Or(over.MaxErrorIncrease, s.MaxErrorIncrease),
		Router:           cmp.Or(over.Router, s.Router), TokenSecretRef: cmp.Or(over.TokenSecretRef, s.TokenSecretRef),
	}
}

// WithDefaults fills in what is not set. The result has a Canary, which may have no steps.
func (s Settings) WithDefaults() Settings {
	s = Settings{
		Observe: &metav1.Duration{Duration: time.Minute}, Canary: &Canary{}, MinRequests: new(50),
		Approval: new(false), MaxErrorIncrease: "1", MaxLatency: &metav1.Duration{},
	}.Override(s)
	canary := *s.Canary
	canary.Interval = cmp.Or(canary.Interval, &metav1.Duration{Duration: 2 * time.Minute})
	s.Canary = &canary
	return s
}

// SettingsOf returns those that one of a Function's annotations holds.
func SettingsOf(fn fission.Object, annotation string) (s Settings, _ error) {
	err := json.Unmarshal([]byte(cmp.Or(fn.Annotation(annotation), "{}")), &s)
	if err != nil {
		return s, fmt.Errorf("the annotation %s is damaged (%w); set `rollout` in the config", annotation, err)
	}
	return s, nil
}

// AddSettings merges settings into one of a Function's annotations. With none, the Function stays as it is.
func AddSettings(fn fission.Object, annotation string, more Settings) {
	if reflect.ValueOf(more).IsZero() {
		return
	}
	earlier, _ := SettingsOf(fn, annotation)           // one that is damaged is replaced
	encoded, _ := json.Marshal(earlier.Override(more)) // it holds only numbers and text
	fn.SetAnnotation(annotation, string(encoded))
}
