package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/fission/deployer"
	"github.com/fission-krm/fission-krm/internal/render"
	"github.com/fission-krm/fission-krm/internal/render/config"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// argoCommand holds what plugin.yaml runs. Argo CD starts these without a shell, in the app's directory.
func (a *app) argoCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "argocd", Short: "The commands of the Argo CD plugin", Hidden: true}
	discover := &cobra.Command{
		Use:   "discover",
		Short: "Print a line if this app uses fission-krm",
		Args:  cobra.NoArgs,
		RunE: a.run(func(context.Context, []string) error {
			if !render.Uses(".") {
				return nil
			}
			return a.print([]byte(config.Kind + "\n"))
		}),
	}
	f := renderFlags{wholeDirectory: true, ownStore: storeurl.Default}
	generate := &cobra.Command{
		Use:   "generate",
		Short: "Render this app, with the parameters of its Application",
		Args:  cobra.NoArgs,
		RunE: a.run(func(ctx context.Context, _ []string) error {
			f.Deployer, f.HostNamespace = deployer.ArgoCD, os.Getenv("ARGOCD_APP_NAMESPACE")
			if err := f.readArgoParameters(os.Getenv("ARGOCD_APP_PARAMETERS")); err != nil {
				return err
			}
			return a.runRender(ctx, nil, f)
		}),
	}
	f.registerKustomizeFlags(generate)
	addRequirePublished(generate, &f.requirePublished)
	generate.Flags().Var(serviceFlag{&f.ownStore}, "store", "the store that this Pod has a token for")
	cmd.AddCommand(discover, generate)
	return cmd
}

// argoParameter is an entry of an Application's spec.source.plugin.parameters.
type argoParameter struct {
	Name   string            `json:"name"`
	String string            `json:"string"`
	Array  []string          `json:"array"`
	Map    map[string]string `json:"map"`
}

func (f *renderFlags) readArgoParameters(encoded string) error {
	var parameters []argoParameter
	err := json.Unmarshal([]byte(encoded), &parameters)
	if err != nil && encoded != "" {
		return fmt.Errorf("ARGOCD_APP_PARAMETERS: %w", err)
	}
	for _, p := range parameters {
		switch p.Name {
		case "overlay":
			f.Overlay = p.String
			if len(p.Array)+len(p.Map) > 0 {
				return fmt.Errorf("the plugin parameter %s must be a string", p.Name)
			}
			if p.String == "" {
				return errors.New("the plugin parameter overlay is empty, as from a template that lacks its value; " +
					"give it one, or leave the parameter out")
			}
		case "preview":
			if len(p.Array)+len(p.Map) > 0 {
				return fmt.Errorf("the plugin parameter %s must be a string", p.Name)
			}
			// An empty one is refused, since a template that lacks its value would else deploy over the base.
			if err := (nameFlag{&f.Preview}).Set(p.String); err != nil {
				return fmt.Errorf("the plugin parameter preview: %w", err)
			}
		case "publish":
			f.fillStore = p.String == "true"
			if !f.fillStore && p.String != "false" {
				return fmt.Errorf(`the plugin parameter %s must be the string "true" or "false"`, p.Name)
			}
		case "image":
			images := append(strings.Fields(strings.ReplaceAll(p.String, ",", " ")), p.Array...)
			for env, image := range p.Map {
				images = append(images, env+"="+image)
			}
			for _, image := range images {
				if err := (imagesFlag{&f.Images}).Set(image); err != nil {
					return fmt.Errorf("the plugin parameter image: %w", err)
				}
			}
		default:
			return fmt.Errorf("unknown plugin parameter %q; %s", p.Name,
				text.Suggest(p.Name, []string{"overlay", "preview", "image", "publish"}))
		}
	}
	return nil
}
