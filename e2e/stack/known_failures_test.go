package stack_test

// knownFailures is every way that we know of in which a release hurts its users under default settings. Each test that
// is listed must fail, in the way that its row shows, and `make stack` prints them at its end.
var knownFailures []knownFailure
