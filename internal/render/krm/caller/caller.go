// Package caller finds the kustomization that the kustomize binary is building.
//
// kustomize tells a function nothing of the overlays above the one that lists it, though these go on to change its
// output. But it starts an exec function as its own child, so its command line can be read.
package caller

import (
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shirou/gopsutil/v4/process"
)

// Kustomization returns the real directory that kustomize was asked to build. It is "" if no such process is in
// sight, as in a container.
func Kustomization(ctx context.Context) string {
	const longestChain = 4 // a script may stand between the two
	p, err := process.NewProcessWithContext(ctx, int32(os.Getppid()))
	for i := 0; i < longestChain && err == nil; i++ {
		args, _ := p.CmdlineSliceWithContext(ctx) // without them, it is not ours to see
		if dir, isKustomize := directoryIn(args); isKustomize {
			return resolve(ctx, p, dir)
		}
		p, err = p.ParentWithContext(ctx)
	}
	return ""
}

func resolve(ctx context.Context, p *process.Process, dir string) string {
	if !filepath.IsAbs(dir) {
		workDir, err := p.CwdWithContext(ctx)
		if err != nil {
			return ""
		}
		dir = workDir + string(filepath.Separator) + dir // Join would take a ".." back over a link
	}
	dir, _ = filepath.EvalSymlinks(dir) // a URL is no directory
	return dir
}

// directoryIn reads the command line of a `kustomize build` that may run exec functions.
func directoryIn(args []string) (dir string, isKustomize bool) {
	verb := slices.Index(args, "build")
	runsFunctions := slices.ContainsFunc(args, func(arg string) bool { return strings.HasPrefix(arg, "--enable-exec") })
	if verb < 0 || !runsFunctions {
		return "", false
	}
	takeValues := []string{
		"-o", "--output", "-e", "--env", "--mount", "--network-name", "--load-restrictor", "--reorder",
		"--helm-command", "--helm-api-versions", "--helm-kube-version",
	}
	dir = "."
	for i := verb + 1; i < len(args); i++ {
		if slices.Contains(takeValues, args[i]) {
			i++
		} else if !strings.HasPrefix(args[i], "-") {
			dir = args[i]
		}
	}
	return dir, true
}
