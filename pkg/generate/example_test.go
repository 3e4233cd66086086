package generate_test

import (
	"context"
	"fmt"
	"log"

	"github.com/fission-krm/fission-krm/pkg/generate"
)

// Render the prod overlay of a config, and look at the objects and the archive.
func Example() {
	generators, err := generate.Open("../../examples/overlays/base/fission.yaml")
	if err != nil {
		log.Fatal(err)
	}
	g := generators[0]
	g.Options = generate.Options{Overlay: "prod"}
	result, err := g.Run(context.Background(), nil)
	if err != nil {
		log.Fatal(err) // a diag.List, with every problem
	}
	for _, o := range result.Objects {
		fmt.Println(o.GetKind(), o.GetNamespace(), o.GetAnnotations()["fission-krm.dev/name"])
	}
	for _, p := range result.Packages {
		fmt.Println(p.Name, "is a", p.Delivery, "that holds", p.Files[0].Path)
	}
	// Output:
	// Environment shop-prod python
	// Environment shop-prod python
	// Package shop-prod orders
	// Function shop-prod orders
	// HTTPTrigger shop-prod orders
	// orders is a literal that holds main.py
}
