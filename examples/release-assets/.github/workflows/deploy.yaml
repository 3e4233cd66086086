name: deploy
on:
  push:
    branches: [main]
concurrency: deploy
permissions:
  contents: write # for release assets; nothing is committed
jobs:
  deploy:
    runs-on: ubuntu-latest
    env:
      RUNTIME_IMAGE: ${{ vars.PYTHON_ENV_IMAGE }} # as ghcr.io/fission/python-env@sha256:…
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
    - name: Build the archives
      run: fission-krm publish --to dist
    - name: Upload those that are new
      env:
        GH_TOKEN: ${{ github.token }}
      run: |
        gh release view archives >/dev/null 2>&1 || gh release create archives --prerelease --notes "Function archives"
        gh release view archives --json assets --jq '.assets[] | select(.state == "uploaded") | .name' > "$RUNNER_TEMP/uploaded"
        for archive in dist/*.zip; do
          grep -qxF "${archive#dist/}" "$RUNNER_TEMP/uploaded" || gh release upload archives "$archive" --clobber
        done
    - name: Roll out
      env:
        KUBECONFIG_DATA: ${{ secrets.KUBECONFIG }}
      run: |
        (umask 077 && printf '%s' "$KUBECONFIG_DATA" > "$RUNNER_TEMP/kubeconfig")
        fission-krm apply --kubeconfig "$RUNNER_TEMP/kubeconfig" --image "python=$RUNTIME_IMAGE" --require-published --prune
