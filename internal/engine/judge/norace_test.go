//go:build !race

package judge_test

const playedOneIn = 1
