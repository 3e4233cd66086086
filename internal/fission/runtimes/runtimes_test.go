package runtimes_test

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/fission-krm/fission-krm/internal/fission/runtimes"
)

func TestWhichRuntimesNeedANewPodAfterARestart(t *testing.T) {
	for _, name := range []string{"node", "nodejs", "go", "ruby", "rust", "jvm", "jvm-jersey", "php", "php7"} {
		assert.True(t, runtimes.Of(name).ForgetsOnRestart, name)
	}
	for _, name := range []string{"python", "python-fastapi", "", "mine"} {
		assert.False(t, runtimes.Of(name).ForgetsOnRestart, name)
	}
}
