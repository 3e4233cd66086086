package kube

// LabelBuilderVersion is the resourceVersion of the Environment that a builder was made for.
const LabelBuilderVersion = "envResourceVersion"

// Builder is what Fission runs to build the Packages of an Environment.
type Builder struct {
	// IsLost means that Fission has one only for an earlier resourceVersion of the Environment, and will make no
	// other. See builderstamp.
	IsLost bool
	Workload
}
