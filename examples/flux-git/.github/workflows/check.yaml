name: check
on:
  pull_request:
  push:
    branches: [main]
permissions:
  contents: read
jobs:
  check:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v5
    - uses: actions/setup-go@v6
      with: {go-version: "1.26", cache: false}
    - name: Install fission-krm
      env:
        FROM: ${{ vars.FISSION_KRM_GIT_URL }} # a repository variable
      run: |
        git clone --depth 1 "$FROM" "$RUNNER_TEMP/fission-krm"
        go -C "$RUNNER_TEMP/fission-krm" install .
    - name: Fail if the rendered output is stale
      run: fission-krm render -o rendered --check
