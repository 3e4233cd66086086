package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/cluster/status"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/support/text"
)

// This file has the commands that take the name of one function.

func (a *app) logsCommand() *cobra.Command {
	var f functionFlags
	var opts status.LogOptions
	var failed bool
	cmd := &cobra.Command{
		Use:   "logs NAME",
		Short: "Print the logs of a function's pods, or of its build",
		Example: `  fission-krm logs orders -f
  fission-krm logs orders --build --overlay prod
  fission-krm logs orders --failed -n shop`,
		RunE: a.run(func(ctx context.Context, args []string) error {
			if failed {
				return a.failedLog(ctx, f, args)
			}
			cluster, found, err := a.findFunction(ctx, f, args[0])
			if err != nil {
				return err
			}
			err = cluster.Logs(ctx, []*api.FissionRollout{found}, opts, a.logPrinter())
			if opts.Follow && errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		}),
	}
	f.register(a, cmd, 1)
	cmd.Flags().BoolVarP(&opts.Follow, "follow", "f", false, "go on printing, also from the pods of later releases")
	cmd.Flags().BoolVar(&opts.Build, "build", false, "print the log of the function's build")
	cmd.Flags().IntVar(&opts.Lines, "tail", 200, "how many lines of each pod to start with")
	cmd.Flags().BoolVar(&failed, "failed", false, "print what is kept of the last release that has gone badly")
	exclusive(cmd, "failed", "follow", "build", "tail")
	return cmd
}

// logPrinter names each pod on stderr, so that stdout has only the log.
func (a *app) logPrinter() func(pod, line string) {
	last := ""
	return func(pod, line string) {
		if pod != last {
			last = pod
			a.logf("--- %s", pod)
		}
		fmt.Fprintln(a.stdout, text.Visible(line))
	}
}

func (a *app) invokeCommand() *cobra.Command {
	var f functionFlags
	var request api.Request
	var headers []string
	var candidate bool
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "invoke NAME [PATH]",
		Short: "Call a function, and print its answer",
		Long: `Call a function, and print its answer.

PATH is as a client would ask for it; the default is that of the function's route. A
function with no such route is called through a temporary one. The exit code is 1
for a status of 400 or above.`,
		Example: "  fission-krm invoke hello\n  fission-krm invoke orders /orders/7 -X PUT -d '{\"paid\": true}'",
		RunE: a.run(func(ctx context.Context, args []string) error {
			request.Method, request.Headers = strings.ToUpper(request.Method), map[string]string{}
			for _, header := range headers {
				name, value, hasValue := strings.Cut(header, ":")
				if !hasValue {
					return usagef("--header takes NAME: VALUE")
				}
				request.Headers[name] = strings.TrimSpace(value)
			}
			if len(args) > 1 {
				request.Path = "/" + strings.TrimPrefix(args[1], "/")
			}
			if request.Body != "" {
				request.Method = cmp.Or(request.Method, http.MethodPost)
			}
			find := a.findFunction
			if candidate {
				find = a.findForCandidate
			}
			cluster, found, err := find(ctx, f, args[0])
			if err != nil {
				return err
			}
			ctx, cancel := context.WithTimeout(ctx, timeout)
			defer cancel()
			invoke := cluster.Invoke
			if candidate {
				invoke = cluster.InvokeCandidate
				defer a.conclude(ctx, cluster.Client, f.target, found.ID())
			}
			got, err := invoke(ctx, found, request)
			if err != nil {
				return err
			}
			return a.printAnswer(args[0], got)
		}),
	}
	f.register(a, cmd, 2)
	cmd.Flags().BoolVar(&candidate, "candidate", false, "call the release that waits for an approval, or is a canary")
	cmd.Flags().StringVarP(&request.Method, "method", "X", "", "the default is GET, or POST with --data")
	cmd.Flags().StringVarP(&request.Body, "data", "d", "", "the body of the request")
	cmd.Flags().StringArrayVarP(&headers, "header", "H", nil, "a header, as NAME: VALUE; may be repeated")
	cmd.Flags().DurationVar(&timeout, "timeout", 2*time.Minute, "how long to wait for the answer")
	return cmd
}

func (a *app) printAnswer(name string, got probe.Answer) error {
	if got.Status == 0 {
		return fmt.Errorf("%s: %s", name, got)
	}
	body := got.Body
	if isTerminal(a.stdout) {
		body = strings.TrimSuffix(text.Visible(body), "\n") + "\n"
	}
	err := a.print([]byte(body))
	if err == nil && got.Status >= http.StatusBadRequest {
		return fmt.Errorf("%s has answered %d %s; see `fission-krm logs %[1]s`", name, got.Status,
			http.StatusText(got.Status))
	}
	return err
}

func (a *app) checkCommand() *cobra.Command {
	var f projectFlags
	var target kubeapi.Target
	var timeout time.Duration
	cmd := &cobra.Command{
		Use:   "check [PATH]",
		Short: "Load, warm and check the functions that are deployed",
		Long: `Load, warm and check the functions that are deployed.

Each function passes when its code has loaded in a pod, and has answered its own
check if it has one. Requests go to Fission's router through a port-forward, or to
FISSION_ROUTER_URL, with FISSION_AUTH_TOKEN if that is set.`,
		Example: "  fission-krm check --overlay prod",
		RunE: a.run(func(ctx context.Context, args []string) error {
			if timeout <= 0 {
				return usagef("--timeout must be above zero")
			}
			cluster, _, err := a.openCluster(ctx, target, args, f)
			if err != nil {
				return err
			}
			return cluster.Check(ctx, timeout, a.logEvent)
		}),
	}
	f.register(cmd)
	addTarget(cmd, &target)
	cmd.Flags().DurationVar(&timeout, "timeout", probe.DefaultTimeout, "how long one function may take to load")
	return cmd
}
