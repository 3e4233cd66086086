package deployer

// Tool is the GitOps tool that applies the output.
type Tool string

// The deployers.
const (
	ArgoCD Tool = "argocd"
	Flux   Tool = "flux"
)

// Values implements Enum.
func (Tool) Values() []string { return []string{string(ArgoCD), string(Flux)} }
