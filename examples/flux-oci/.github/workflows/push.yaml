name: push
on:
  push:
    branches: [main]
concurrency: push
permissions:
  contents: read
  packages: write
jobs:
  push:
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
    - uses: docker/login-action@v4
      with:
        registry: ghcr.io
        username: ${{ github.actor }}
        password: ${{ github.token }}
    - name: Render and push
      run: fission-krm push "oci://ghcr.io/${GITHUB_REPOSITORY,,}/manifests:main"
