package reconciler

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/fluxcd/pkg/apis/meta"
	"github.com/fluxcd/pkg/http/fetch"
	"github.com/fluxcd/pkg/sourceignore"
	"github.com/fluxcd/pkg/tar"
	sourcev1 "github.com/fluxcd/source-controller/api/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/fission-krm/fission-krm/controller/api/v1alpha1"
	"github.com/fission-krm/fission-krm/controller/internal/renderer"
	"github.com/fission-krm/fission-krm/internal/project/flux/fluxsource"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

type source interface {
	client.Object
	sourcev1.Source
}

func sourceKinds() map[string]source {
	return map[string]source{
		sourcev1.GitRepositoryKind: &sourcev1.GitRepository{},
		sourcev1.OCIRepositoryKind: &sourcev1.OCIRepository{},
		sourcev1.BucketKind:        &sourcev1.Bucket{},
	}
}

func sourceKey(object *v1alpha1.FissionArtifact) types.NamespacedName {
	ref := object.Spec.SourceRef
	return types.NamespacedName{Namespace: cmp.Or(ref.Namespace, object.Namespace), Name: ref.Name}
}

// sourceArtifact returns the newest artifact of the object's source, if the object may use it.
func (r *run) sourceArtifact(ctx context.Context) (*meta.Artifact, error) {
	kind, key := r.object.Spec.SourceRef.Kind, sourceKey(r.object)
	found := sourceKinds()[kind]
	switch {
	case found == nil:
		return nil, stalled(v1alpha1.SourceNotReady, "a %s cannot be rendered; install this release's CRD", kind)
	case key.Namespace != r.object.Namespace && !r.AllowCrossNamespaceRefs:
		return nil, stalled(v1alpha1.AccessDenied, "the %s %s is in another namespace; put the FissionArtifact beside "+
			"it, or start the controller with --allow-cross-namespace-refs", kind, key)
	}
	if err := r.Client.Get(ctx, key, found); apierrors.IsNotFound(err) {
		return nil, stalled(v1alpha1.SourceNotReady, "there is no %s %s; create it, or correct sourceRef", kind, key)
	} else if err != nil {
		return nil, err
	}
	artifact := found.GetArtifact()
	switch {
	case artifact == nil:
		return nil, stalled(v1alpha1.SourceNotReady, "the %s %s has no artifact yet; its status says why", kind, key)
	case !isServedBy(r.SourceHosts, artifact.URL, kind, key):
		return nil, stalled(v1alpha1.AccessDenied, "the artifact of the %s %s is not where %s would serve it; "+
			"for another source-controller, set the controller's --source-hosts", kind, key, text.List(r.SourceHosts))
	case usesDefaultIgnore(found):
		return nil, stalled(v1alpha1.SourceNotReady, "Flux leaves images and zips out of the artifact of the %s %s; "+
			"give it a spec.ignore with these lines:\n%s", kind, key, strings.TrimSpace(fluxsource.Ignore(kind)))
	}
	return artifact, nil
}

// isServedBy reports whether a URL is one of that source's own. Whoever may write a source's status could
// otherwise have us call any address, or render another tenant's repository.
func isServedBy(hosts []string, address, kind string, key types.NamespacedName) bool {
	u, err := url.Parse(address)
	return err == nil && u.Scheme == "http" && u.User == nil && u.RawQuery == "" && u.Path == path.Clean(u.Path) &&
		path.Dir(u.Path) == path.Join("/", strings.ToLower(kind), key.Namespace, key.Name) &&
		slices.ContainsFunc(hosts, func(host string) bool {
			return strings.TrimSuffix(host, ".") == strings.TrimSuffix(u.Host, ".")
		})
}

// usesDefaultIgnore is for an OCIRepository, which has no index to tell what it has lost.
func usesDefaultIgnore(s source) bool {
	oci, isOCI := s.(*sourcev1.OCIRepository)
	if !isOCI || oci.GetLayerOperation() == sourcev1.OCILayerCopy {
		return false
	}
	ignore := cmp.Or(oci.Status.ObservedIgnore, new(""))
	return len(sourceignore.ReadPatterns(strings.NewReader(*ignore), nil)) == 0
}

func (r *run) fetch(ctx context.Context, artifact *meta.Artifact, workspace renderer.Workspace) error {
	ctx, cancel := context.WithTimeout(ctx, r.Limits.Time)
	defer cancel()
	limit := int(r.Limits.Source)
	fetcher := fetch.New(fetch.WithMaxDownloadSize(limit), fetch.WithUntar(tar.WithMaxUntarSize(limit)))
	if err := os.Mkdir(workspace.Source(), 0o700); err != nil {
		return err
	}
	if err := fetcher.FetchWithContext(ctx, artifact.URL, artifact.Digest, workspace.Source()); err != nil {
		return fmt.Errorf("getting %s, which may be up to the controller's --max-source-size of %s: %w",
			artifact.Revision, text.Size(r.Limits.Source), err)
	}
	return nil
}
