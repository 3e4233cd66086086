package kubeapi

import (
	"context"
	"slices"

	appsv1 "k8s.io/api/apps/v1"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/builderstamp"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// ReadBuilder looks for the builder of an Environment.
func (c *Client) ReadBuilder(ctx context.Context, env *kube.Object, all Installations) (builder kube.Builder, _ error) {
	namespace, labels := all.BuilderNamespace(env.Namespace()), "owner=buildermgr,envName="+env.Name()
	deployments, err := ListAs[appsv1.Deployment](ctx, c, kube.Deployment, namespace, labels)
	if err != nil {
		return builder, err
	}
	isCurrent := func(d appsv1.Deployment) bool { return d.Labels[kube.LabelBuilderVersion] == env.ResourceVersion }
	// One with another stamp shows only that Fission has yet to get to a change of the spec.
	hasStamp := func(d appsv1.Deployment) bool { return stampOf(d) == builderstamp.Get(env.Object) }
	builder.IsLost = builderstamp.HasBuilder(env.Object) && slices.ContainsFunc(deployments, hasStamp) &&
		!slices.ContainsFunc(deployments, isCurrent)
	builder.Deployments = slices.DeleteFunc(deployments, func(d appsv1.Deployment) bool { return !isCurrent(d) })
	builder.Pods, err = c.Pods(ctx, namespace, labels+","+kube.LabelBuilderVersion+"="+env.ResourceVersion)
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
func (c *Client) RestartBuilder(
	ctx context.Context, env *kube.Object, annotations map[string]*string,
) (*kube.Object, error) {
	renewed := fission.Object{Node: node.Clone(env.Node)}
	builderstamp.Renew(renewed)
	return c.Merge(ctx, env.ID(), Change{
		Metadata: ChangedMetadata{ResourceVersion: env.ResourceVersion, Annotations: annotations},
		Spec:     yaml.NewRNode(node.Map(node.F("builder", node.Get(renewed.Spec(), "builder")))),
	})
}
