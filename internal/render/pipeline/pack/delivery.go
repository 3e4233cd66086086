package pack

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/render/archive"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/pipeline/model"
	"github.com/fission-krm/fission-krm/internal/render/source"
	"github.com/fission-krm/fission-krm/internal/support/node"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// Deliveries are those that a package may inherit.
type Deliveries struct{ Config, Overlay config.Delivery }

// For returns the config's delivery, overridden by that of defaults, by the overlay's and then by a package's own.
func (d Deliveries) For(own config.Delivery) config.Delivery {
	return d.Config.Override(own).Override(d.Overlay).Override(own.WithoutDefaults())
}

// plan is how one archive will be delivered, as far as that is known before it is read.
type plan struct {
	config.Delivery
	request archive.Request
	// noOCI says why a configured registry cannot be used.
	noOCI string
}

func planDelivery(j *job, tree *source.Tree, delivery config.Delivery, version fission.Version) (plan, error) {
	p := plan{Delivery: delivery, noOCI: whyNotOCI(j, tree, version)}
	hasURL, hasOCI := p.URL.Base != "", p.OCI.Repository != ""
	if j.env != nil && node.Number(j.env.Spec(), "version") == 1 && j.pkg.Code.Role == fission.Deployment &&
		!tree.Raw() {
		return p, fmt.Errorf("%s has version 1, which loads one plain file and not a zip; "+
			"name that one file, or use version 3", j.env)
	}
	switch {
	case p.Mode == config.URL && !hasURL:
		return p, errors.New("its delivery is url; set delivery.url.base")
	case p.Mode == config.OCI && !hasOCI:
		return p, errors.New("its delivery is oci; set delivery.oci.repository")
	case p.Mode == config.OCI && p.noOCI != "":
		return p, fmt.Errorf("cannot be delivered as an OCI image, because %s; "+
			"give this package `delivery: {mode: auto}` or `url`", p.noOCI)
	case p.Mode == config.URL || p.Mode == config.Store:
		p.request = archive.Request{Format: archive.Stored}
	case p.Mode == config.OCI:
		p.request = archive.Request{Format: archive.Layer}
	case p.Mode != config.Literal && (hasURL || p.Store != nil):
		p.request = archive.Request{LiteralLimit: fission.MaxPortableLiteral, Format: archive.Stored}
	case p.Mode != config.Literal && hasOCI && p.noOCI == "":
		p.request = archive.Request{LiteralLimit: fission.MaxPortableLiteral, Format: archive.Layer}
	default:
		p.request = archive.Request{LiteralLimit: fission.MaxLiteral}
	}
	return p, nil
}

func (p plan) usesStore() bool {
	return p.Mode == config.Store || p.request.Format == archive.Stored && p.URL.Base == ""
}

func whyNotOCI(j *job, tree *source.Tree, version fission.Version) string {
	switch {
	case !version.Has(fission.OCIVersion):
		return fmt.Sprintf("that needs Fission %s, and fissionVersion is %s", fission.OCIVersion, version)
	case j.pkg.Code.Role == fission.Source:
		return "Fission builds source only from a zip"
	case j.env != nil && j.env.OneFileReason() != "":
		return fmt.Sprintf("an image is always a directory, and %s %s", j.env, j.env.OneFileReason())
	case tree.Raw():
		return "an image is always a directory, and this archive is a single file"
	}
	return ""
}

// deliver builds a job's archive and puts it in its Package. It touches nothing else, so jobs can run at once.
func (step Archives) deliver(j *job) (model.Package, error) {
	a, err := j.build()
	if err != nil {
		return model.Package{}, err
	}
	p := model.Package{Name: j.pkg.Logical, Namespace: j.pkg.Namespace(), Role: j.pkg.Code.Role, Archive: a.Archive}
	p.Findings = a.Findings
	var field *node.Node
	switch {
	case a.Raw && a.Files[0].Size == 0:
		return p, fmt.Errorf("%s is empty, and Fission takes an empty archive for none; give it content",
			a.Files[0].Path)
	case a.Literal != nil:
		p.Delivery = config.Literal
		field = literal(a.Literal)
	case a.Blob == nil:
		return p, tooLarge(j.plan, a.Archive, j.pkg.Origin)
	case j.plan.usesStore():
		field = toStore(&p, j.plan.Delivery, a.Blob.SHA256)
	case j.plan.request.Format == archive.Stored:
		field = toURL(&p, j.plan.Delivery, a.Blob.SHA256, step.Root)
	default:
		field = toRegistry(&p, j.plan.Delivery, archive.NewImage(a.Blob).Digest())
	}
	setArchive(j.pkg, p.Role, field, a.Hash)
	return p, nil
}

// encodeBase64 saves the copy that EncodeToString makes.
func encodeBase64(data []byte) string {
	var b strings.Builder
	b.Grow(base64.StdEncoding.EncodedLen(len(data)))
	encoder := base64.NewEncoder(base64.StdEncoding, &b)
	_, _ = encoder.Write(data) // a Builder never fails
	_ = encoder.Close()
	return b.String()
}

func tooLarge(p plan, a *archive.Archive, origin model.Origin) error {
	fix := "exclude files, or set delivery.url or delivery.store"
	switch {
	case origin == model.FromSpecs:
		fix = "in a fission.yaml, which `fission-krm init` writes, list files under specs.exclude, or set delivery.url"
	case p.Mode == config.Literal:
		fix = "exclude files, or let it be delivered by URL with `delivery: {mode: auto}`"
	case p.OCI.Repository != "":
		fix += " (delivery.oci does not help, because " + p.noOCI + ")"
	}
	files := slices.SortedStableFunc(slices.Values(a.Files), func(a, b source.File) int {
		return cmp.Compare(b.Size, a.Size)
	})
	var largest strings.Builder
	for _, f := range files[:min(len(files), 5)] {
		fmt.Fprintf(&largest, "\n  %10s  %s", text.Size(f.Size), f.Path)
	}
	return fmt.Errorf("the archive is over the %s that Fission admits inline; %s. The largest files are:%s",
		text.Size(fission.MaxLiteral), fix, &largest)
}
