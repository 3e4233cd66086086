package generate

import (
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/fission-krm/fission-krm/internal/leaf/node"
	"github.com/fission-krm/fission-krm/internal/leaf/text"
	"github.com/fission-krm/fission-krm/pkg/archive"
	"github.com/fission-krm/fission-krm/pkg/config"
	"github.com/fission-krm/fission-krm/pkg/fission"
	"github.com/fission-krm/fission-krm/pkg/source"
)

// delivery returns the config's delivery, overridden by that of defaults, by the overlay's and then by a package's own.
func (r *run) delivery(own config.Delivery) config.Delivery {
	return r.Config.Spec.Delivery.Override(own).Override(r.overlay.Delivery).Override(own.WithoutDefaults())
}

// plan is how one archive will be delivered, as far as that is known before it is read.
type plan struct {
	config.Delivery
	request archive.Request
	// noOCI says why a configured registry cannot be used.
	noOCI string
}

func (r *run) planDelivery(j *job, tree *source.Tree) (plan, error) {
	p := plan{Delivery: r.delivery(j.pkg.code.delivery), noOCI: r.whyNotOCI(j, tree)}
	hasURL, hasOCI := p.URL.Base != "", p.OCI.Repository != ""
	if j.env != nil && node.Number(j.env.Spec(), "version") == 1 && j.pkg.code.role == fission.Deployment && !tree.Raw() {
		return p, fmt.Errorf("%s has version 1, which loads one plain file and not a zip; name that one file, or use version 3", j.env)
	}
	switch {
	case p.Mode == config.URL && !hasURL:
		return p, errors.New("its delivery is url; set delivery.url.base")
	case p.Mode == config.OCI && !hasOCI:
		return p, errors.New("its delivery is oci; set delivery.oci.repository")
	case p.Mode == config.OCI && p.noOCI != "":
		return p, fmt.Errorf("cannot be delivered as an OCI image, because %s; give this package `delivery: {mode: auto}` or `url`", p.noOCI)
	case p.Mode == config.URL:
		p.request = archive.Request{Format: archive.Stored}
	case p.Mode == config.OCI:
		p.request = archive.Request{Format: archive.Layer}
	case p.Mode != config.Literal && hasURL:
		p.request = archive.Request{LiteralLimit: fission.MaxPortableLiteral, Format: archive.Stored}
	case p.Mode != config.Literal && hasOCI && p.noOCI == "":
		p.request = archive.Request{LiteralLimit: fission.MaxPortableLiteral, Format: archive.Layer}
	default:
		p.request = archive.Request{LiteralLimit: fission.MaxLiteral}
	}
	return p, nil
}

func (r *run) whyNotOCI(j *job, tree *source.Tree) string {
	switch {
	case !r.version.Has(fission.OCIVersion):
		return fmt.Sprintf("that needs Fission %s, and fissionVersion is %s", fission.OCIVersion, r.version)
	case j.pkg.code.role == fission.Source:
		return "Fission builds source only from a zip"
	case j.env != nil && j.env.OneFileReason() != "":
		return fmt.Sprintf("an image is always a directory, and %s %s", j.env, j.env.OneFileReason())
	case tree.Raw():
		return "an image is always a directory, and this archive is a single file"
	}
	return ""
}

// deliver builds a job's archive and puts it in its Package. It touches nothing else, so jobs can run at once.
func (r *run) deliver(j *job) (Package, error) {
	a, err := j.build()
	if err != nil {
		return Package{}, err
	}
	p := Package{Name: j.pkg.logical, Namespace: j.pkg.Namespace(), Role: j.pkg.code.role, Archive: a}
	var field *node.Node
	switch {
	case a.Raw && a.Files[0].Size == 0:
		return p, fmt.Errorf("%s is empty, and Fission takes an empty archive for none; give it content", a.Files[0].Path)
	case a.Literal != nil:
		p.Delivery = config.Literal
		field = node.Map(node.S("type", "literal"), node.S("literal", encodeBase64(a.Literal)))
	case a.Blob == nil:
		return p, tooLarge(j.plan, a)
	case j.plan.request.Format == archive.Stored:
		p.Delivery, p.Upload = config.URL, j.plan.URL.Upload.Text
		if upload := j.plan.URL.Upload; upload.Text != "" && !upload.IsURL() {
			p.Upload = upload.Abs(r.Root)
		}
		p.Reference = j.plan.URL.Base + "/" + source.PublishedName(p.Name, a.Blob.SHA256)
		field = urlArchive(p.Reference, a.Blob.SHA256)
	default:
		p.Delivery, p.Reference = config.OCI, j.plan.OCI.Repository+"@"+archive.NewImage(a.Blob).Digest()
		field = ociArchive(p.Reference, j.plan.OCI.ImagePullSecrets)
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

func urlArchive(url, sha256 string) *node.Node {
	return node.Map(node.S("type", "url"), node.S("url", url), node.F("checksum", node.Map(node.S("type", "sha256"), node.S("sum", sha256))))
}

func ociArchive(image string, pullSecrets []string) *node.Node {
	oci := node.Map(node.S("image", image))
	for _, secret := range pullSecrets {
		node.Append(oci, node.Map(node.S("name", secret)), "imagePullSecrets")
	}
	return node.Map(node.S("type", "oci"), node.F("oci", oci))
}

func tooLarge(p plan, a *archive.Archive) error {
	fix := "exclude files, or set delivery.url"
	switch {
	case p.Mode == config.Literal:
		fix = "exclude files, or let it be delivered by URL with `delivery: {mode: auto}`"
	case p.OCI.Repository != "":
		fix += " (delivery.oci does not help, because " + p.noOCI + ")"
	}
	files := slices.SortedStableFunc(slices.Values(a.Files), func(a, b source.File) int { return cmp.Compare(b.Size, a.Size) })
	var largest strings.Builder
	for _, f := range files[:min(len(files), 5)] {
		fmt.Fprintf(&largest, "\n  %10s  %s", text.Size(f.Size), f.Path)
	}
	return fmt.Errorf("the archive is over the %s that Fission admits inline; %s. The largest files are:%s", text.Size(fission.MaxLiteral), fix, &largest)
}

func (r *run) adviseOn(j *job, p Package) {
	at := j.pkg.code.at
	for _, warning := range p.Warnings {
		r.problems.Warnf(at, "%s", warning)
	}
	r.checkBuildCommand(j.pkg, p)
	if len(p.Literal) > fission.MaxPortableLiteral {
		r.problems.Warnf(at, "the archive is %s, and client-side apply carries only %s; apply server-side, or set delivery.url", text.Size(int64(len(p.Literal))), text.Size(fission.MaxPortableLiteral))
	}
	if p.Raw && source.IsJar(p.Files[0].Path) && p.Role == fission.Deployment && j.env != nil && !j.env.KeepsArchive() {
		r.problems.Warnf(at, "Fission will unpack this jar, and the JVM runtime needs it whole; set `spec: {keeparchive: true}` on %s", j.env)
	}
}
