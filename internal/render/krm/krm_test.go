package krm

import (
	"bytes"
	"os"
	"strings"
	"testing"

	"github.com/kptdev/krm-functions-sdk/go/fn/testhelpers"
	"github.com/stretchr/testify/require"

	"github.com/fission-krm/fission-krm/internal/testkit"
)

// The SDK's runner sends each directory's files as the items, and compares the answer with its _expected.yaml.
func TestGoldenKptPackages(t *testing.T) {
	if os.Getenv("UPDATE_GOLDEN") != "" {
		t.Setenv("WRITE_GOLDEN_OUTPUT", "1")
	}
	testhelpers.RunGoldenTests(t, "testdata", kptProcessor(t.Context()))
}

func FuzzResourceList(f *testing.F) {
	config := "  " + strings.ReplaceAll(testkit.Config("\n  functions: [{name: f, environment: e, "+
		"deployment: {files: {a: b}}}]"), "\n", "\n  ")
	for _, annotation := range []string{"config.kubernetes.io/path", kustomizeID} {
		f.Add("apiVersion: config.kubernetes.io/v1\nkind: ResourceList\nitems:\n- metadata: {annotations: {" +
			annotation + ": a.yaml}}\nfunctionConfig:\n" + config)
	}
	f.Fuzz(func(t *testing.T, input string) {
		t.Setenv("FISSION_KRM_ROOT", "testdata")
		var out bytes.Buffer
		if _, err := Run(t.Context(), strings.NewReader(input), &out, ""); err == nil {
			require.Contains(t, out.String(), "ResourceList")
		} else if !strings.Contains(input, "literal") {
			require.NotContains(t, out.String(), "literal: ", "an error leaves no manifests")
		}
	})
}
