package kubeapi

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/kube"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Installation is one Fission, as its executor's Deployment describes it.
type Installation struct {
	Namespace string
	// Watched is nil if the Deployment does not say, as when tenants come and go at run time.
	Watched []string
	// UsesImageVolumes means that it has the kubelet mount OCI archives, from Kubernetes 1.33.
	UsesImageVolumes bool
	// Pods of the namespace default run in these, if they are set.
	builderNamespace, functionNamespace string
}

func installationOf(executor appsv1.Deployment) (_ Installation, isFission bool) {
	settings := map[string]string{}
	for _, container := range executor.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			settings[variable.Name] = variable.Value
		}
	}
	found := Installation{
		Namespace:         executor.Namespace,
		UsesImageVolumes:  settings["ENABLE_OCI_IMAGE_VOLUME"] == "true",
		builderNamespace:  settings["FISSION_BUILDER_NAMESPACE"],
		functionNamespace: settings["FISSION_FUNCTION_NAMESPACE"],
	}
	listed := settings["FISSION_RESOURCE_NAMESPACES"]
	isStatic := cmp.Or(strings.ToLower(settings["FISSION_TENANCY_MODE"]), "static") == "static"
	if listed != "" && isStatic {
		names := text.SplitList(listed + "," + settings["FISSION_DEFAULT_NAMESPACE"])
		found.Watched = slices.Compact(slices.Sorted(slices.Values(names)))
	}
	_, isFission = settings["FETCHER_IMAGE"]
	return found, isFission
}

// Installations is every Fission that the user's rights let us see, which may be none.
type Installations []Installation

// Installations returns the Fissions in the cluster, as they were a minute ago, or when they could last be read.
func (c *Client) Installations(ctx context.Context) (Installations, error) {
	found, err := c.installations.Get(time.Minute, func() (Installations, error) { return c.findInstallations(ctx) })
	if last, isKnown := c.installations.Last(); isKnown {
		return last, nil
	}
	return found, err
}

// findInstallations looks for Fission's executors.
func (c *Client) findInstallations(ctx context.Context) (found Installations, err error) {
	deployments, err := ListAs[appsv1.Deployment](ctx, c, kube.Deployment, "", "svc=executor")
	for _, d := range deployments {
		if installation, isFission := installationOf(d); isFission {
			found = append(found, installation)
		}
	}
	return found, IgnoreForbidden(err)
}

// usualNamespace is where Fission's guide installs it.
const usualNamespace = "fission"

// Watching returns the Fissions that may watch a namespace. Anyone can make a Deployment look like an executor, so one
// in the usual namespace leaves out all others.
func (all Installations) Watching(namespace string) (found Installations) {
	for _, i := range all {
		switch {
		case i.Watched != nil && !slices.Contains(i.Watched, namespace):
		case i.Namespace == usualNamespace:
			return Installations{i}
		default:
			found = append(found, i)
		}
	}
	return found
}

// Serving returns the first of Watching, or else the zero Installation.
func (all Installations) Serving(namespace string) Installation {
	return append(all.Watching(namespace), Installation{})[0]
}

// CheckWatched fails if Fission would ignore the objects in any of the namespaces.
func (all Installations) CheckWatched(namespaces ...string) error {
	var errs []error
	for _, namespace := range namespaces {
		if len(all) > 0 && all.Serving(namespace).Namespace == "" {
			errs = append(errs,
				fmt.Errorf("the namespace %s is not watched by Fission, so nothing in it would be built "+
					"or served; add it to additionalFissionNamespaces in the values of Fission's Helm chart, "+
					"or deploy with --namespace to one of: %s", namespace, text.List(all[0].Watched)))
		}
	}
	return errors.Join(errs...)
}

// Router returns the Service of the router for a namespace, as namespace/name.
func (all Installations) Router(namespace string) string {
	return cmp.Or(all.Serving(namespace).Namespace, usualNamespace) + "/router"
}

// BuilderNamespace returns where the builders of a namespace's Environments run.
func (all Installations) BuilderNamespace(namespace string) string {
	return insteadOfDefault(namespace, all.Serving(namespace).builderNamespace)
}

// FunctionNamespace returns where the pods of a namespace's Functions run.
func (all Installations) FunctionNamespace(namespace string) string {
	return insteadOfDefault(namespace, all.Serving(namespace).functionNamespace)
}

func insteadOfDefault(namespace, other string) string {
	if namespace == "default" && other != "" {
		return other
	}
	return namespace
}

// DropsImageVolumes reports whether Fission would take the cluster for one that has image volumes, and the API server
// would silently remove them. It has the server try a pod. Without the right to, it goes by the defaults of
// the version.
func (c *Client) DropsImageVolumes(ctx context.Context, namespace string) (bool, error) {
	const assumedFrom, onByDefaultFrom = 33, 35
	minor, err := c.minorVersion(ctx)
	if err != nil || minor < assumedFrom || minor >= onByDefaultFrom {
		return false, err
	}
	tried, err := c.Create(ctx, fission.New("v1", string(kube.Pod), namespace, "fission-krm-image-volume", node.Map(
		node.F("containers", node.List(node.Map(node.S("name", "none"), node.S("image", "none")))),
		node.F("volumes", node.List(node.Map(node.S("name", "code"),
			node.F("image", node.Map(node.S("reference", "none")))))),
	)), metav1.DryRunAll)
	return err != nil || !slices.ContainsFunc(node.Items(tried.Spec(), "volumes"), func(volume *node.Node) bool {
		return node.Get(volume, "image") != nil
	}), ctx.Err()
}

// minorVersion returns that of Kubernetes 1.x.
func (c *Client) minorVersion(ctx context.Context) (int, error) {
	data, err := c.rest.Get().AbsPath("/version").SetHeader("Accept", "application/json").DoRaw(ctx)
	var version struct{ Minor string }
	if err := cmp.Or(err, json.Unmarshal(data, &version)); err != nil {
		return 0, fmt.Errorf("asking for the version of Kubernetes: %w", err)
	}
	return strconv.Atoi(strings.TrimSuffix(version.Minor, "+"))
}
