package kube

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// LabelBuilderVersion is the resourceVersion of the Environment that a builder was made for.
const LabelBuilderVersion = "envResourceVersion"

// Builder is what Fission runs to build the Packages of an Environment.
type Builder struct {
	// IsLost means that Fission has one only for an earlier resourceVersion of the Environment, and will make no
	// other. See builderstamp.
	IsLost bool
	Workload
}

// ReadBuilder looks for the builder of an Environment.
func (c *Client) ReadBuilder(ctx context.Context, env *Object, all Installations) (builder Builder, _ error) {
	namespace, labels := all.BuilderNamespace(env.Namespace()), "owner=buildermgr,envName="+env.Name()
	deployments, err := ListAs[appsv1.Deployment](ctx, c, Deployment, namespace, labels)
	if err != nil {
		return builder, err
	}
	isCurrent := func(d appsv1.Deployment) bool { return d.Labels[LabelBuilderVersion] == env.ResourceVersion }
	// One with another stamp shows only that Fission has yet to get to a change of the spec.
	hasStamp := func(d appsv1.Deployment) bool { return stampOf(d) == builderstamp.Get(env.Object) }
	builder.IsLost = builderstamp.HasBuilder(env.Object) && slices.ContainsFunc(deployments, hasStamp) &&
		!slices.ContainsFunc(deployments, isCurrent)
	builder.Deployments = slices.DeleteFunc(deployments, func(d appsv1.Deployment) bool { return !isCurrent(d) })
	builder.Pods, err = c.Pods(ctx, namespace, labels+","+LabelBuilderVersion+"="+env.ResourceVersion)
	return builder, err
}

func stampOf(builder appsv1.Deployment) string {
	for _, container := range builder.Spec.Template.Spec.Containers {
		for _, v := range container.Env {
			if v.Name == builderstamp.Variable {
				return v.Value
			}
		}
	}
	return ""
}

// RestartBuilder has Fission make a new builder for an Environment, and changes annotations in the same write.
func (c *Client) RestartBuilder(ctx context.Context, env *Object, annotations map[string]*string) (*Object, error) {
	renewed := fission.Object{Node: node.Clone(env.Node)}
	builderstamp.Renew(renewed)
	return c.Merge(ctx, env.ID(), Change{
		Metadata: ChangedMetadata{ResourceVersion: env.ResourceVersion, Annotations: annotations},
		Spec:     yaml.NewRNode(node.Map(node.F("builder", node.Get(renewed.Spec(), "builder")))),
	})
}
