package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"html"
	"net/http"
	"time"

	"github.com/fission-krm/fission-krm/e2e/stack"
	"github.com/fission-krm/fission-krm/internal/cluster/kubeapi"
	"github.com/fission-krm/fission-krm/internal/engine/api"
	"github.com/fission-krm/fission-krm/internal/engine/probe"
	"github.com/fission-krm/fission-krm/internal/fission"
)

// This file draws the README's picture: a real bad release going back. `make picture` runs it.

const (
	requestInterval = 100 * time.Millisecond
	// margin is how many requests are shown before the push, and after the verdict.
	margin, mostRequests = 30, 600
)

const pushBadRelease = `
git clone --quiet "$REMOTE" .
printf 'def main():\n    return "no database\\n", 500\n' > src/hello/main.py
git -c user.name=demo -c user.email=demo@example.com commit --quiet --all --message="Break it"
git push --quiet
`

// sample is one request, and the state of the rollout just after it.
type sample struct {
	hasFailed bool
	status    api.Status
}

// recordBadRelease calls the example ten times a second, and pushes code that answers 500.
func recordBadRelease(ctx context.Context, cluster *stack.Cluster, remote string) (samples []sample, _ error) {
	client, err := kubeapi.NewClient(cluster.Config)
	if err != nil {
		return nil, err
	}
	router := probe.NewRouter(client, probe.Address{URL: "http://" + cluster.Router})
	pushed, ticks, end := make(chan error, 1), time.Tick(requestInterval), mostRequests
	for i := 0; i < end; i++ {
		<-ticks
		if i == margin {
			go func() { pushed <- runScript(ctx, cluster, remote, pushBadRelease) }()
		}
		got := router.Call(ctx, probe.Call{Request: api.Request{Path: "/demo"}})
		live, err := client.Get(ctx, fission.ID{Kind: fission.Rollout, Namespace: "demo", Name: "hello"})
		if err != nil {
			return nil, err
		}
		r, err := api.Decode(live.Object)
		if err != nil {
			return nil, err
		}
		samples = append(samples, sample{got.Status != http.StatusOK, r.Status})
		if r.Status.Phase == api.Failed {
			end = min(end, i+margin)
		}
	}
	if last := samples[len(samples)-1]; last.status.Phase != api.Failed || last.hasFailed {
		return nil, errors.Join(<-pushed, fmt.Errorf("the release has not gone back, and is %s", last.status.Phase))
	}
	return samples, <-pushed
}

// draw returns an SVG with a bar for each request, above the rollout's phases.
func draw(samples []sample) []byte {
	const width, left, green, red = 860.0, 20.0, "#2da44e", "#cf222e"
	step := width / float64(len(samples))
	x := func(i int) float64 { return left + step*float64(i) }
	var svg bytes.Buffer
	label := func(x, y float64, text string) {
		fmt.Fprintf(&svg, `<text x="%.1f" y="%.0f">%s</text>`+"\n", x, y, html.EscapeString(text))
	}
	svg.WriteString(`<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 900 236" ` +
		`font-family="sans-serif" font-size="14" fill="#1f2328">` +
		"\n" + `<rect width="900" height="236" rx="8" fill="#f6f8fa"/>` + "\n")
	failed, row := 0, 0
	for i, s := range samples {
		colour := green
		if s.hasFailed {
			colour, failed = red, failed+1
		}
		fmt.Fprintf(&svg, `<rect x="%.1f" y="44" width="%.1f" height="40" fill=%q/>`+"\n", x(i), step*0.7, colour)
		event := ""
		switch {
		case i == margin:
			event = "git push"
		case i > 0 && s.status.Phase != samples[i-1].status.Phase:
			event = string(s.status.Phase)
		default:
			continue
		}
		y := 189 - 17*float64(row%6) // so that no line crosses an earlier label
		row++
		fmt.Fprintf(&svg, `<path d="M%.1f 86V%.0f" stroke="#8c959f"/>`+"\n", x(i), y)
		label(x(i)+4, y, fmt.Sprintf("%s, %.1f s", event, requestInterval.Seconds()*float64(i-margin)))
	}
	label(left, 28, fmt.Sprintf("A push of code that answers 500. Each bar is a request, ten a second, and %d failed.",
		failed))
	label(left, 220, samples[len(samples)-1].status.Message)
	svg.WriteString("</svg>\n")
	return svg.Bytes()
}
