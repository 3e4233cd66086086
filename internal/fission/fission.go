// Package fission holds what Fission demands of manifests: its kinds, the
// fields that refer to other objects, its limits, and a validation that needs
// no cluster. It imports none of Fission's code; the end-to-end tests hold it
// against Fission's CRDs and webhook.
package fission

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/validate/content"
	kubernetes "k8s.io/apimachinery/pkg/util/validation"
)

// The API of Fission's objects.
const (
	Group      = "fission.io"
	APIVersion = Group + "/v1"
)

// Kind is the kind of an object.
type Kind string

// Fission's kinds.
const (
	Environment  Kind = "Environment"
	Package      Kind = "Package"
	Function     Kind = "Function"
	HTTPTrigger  Kind = "HTTPTrigger"
	TimeTrigger  Kind = "TimeTrigger"
	QueueTrigger Kind = "MessageQueueTrigger"
	WatchTrigger Kind = "KubernetesWatchTrigger"
	CanaryConfig Kind = "CanaryConfig"
)

// Kubernetes' kinds that Fission's objects depend on.
const (
	Namespace   Kind = "Namespace"
	Secret      Kind = "Secret"
	ConfigMap   Kind = "ConfigMap"
	VolumeClaim Kind = "PersistentVolumeClaim"
	CRD         Kind = "CustomResourceDefinition.apiextensions.k8s.io"
)

// The API of our own objects.
const (
	OurGroup      = "fission-krm.dev"
	OurAPIVersion = OurGroup + "/v1alpha1"
)

// Rollout is our own kind, which holds a Function and its triggers.
const Rollout Kind = "FissionRollout." + OurGroup

// Kinds returns Fission's kinds, each after those that it refers to.
func Kinds() []Kind {
	return []Kind{Environment, Package, Function, HTTPTrigger, TimeTrigger, QueueTrigger, WatchTrigger, CanaryConfig}
}

const (
	functionAlias   Kind = "FunctionAlias"
	functionVersion Kind = "FunctionVersion"
	workflow        Kind = "Workflow"
)

// LaterKinds returns the kinds that came after KnownVersion, and refer to those of Kinds.
func LaterKinds() []Kind { return []Kind{functionAlias, functionVersion, workflow} }

// TriggerKinds returns the kinds that invoke a Function.
func TriggerKinds() []Kind { return []Kind{HTTPTrigger, TimeTrigger, QueueTrigger, WatchTrigger} }

// ReferrerKinds returns the kinds that keep a Function in use.
func ReferrerKinds() []Kind { return slices.Concat(TriggerKinds(), []Kind{CanaryConfig}, LaterKinds()) }

// IsTrigger reports whether objects of the kind invoke a Function.
func (k Kind) IsTrigger() bool {
	return k == HTTPTrigger || k == TimeTrigger || k == QueueTrigger || k == WatchTrigger
}

// Executor is the way Fission runs a Function.
type Executor string

// The executors.
const (
	Poolmgr   Executor = "poolmgr"
	Newdeploy Executor = "newdeploy"
	Container Executor = "container"
)

// What this tool writes on objects.
const (
	// AnnotationName is the logical name. It is also a label on Packages and hashed Functions.
	AnnotationName = "fission-krm.dev/name"
	// AnnotationGenerator and the namespace say who owns an object.
	AnnotationGenerator = "fission-krm.dev/generator"
	// AnnotationContentHash is the content hash of a Package, or of a Function's Package.
	AnnotationContentHash = "fission-krm.dev/content-hash"
	// AnnotationBuild is the Build of a Package that was built elsewhere, and promoted. AnnotationBuiltFrom is the
	// content hash of its source, on the Package and on its Functions.
	AnnotationBuild     = "fission-krm.dev/build"
	AnnotationBuiltFrom = "fission-krm.dev/built-from"
	// AnnotationHash is the hash in an object's name.
	AnnotationHash = "fission-krm.dev/hash"
	// AnnotationSuffix is what an overlay and a preview have put after the name, if anything.
	AnnotationSuffix = "fission-krm.dev/suffix"
	// AnnotationKeyspace marks a Function whose state.keyspace this tool has chosen, and keeps in step with its suffix.
	AnnotationKeyspace = "fission-krm.dev/default-keyspace"
	// AnnotationCanary is on an HTTPTrigger that a promotion has split. It is the hash of the new Function.
	AnnotationCanary = "fission-krm.dev/canary"
	// AnnotationPathPrefix is what an overlay has put before a route.
	AnnotationPathPrefix = "fission-krm.dev/path-prefix"
	// AnnotationRendered is the name that a Function was rendered with, if the engine may have given it another.
	AnnotationRendered = "fission-krm.dev/rendered"
	// AnnotationRunsOn is on a rollout. It names the Environment that a deployer applies beside it, if the one inside
	// was made from that, and so must agree with it.
	AnnotationRunsOn = "fission-krm.dev/runs-on"
	// AnnotationVariables lists the variables that a Function sets or removes in its copy of an Environment.
	AnnotationVariables = "fission-krm.dev/variables"
	// AnnotationRuntime is an Environment's `runtime`.
	AnnotationRuntime = "fission-krm.dev/runtime"
	// AnnotationStage, set by a user to a Stage, moves an object to that stage.
	AnnotationStage = "fission-krm.dev/stage"
	// LabelLedger is on the ConfigMaps that the engine keeps its memory in.
	LabelLedger = "fission-krm.dev/ledger"
)

// Limits.
const (
	// MaxName applies to names, since Fission uses them as label values.
	MaxName = 63
	// MaxLiteral is the most bytes that Fission admits in one literal.
	MaxLiteral = 256 << 10
	// MaxPortableLiteral is what still fits in the annotation that client-side apply writes.
	MaxPortableLiteral = 190 << 10
)

// IsSubdomain reports whether s is a name that most Kubernetes kinds accept.
func IsSubdomain(s string) bool { return len(content.IsDNS1123Subdomain(s)) == 0 }

// CheckName says why Fission would refuse a name.
func CheckName(name string) error {
	if len(name) > MaxName {
		return fmt.Errorf("the name %q has %d characters, and Fission allows %d; shorten it, or its prefix or suffix",
			name, len(name), MaxName)
	}
	if len(content.IsDNS1123Label(name)) > 0 {
		return fmt.Errorf("%q is not a valid name; use lower-case letters, digits and inner dashes", name)
	}
	return nil
}

// IsService reports whether s is namespace/name.
func IsService(s string) bool {
	namespace, name, _ := strings.Cut(s, "/")
	return CheckName(namespace) == nil && CheckName(name) == nil
}

// CheckVariable says why a pod could not have an environment variable of this name.
func CheckVariable(name string) error {
	if name == "RESOURCE_VERSION_COUNT" {
		return errors.New("RESOURCE_VERSION_COUNT is set by Fission, which fails on a duplicate; use another name")
	}
	if len(kubernetes.IsEnvVarName(name)) > 0 {
		return fmt.Errorf("%q is not a valid variable name; use letters, digits, underscores, dashes and dots, "+
			"and no digit first", name)
	}
	return nil
}
