package caller

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestTheDirectoryOfACommandLine(t *testing.T) {
	for line, want := range map[string]string{
		"kustomize build --enable-alpha-plugins --enable-exec overlays/eu":         "overlays/eu",
		"/bin/kustomize build build --enable-exec=true -o out":                     "build",
		"kustomize --stack-trace build --enable-exec":                              ".",
		"kustomize build --load-restrictor LoadRestrictionsNone --enable-exec":     ".",
		"kustomize build -e A=b eu --output=x --helm-command helm3 --enable-exec ": "eu",
		"kustomize build overlays/eu":                                              "",
		"make build":                                                               "",
	} {
		dir, isKustomize := directoryIn(strings.Fields(line))
		assert.Equal(t, want, dir, line)
		assert.Equal(t, want != "", isKustomize, line)
	}
}
