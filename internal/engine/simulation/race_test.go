//go:build race

package simulation_test

// playedOneIn says how many of the histories are played. The race detector takes ten times as long for each, so
// .ci/run plays them all without it too.
const playedOneIn = 12
