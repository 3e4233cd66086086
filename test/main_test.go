// Package test drives the program from outside, as its users and hosts do. It needs only Go.
package test

import (
	"errors"
	"flag"
	"log"
	"os"
	"path/filepath"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/fission-krm/fission-krm/internal/cli"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

type (
	files = testkit.Files
	in    = testkit.Command
)

var (
	field = testkit.Field

	binaryDir = flag.String("binary-dir", "", "test the fission-krm in this directory, to see a new test fail on it")
)

type suite struct{ *testing.M }

func (s suite) Run() int {
	testkit.SeedRapid()
	if err := testkit.InstallKustomize(); err != nil {
		log.Fatal(err)
	}
	// Under -race, each of the many runs of the program would sleep for a second as it exits.
	if err := os.Setenv("GORACE", "atexit_sleep_ms=0"); err != nil {
		log.Fatal(err)
	}
	// No test may reach the cluster of whoever runs it.
	if err := errors.Join(os.Setenv("KUBECONFIG", os.DevNull), os.Unsetenv("KUBERNETES_SERVICE_HOST")); err != nil {
		log.Fatal(err)
	}
	if flag.Parse(); *binaryDir != "" {
		if err := testkit.PrependPath(*binaryDir); err != nil {
			log.Fatal(err)
		}
	}
	return s.M.Run()
}

// TestMain puts this test binary on PATH as fission-krm.
func TestMain(m *testing.M) {
	testscript.Main(suite{m}, map[string]func(){"fission-krm": func() { os.Exit(cli.Main()) }})
}

func TestScripts(t *testing.T) {
	testscript.Run(t, testscript.Params{
		Dir:                 testkit.Checkout("testdata", "script"),
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			return os.MkdirAll(filepath.Join(env.WorkDir, ".git"), 0o755)
		},
	})
}
