package kubeapi

import (
	"cmp"
	"context"
	"regexp"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
)

// gitCommit matches a commit as Git, Flux or Argo CD writes it. Flux puts a branch and the hash's name before it.
var gitCommit = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`(?:^|/|(?:^|@)sha1:|(?:^|@)sha256:)([0-9a-f]{40}|[0-9a-f]{64})$`)
})

func commitIn(revision string) string {
	if match := gitCommit().FindStringSubmatch(revision); match != nil {
		return match[1]
	}
	return ""
}

// CommitOf returns the Git commit that a deployer is applying or has last applied, by its DeployedBy. It is "" if that
// is not known.
func (c *Client) CommitOf(ctx context.Context, deployedBy string) (string, error) {
	kind, name, _ := strings.Cut(deployedBy, " ")
	switch kind {
	case "Kustomization":
		namespace, name, _ := strings.Cut(name, "/")
		return c.commitOfKustomization(ctx, fission.ID{Kind: kube.Kustomization, Namespace: namespace, Name: name})
	case "Application":
		return c.commitOfApplication(ctx, name)
	}
	return "", nil
}

func (c *Client) commitOfKustomization(ctx context.Context, id fission.ID) (string, error) {
	k, err := c.Get(ctx, id)
	if err != nil {
		return "", err
	}
	revision, ref := node.Text(k.Node, "status", "lastAttemptedRevision"), node.Get(k.Spec(), "sourceRef")
	switch node.Text(ref, "kind") {
	case "GitRepository":
		return commitIn(revision), nil
	case "Bucket":
		return "", nil
	}
	// The revision of any other source is a digest. Its artifact names the commit, which Flux repeats only at its end.
	source, err := c.Get(ctx, fission.ID{
		Kind:      fission.Kind(node.Text(ref, "kind") + ".source.toolkit.fluxcd.io"),
		Namespace: cmp.Or(node.Text(ref, "namespace"), id.Namespace), Name: node.Text(ref, "name"),
	})
	if err != nil || node.Text(source.Node, "status", "artifact", "revision") != revision {
		return "", err
	}
	return commitIn(node.Text(source.Node, "status", "artifact", "metadata", "org.opencontainers.image.revision")), nil
}

// commitOfApplication takes a name that may start with a namespace and an underscore.
func (c *Client) commitOfApplication(ctx context.Context, name string) (string, error) {
	namespace, rest, hasNamespace := strings.Cut(name, "_")
	if !hasNamespace {
		namespace, rest = "", name
	}
	resource, _, err := c.Resource(ctx, kube.GroupVersionKind(kube.Application), namespace)
	if err != nil {
		return "", err
	}
	found, err := resource.List(ctx, metav1.ListOptions{FieldSelector: "metadata.name=" + rest})
	if err != nil || len(found.Items) != 1 {
		return "", err
	}
	status := node.Get(kube.View(&found.Items[0]).Node, "status")
	state := node.Get(status, "operationState")
	for _, part := range []*node.Node{
		node.Get(state, "syncResult"), node.Get(state, "operation", "sync"), node.Get(status, "sync"),
	} {
		for _, revision := range append(node.Items(part, "revisions"), node.Get(part, "revision")) {
			if commit := commitIn(node.Text(revision)); commit != "" {
				return commit, nil
			}
		}
	}
	return "", nil
}
