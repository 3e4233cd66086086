package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/text"
)

// installation is one Fission, as its executor's Deployment describes it.
type installation struct {
	namespace string
	// watched is nil if the Deployment does not say, as when tenants come and go at run time.
	watched []string
	// Pods of the namespace default run in these, if they are set.
	builderNamespace, functionNamespace string
}

// executorDeployment is the part of a Deployment that holds Fission's settings.
type executorDeployment struct {
	Metadata struct {
		Namespace string `json:"namespace"`
	} `json:"metadata"`
	Spec struct {
		Template struct {
			Spec struct {
				Containers []struct {
					Env []struct {
						Name  string `json:"name"`
						Value string `json:"value"`
					} `json:"env"`
				} `json:"containers"`
			} `json:"spec"`
		} `json:"template"`
	} `json:"spec"`
}

func (d executorDeployment) installation() (_ installation, isFission bool) {
	settings := map[string]string{}
	for _, container := range d.Spec.Template.Spec.Containers {
		for _, variable := range container.Env {
			settings[variable.Name] = variable.Value
		}
	}
	found := installation{
		namespace:         d.Metadata.Namespace,
		builderNamespace:  settings["FISSION_BUILDER_NAMESPACE"],
		functionNamespace: settings["FISSION_FUNCTION_NAMESPACE"],
	}
	listed := settings["FISSION_RESOURCE_NAMESPACES"]
	if mode := strings.ToLower(settings["FISSION_TENANCY_MODE"]); listed != "" && cmp.Or(mode, "static") == "static" {
		names := strings.FieldsFunc(listed+","+settings["FISSION_DEFAULT_NAMESPACE"], func(r rune) bool {
			return r == ','
		})
		found.watched = slices.Compact(slices.Sorted(slices.Values(names)))
	}
	_, isFission = settings["FETCHER_IMAGE"]
	return found, isFission
}

// installations is every Fission that the user's rights let us see, which may be none.
type installations []installation

func (c *Client) findInstallations(ctx context.Context) (found installations, err error) {
	deployments, err := listAs[executorDeployment](ctx, c, "apps/v1", "Deployment", "", "svc=executor")
	for _, d := range deployments {
		if i, isFission := d.installation(); isFission {
			found = append(found, i)
		}
	}
	return found, ignoreForbidden(err)
}

// serving returns the Fission that may watch a namespace, or else the zero installation.
func (all installations) serving(namespace string) installation {
	for _, i := range all {
		if i.watched == nil || slices.Contains(i.watched, namespace) {
			return i
		}
	}
	return installation{}
}

// checkWatched fails if Fission would ignore the objects in any of the namespaces.
func (all installations) checkWatched(namespaces []string) error {
	var errs []error
	for _, namespace := range namespaces {
		if len(all) > 0 && all.serving(namespace).namespace == "" {
			errs = append(errs,
				fmt.Errorf("the namespace %s is not watched by Fission, so nothing in it would be built "+
					"or served; add it to additionalFissionNamespaces in the values of Fission's Helm chart, "+
					"or deploy with --namespace to one of: %s", namespace, text.List(all[0].watched)))
		}
	}
	return errors.Join(errs...)
}

// builderNamespace returns where the builders of a namespace's Environments run.
func (all installations) builderNamespace(namespace string) string {
	return insteadOfDefault(namespace, all.serving(namespace).builderNamespace)
}

// functionNamespace returns where the pods of a namespace's Functions run.
func (all installations) functionNamespace(namespace string) string {
	return insteadOfDefault(namespace, all.serving(namespace).functionNamespace)
}

func insteadOfDefault(namespace, other string) string {
	if namespace == "default" && other != "" {
		return other
	}
	return namespace
}
