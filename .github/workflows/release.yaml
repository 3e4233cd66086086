name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
  packages: write
jobs:
  release:
    runs-on: ubuntu-latest
    steps:
    - uses: actions/checkout@v5
      with: {fetch-depth: 0}
    - uses: actions/setup-go@v6
      with: {go-version: "1.27"}
    - run: make test
    - uses: docker/login-action@v4
      with:
        registry: ghcr.io
        username: ${{ github.actor }}
        password: ${{ github.token }}
    - uses: docker/setup-buildx-action@v4
    - uses: fluxcd/flux2/action@v2.8.8
    - name: Publish the image
      run: |
        image="ghcr.io/${GITHUB_REPOSITORY,,}:$GITHUB_REF_NAME"
        echo "RELEASE_IMAGE=$image" >> "$GITHUB_ENV"
        docker buildx build --push --platform linux/amd64,linux/arm64 \
          --build-arg "VERSION=$GITHUB_REF_NAME" --tag "$image" .
    - name: Publish deploy/ as a Flux artifact
      run: |
        make release-deploy
        flux push artifact "oci://ghcr.io/${GITHUB_REPOSITORY,,}/deploy:$GITHUB_REF_NAME" --path bin/release/deploy \
          --source "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" --revision "$GITHUB_REF_NAME@sha1:$GITHUB_SHA" --reproducible
    - name: Publish the binaries
      uses: goreleaser/goreleaser-action@v7
      with:
        version: "~> v2"
        args: release --clean
      env:
        GITHUB_TOKEN: ${{ github.token }}
