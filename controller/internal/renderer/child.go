package renderer

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"syscall"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/atomicfile"
	"github.com/fission-krm/fission-krm/internal/support/budget"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Child is the whole of the child process. It reads a Request, and writes a Result.
func Child(stdin io.Reader, stdout io.Writer) error {
	var request Request
	if err := json.NewDecoder(stdin).Decode(&request); err != nil {
		return err
	}
	debug.SetMemoryLimit(request.Limits.Memory * 3 / 4)
	// The program's own data and the runtime's first reservations count too.
	hard := uint64(request.Limits.Memory*3/2 + 256<<20)
	if err := syscall.Setrlimit(syscall.RLIMIT_DATA, &syscall.Rlimit{Cur: hard, Max: hard}); err != nil {
		return fmt.Errorf("limiting memory: %w", err)
	}
	result, err := request.render(context.Background())
	if err != nil {
		var problems diag.List
		problems.AddError(diag.Position{}, err)
		result = Result{Problems: message(problems)}
	}
	return json.NewEncoder(stdout).Encode(result)
}

// message fits diagnostics into a condition.
func message(list diag.List) string {
	const limit = 4000
	all := []rune(text.Visible(list.Error()))
	if len(all) > limit {
		return string(all[:limit]) + "…\nRun `fission-krm render` in a checkout to see the rest."
	}
	return string(all)
}

func (r Request) render(ctx context.Context) (result Result, _ error) {
	top, err := filepath.EvalSymlinks(r.Workspace.Source())
	if err != nil {
		return result, err
	}
	options := render.Options{Root: top, Options: pipeline.Options{
		Overlay: r.Overlay, Preview: r.Preview, Namespace: r.Namespace, Images: r.Images, Deployer: deployer.Flux,
		Limits: budget.Limits{Memory: r.Limits.Memory, Bytes: r.Limits.Source},
	}}
	if r.IsGit {
		if options.Lacking, err = markLacking(top); err != nil {
			return result, err
		}
	}
	// The path stays relative to the working directory, so that messages give it as the user does.
	rendered, err := render.Path(ctx, filepath.Join(".", filepath.Join("/", r.Path)), options)
	if err != nil {
		return result, err
	}
	files, err := rendered.Files()
	if err != nil {
		return result, err
	}
	if result.Digest, err = writeOutput(r.Workspace.Output(), files); err != nil {
		return result, err
	}
	result.Warnings = message(slices.DeleteFunc(rendered.Diagnostics, func(d diag.Diagnostic) bool {
		return d.Severity != diag.Warning
	}))
	result.Stored, result.Published = remoteArchives(rendered.Objects)
	return result, r.Workspace.writeArchives(ctx, rendered.Packages)
}

func writeOutput(dir string, files map[string][]byte) (digest string, _ error) {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(files)) {
		fmt.Fprintf(sum, "%x  %s\n", sha256.Sum256(files[name]), name)
		path := filepath.Join(dir, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			return "", err
		}
		if err := os.WriteFile(path, files[name], 0o600); err != nil {
			return "", err
		}
	}
	return hex.EncodeToString(sum.Sum(nil)), nil
}

func remoteArchives(objects []fission.Object) (stored []StoredArchive, published []PublishedArchive) {
	for _, o := range objects {
		remote, isRemote := o.Remote()
		_, _, isStored := storeurl.Parse(remote.URL)
		switch {
		case o.Kind() != fission.Package || !isRemote:
		case isStored:
			stored = append(stored, StoredArchive{o.LogicalName(), remote.URL})
		case o.Generator() != "":
			published = append(published, PublishedArchive{o.LogicalName(), remote})
		}
	}
	return stored, published
}

func (w Workspace) writeArchives(ctx context.Context, packages []model.Package) error {
	for _, p := range packages {
		if p.Delivery != config.Store {
			continue
		}
		content := p.Blob.Open(ctx)
		pending, err := atomicfile.Prepare(w.Archive(p.Blob.SHA256), content)
		_ = content.Close()
		if err == nil {
			err = pending.Commit()
		}
		if err != nil {
			return err
		}
	}
	return nil
}
