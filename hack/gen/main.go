// Command gen writes the files of this repository that are derived from its Go code. Run it with `make generate`.
package main

import (
	"log"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/atomicfile"
)

func main() {
	files, err := generated()
	if err != nil {
		log.Fatal(err)
	}
	for path, data := range files {
		if err := atomicfile.Write(path, data); err != nil {
			log.Fatal(err)
		}
	}
}

// generated returns the files by their path in the repository, which is the working directory.
func generated() (map[string][]byte, error) {
	schema, err := configSchema()
	if err != nil {
		return nil, err
	}
	encoded, err := encodeSchema(schema)
	return map[string][]byte{
		"deploy/kustomize/fission-references.yaml": fission.KustomizeConfig(),
		"internal/render/config/schema.json":       encoded,
		"docs/reference.md":                        reference(schema),
	}, err
}
