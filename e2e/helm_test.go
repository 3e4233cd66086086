package e2e

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission"
	"github.com/fission-krm/fission-krm/internal/testkit"
)

func TestAHelmChartNeedsTheFlag(t *testing.T) {
	testkit.Need(t, "helm")
	project := in{Dir: testkit.Repo(t, files{
		"fission.yaml": testkit.Config("\n  functions: [{name: hello, environment: e, deployment: {files: " +
			"{a: b}}}]"),
		"kustomization.yaml": "generators: [fission.yaml]\nhelmCharts: [{name: jobs, valuesInline: {cron: " +
			"'@daily'}}]\n",
		"charts/jobs/Chart.yaml":  "{apiVersion: v2, name: jobs, version: 1.0.0}",
		"charts/jobs/values.yaml": "cron: '@hourly'\n",
		"charts/jobs/templates/cron.yaml": "apiVersion: fission.io/v1\nkind: TimeTrigger\nmetadata: {name: nightly}\n" +
			"spec: {cron: '{{ .Values.cron }}', functionref: {type: name, name: hello}}\n",
	})}
	assert.Contains(t, project.Try(t, "fission-krm", "render").Stderr, "--enable-helm")
	objects := testkit.Parse(t, project.Run(t, "fission-krm", "render", "--enable-helm"))
	trigger := objects.Get(t, fission.TimeTrigger, "nightly")
	assert.Equal(t, "@daily", testkit.Field(trigger, "spec.cron"))
	assert.Equal(t, objects.Get(t, fission.Function, "hello").Name(), testkit.Field(trigger, "spec.functionref.name"))
}
