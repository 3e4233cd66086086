//go:build !race

package simulation_test

// playedOneIn says how many of the histories are played.
const playedOneIn = 1
