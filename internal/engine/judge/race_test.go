//go:build race

package judge_test

// playedOneIn says how many of the good releases are played. .ci/run plays them all without the race detector too.
const playedOneIn = 15
