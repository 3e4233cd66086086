package cli

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/collect"
	"github.com/fission-krm/fission-krm/internal/render/storeurl"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

func (a *app) gcCommand() *cobra.Command {
	var f projectFlags
	var target kubeapi.Target
	var opts collect.GC
	var everywhere, unpin bool
	var store storeurl.Service
	cmd := &cobra.Command{
		Use:   "gc [PATH]",
		Short: "Delete generated Packages, Environments and hashed Functions that nothing needs",
		Long: `Delete generated Packages, Environments and hashed Functions that nothing needs.

It keeps what a trigger, a Function or a rollout needs, a Function that may still be
answering, what a Flux Kustomization, an Argo CD app or the last apply declares or may
declare, and all that fission-krm did not generate. It only lists, unless --yes is given.

With PATH or --overlay, it works in that project's namespaces, keeps what the project
declares, and checks the overlay's context. Use that form with kpt or kubectl. It must be
able to list Kustomizations and Applications in all namespaces.

With --store it collects archives in the store instead: those that no Package in any
namespace refers to, and that promote has not pinned.`,
		Example: "  fission-krm gc -n shop\n  fission-krm gc --all-namespaces --keep 2 --yes\n  fission-krm gc --store",
		RunE: a.run(func(ctx context.Context, args []string) error {
			if opts.Keep < 0 || opts.MinAge < 0 {
				return usagef("--keep and --min-age cannot be negative")
			}
			if unpin && store == "" {
				return usagef("--unpin goes with --store")
			}
			client, err := kubeapi.Connect(target)
			if err != nil {
				return err
			}
			if len(args) > 0 || f.Overlay != "" {
				result, err := a.renderFor(ctx, client, args, f)
				if err != nil {
					return err
				}
				opts.Declared = result.Objects
			}
			if store != "" {
				events, err := collect.StoreGC{
					Service: store, MinAge: opts.MinAge, Declared: opts.Declared, Unpin: unpin, Delete: opts.Delete,
				}.Run(ctx, client)
				return errors.Join(a.printCollected(events, opts.Delete), err)
			}
			if everywhere {
				opts.Namespaces = []string{""}
			} else if opts.Declared == nil {
				opts.Namespaces = []string{cmp.Or(f.Namespace, client.Namespace)}
			}
			events, err := opts.Run(ctx, client)
			return errors.Join(a.printCollected(events, opts.Delete), err)
		}),
	}
	cmd.Args = cobra.MaximumNArgs(1)
	addTarget(cmd, &target)
	cmd.Flags().StringVar(&f.Overlay, "overlay", "", "the overlay whose namespace and context to use")
	cmd.Flags().VarP(nameFlag{&f.Namespace}, "namespace", "n", "the namespace, in place of the context's")
	cmd.Flags().BoolVarP(&everywhere, "all-namespaces", "A", false, "collect in every namespace")
	cmd.Flags().IntVar(&opts.Keep, "keep", 3,
		"how many of the newest usable Packages of each name to keep, where no ledger says which were good")
	cmd.Flags().DurationVar(&opts.MinAge, "min-age", time.Hour, "keep what is younger than this")
	cmd.Flags().BoolVar(&opts.Delete, "yes", false, "delete, and not only list")
	cmd.Flags().Var(serviceFlag{&store}, "store", "collect the archives of this store, in place of objects")
	cmd.Flags().Lookup("store").NoOptDefVal = string(storeurl.Default)
	cmd.Flags().BoolVar(&unpin, "unpin", false, "with --store, also delete what was pinned longer than --min-age ago")
	exclusive(cmd, "namespace", "all-namespaces")
	exclusive(cmd, "store", "namespace", "keep")
	return cmd
}

func (a *app) printCollected(events []kubeapi.Event, deleted bool) error {
	var out bytes.Buffer
	count := 0
	for _, e := range events {
		switch {
		case e.Action == kubeapi.Kept:
			fmt.Fprintf(&out, "%s kept: %s\n", e.ID, e.Reason)
		case deleted:
			fmt.Fprintf(&out, "%s deleted\n", e.ID)
		default:
			fmt.Fprintf(&out, "%s would be deleted\n", e.ID)
			count++
		}
	}
	err := a.print(out.Bytes())
	if count > 0 {
		a.logf("nothing was deleted; pass --yes to delete %s", text.Count(count, "object"))
	}
	return err
}
