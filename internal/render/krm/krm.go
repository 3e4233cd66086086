// Package krm runs the generator as a KRM function: a ResourceList in, and a
// ResourceList out. It tells the hosts apart by what they send, and makes up
// for their differences, so that one config gives the same objects under each.
//
// Under kustomize the config is dropped from the output, and diagnostics go to
// stderr, since kustomize never shows results. Under kpt every input item is
// returned, because kpt deletes from disk whatever is not, and our earlier
// output is replaced. After an error no generated object is written.
package krm

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"strconv"

	"sigs.k8s.io/kustomize/kyaml/fn/framework"
	"sigs.k8s.io/kustomize/kyaml/kio"
	"sigs.k8s.io/kustomize/kyaml/kio/kioutil"
	"sigs.k8s.io/kustomize/kyaml/yaml"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/diag"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// maxInput bounds the ResourceList.
const maxInput = 512 << 20

var errNotResourceList = errors.New("stdin is not a ResourceList; " +
	"without a command, fission-krm is a function for kustomize or kpt to call. To render by hand, " +
	"run `fission-krm render`")

// Run answers the ResourceList on in. Paths are relative to the working
// directory, unless the host says where the config is. It returns the warnings
// and hints that the host will not show by itself. top is the real directory that kustomize is building, or "".
func Run(ctx context.Context, in io.Reader, out io.Writer, top string) (diag.List, error) {
	input, err := io.ReadAll(io.LimitReader(in, maxInput+1))
	switch {
	case err != nil:
		return nil, fmt.Errorf("reading stdin: %w", err)
	case len(input) > maxInput:
		return nil, fmt.Errorf("the ResourceList is over the limit of %s; split the package", text.Size(maxInput))
	}
	if input, err = text.Decode(input); err != nil {
		return nil, fmt.Errorf("stdin: %w", err)
	}
	var output []byte
	var notes diag.List
	if isFromKpt(input) {
		output, err = runKpt(ctx, input)
	} else {
		output, notes, err = runKustomize(ctx, input, top)
	}
	if _, writeErr := out.Write(output); writeErr != nil {
		return nil, fmt.Errorf("writing stdout: %w", writeErr)
	}
	return notes, err
}

// isFromKpt reports whether the items are files of a package. kustomize sends no paths.
func isFromKpt(input []byte) bool {
	list, err := yaml.Parse(string(input))
	return err == nil && slices.ContainsFunc(node.Items(list.YNode(), "items"), func(item *yaml.Node) bool {
		o := fission.Object{Node: item}
		return pathOf(o) != "" && o.Annotation(kustomizeID) == ""
	})
}

func pathOf(o fission.Object) string {
	if p := o.Annotation(kioutil.PathAnnotation); p != "" {
		return p
	}
	return o.Annotation(legacyPath)
}

// legacyPath is the path annotation that older hosts read.
const legacyPath = "config.kubernetes.io/path"

func runKustomize(ctx context.Context, input []byte, top string) (output []byte, notes diag.List, err error) {
	var out bytes.Buffer
	var stash node.Stash
	rw := &kio.ByteReadWriter{Reader: bytes.NewReader(input), Writer: &out, KeepReaderAnnotations: true}
	err = framework.Execute(framework.ResourceListProcessorFunc(func(list *framework.ResourceList) error {
		if rw.WrappingKind != kio.ResourceListKind {
			list.Items = nil
			return errNotResourceList
		}
		items, err := processKustomize(ctx, list, top, &notes)
		list.Items, list.Results, rw.FunctionConfig = items, frameworkResults(append(notes, asList(err)...)), nil
		for _, item := range items {
			stash.Take(item.YNode())
		}
		return err
	}), rw)
	return stash.Splice(out.Bytes()), notes, err
}

func asList(err error) (list diag.List) {
	list.AddError(diag.Position{}, err)
	return list
}

func frameworkResults(list diag.List) (results framework.Results) {
	for _, d := range list {
		result := &framework.Result{Message: text.Visible(d.Message), Severity: framework.Severity(d.Severity)}
		if d.Position.Field != "" {
			result.Field = &framework.Field{Path: d.Position.Field}
		}
		if d.Position.File != "" {
			result.File = &framework.File{Path: d.Position.File}
		}
		if d.Position.Line > 0 {
			result.Tags = map[string]string{"line": strconv.Itoa(d.Position.Line)}
		}
		results = append(results, result)
	}
	return results
}

// nothingMounted reports whether this is our container, with no source in it.
func nothingMounted() bool {
	if !source.InContainer() {
		return false
	}
	entries, err := os.ReadDir(source.ContainerDir)
	return err == nil && len(entries) == 0
}

// withAdvice puts an explanation after errors that it is the likely cause of.
func withAdvice(err error, advice string) error {
	list := asList(err)
	list.Errorf(diag.Position{}, "%s", advice)
	return list
}
