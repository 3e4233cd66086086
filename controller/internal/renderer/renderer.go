// Package renderer renders a tenant's source in a child process, which has no environment, reads nothing outside
// the source, and is ended when it passes its limits. The controller itself never parses a tenant's files.
package renderer

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"time"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// ChildArgument is the argument with which a program must call Child.
const ChildArgument = "render-child"

// Workspace is a directory for one render.
type Workspace string

// Source is where the caller unpacks the source's artifact.
func (w Workspace) Source() string { return filepath.Join(string(w), "source") }

// Output is where the child writes the stages.
func (w Workspace) Output() string { return filepath.Join(string(w), "output") }

// Archive is where the child writes an archive for the store. It writes none of a lock's.
func (w Workspace) Archive(sum string) string { return filepath.Join(string(w), "archive-"+sum) }

// Request says what to render.
type Request struct {
	Workspace Workspace
	// IsGit means that the source must have Git's index.
	IsGit                             bool
	Path, Overlay, Preview, Namespace string
	Images                            map[string]string
	Limits                            Limits
}

// Limits bound one render.
type Limits struct {
	Time time.Duration
	// Memory is in bytes, and is held against a render's own estimate. The kernel ends it at half as much again.
	Memory int64
	// Source is how many bytes of source may be read, and so bounds the archives on disk.
	Source int64
}

// Result is what a render gave.
type Result struct {
	// Problems is the diagnostics of a render that has failed. The other fields are then empty.
	Problems string
	Warnings string
	// Digest is that of the output, in hex.
	Digest string
	// Stored holds what the output expects in a store.
	Stored []StoredArchive
	// Published holds the other archives that Fission is to fetch, by URL or as an image.
	Published []PublishedArchive
}

// StoredArchive is a Package's archive.
type StoredArchive struct{ Package, URL string }

// PublishedArchive is a Package's archive that someone else must have published.
type PublishedArchive struct {
	Package string
	Remote  fission.Remote
}

// Run starts this program again as the child. If the project is at fault, that is in the result and no error.
func Run(ctx context.Context, request Request) (result Result, _ error) {
	self, err := os.Executable()
	if err != nil {
		return result, err
	}
	input, err := json.Marshal(request)
	if err != nil {
		return result, err
	}
	limited, cancel := context.WithTimeout(ctx, request.Limits.Time)
	defer cancel()
	var stdout, stderr bytes.Buffer
	child := exec.CommandContext(limited, self, ChildArgument)
	child.Dir, child.Env = request.Workspace.Source(), []string{"GOTRACEBACK=none"}
	child.Stdin, child.Stdout, child.Stderr = bytes.NewReader(input), &stdout, &stderr
	err = child.Run()
	_, hasExited := errors.AsType[*exec.ExitError](err)
	switch {
	case ctx.Err() != nil:
		return result, ctx.Err()
	case err == nil:
		return result, json.Unmarshal(stdout.Bytes(), &result)
	case limited.Err() != nil:
		result.Problems = fmt.Sprintf("the render took longer than its limit of %s; split the project, "+
			"or raise the controller's --render-timeout", request.Limits.Time)
	case hasExited:
		said, _, _ := strings.Cut(strings.TrimSpace(stderr.String()), "\n")
		result.Problems = fmt.Sprintf("the render was ended (%v: %.200s), as it is when it needs more than its limit "+
			"of %s of memory; split the project, or raise the controller's --render-memory", err, said,
			text.Size(request.Limits.Memory))
	default:
		return result, fmt.Errorf("starting the render: %w", err)
	}
	return result, nil
}
