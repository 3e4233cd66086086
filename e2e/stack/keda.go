package stack

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"

	"k8s.io/client-go/util/cert"
)

// Redis returns the host and port of a broker that wants no password.
func (c *Cluster) Redis() string { return net.JoinHostPort(c.node.String(), "6379") }

// kedaKustomization has KEDA's operator, which scales between no pod and one. Its certificate is given, since a mounted
// Secret gets no update here.
const kedaKustomization = `
namespace: keda
resources: [general, service_account, rbac, manager]
secretGenerator:
- {name: kedaorg-certs, files: [tls.crt, tls.key, ca.crt=tls.crt]}
patches:
- patch: '- {op: add, path: /spec/template/spec/containers/0/args/-, value: --enable-cert-rotation=false}'
  target: {kind: Deployment}
`

func (c *Cluster) installKEDA(ctx context.Context) error {
	if c.PlatformNamespaces == nil {
		return nil
	}
	source, err := moduleDir(ctx, "keda", "github.com/kedacore/keda/v2")
	certificate, key, certificateErr := cert.GenerateSelfSignedCertKey("keda-operator", nil, nil)
	if err := errors.Join(err, certificateErr); err != nil {
		return err
	}
	dir := filepath.Join(c.scratch, "keda")
	err = errors.Join(os.CopyFS(dir, os.DirFS(source+"/config")), c.writeFile("keda/tls.crt", certificate),
		c.writeFile("keda/tls.key", key), c.writeFile("keda/kustomization.yaml", []byte(kedaKustomization)),
		c.daemon(ctx, "redis-server", "--bind", c.node.String(), "--protected-mode", "no", "--save", ""),
		c.apply(ctx, nil, "-f", source+"/config/crd/bases"))
	if err == nil {
		err = c.apply(ctx, nil, "-k", dir)
	}
	if err != nil {
		return fmt.Errorf("installing KEDA: %w", err)
	}
	return c.waitForWorkloads(ctx, "keda")
}
