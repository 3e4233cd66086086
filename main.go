// Command fission-krm turns function source into Fission objects, as a KRM function and as a CLI.
package main

import (
	"os"

	"github.com/fission-krm/fission-krm/internal/cli"
)

func main() {
	os.Exit(cli.Main())
}
