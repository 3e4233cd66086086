package kustomize

import (
	"sigs.k8s.io/kustomize/api/resource"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/support/node"
)

// Format returns an object as kustomize prints it.
func Format(doc *node.Node) ([]byte, error) {
	return (&resource.Resource{RNode: *yaml.NewRNode(doc)}).AsYAML()
}
