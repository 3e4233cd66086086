.DEFAULT_GOAL := help
.PHONY: help build install test fuzz e2e lint generate golden bench image image-files release

TOOLS := $(CURDIR)/.tools
export PATH := $(TOOLS)/bin:$(PATH)
export SKIP_LOG := $(CURDIR)/bin/skipped

VERSION ?=
FUZZTIME ?= 30s
IMAGE ?= fission-krm:dev
IMAGE_FILES ?= bin/image
CA_BUNDLE ?= $(firstword $(wildcard /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem))
BUILDFLAGS := -trimpath -ldflags '-s -w -X github.com/fission-krm/fission-krm/pkg/cli.releaseVersion=$(VERSION)'
BUILD := CGO_ENABLED=0 go build $(BUILDFLAGS)

# Runs `go test`, and then shows what was skipped, which it would hide.
define go-test
@mkdir -p bin && : > "$(SKIP_LOG)"
go $(1)
@cat "$(SKIP_LOG)"
endef

# Installs packages from conda-forge into .tools, unless the programs are on PATH.
define need
@for program in $(1); do command -v $$program >/dev/null || missing=1; done; \
if [ -n "$$missing" ]; then \
  command -v micromamba >/dev/null || { echo "put $(1) on PATH, or install micromamba to have them fetched" >&2; exit 1; }; \
  [ -d "$(TOOLS)/conda-meta" ] && verb=install || verb=create; \
  micromamba $$verb -y -q -p "$(TOOLS)" --override-channels -c conda-forge $(2); \
fi
endef

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9]+:.*## / {printf "  %-9s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/fission-krm
	$(BUILD) -o bin/fission-krm .

install: ## Install fission-krm into Go's bin directory
	CGO_ENABLED=0 go install $(BUILDFLAGS) .

test: ## Run the tests that need only Go, some through the real kustomize
	$(call go-test,test $(TESTFLAGS) ./...)

fuzz: ## Fuzz each reader for FUZZTIME
	@set -e; for file in $$(grep -rl '^func Fuzz' --include='*_test.go' internal pkg); do \
	  for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
	    go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) ./$$(dirname $$file); \
	  done; \
	done

e2e: ## Run the tests against a real API server, registry, S3 server, Flux CLI and Docker
	$(call need,$(if $(KUBEBUILDER_ASSETS),,kube-apiserver etcd) flux weed actionlint goreleaser,kubernetes-server=1.34 etcd flux=2.8 seaweedfs=4.18 actionlint goreleaser)
	$(call go-test,-C e2e test -count=1 -timeout=15m $(TESTFLAGS) ./...)

lint: ## Run go vet and golangci-lint on both modules
	$(call need,golangci-lint,golangci-lint=2.12)
	go vet ./...
	go -C e2e vet ./...
	golangci-lint run
	cd e2e && golangci-lint run

generate: ## Rewrite the files that are derived from code
	go -C e2e run ./genfields > pkg/fission/fields.json~
	mv pkg/fission/fields.json~ pkg/fission/fields.json
	go run ./internal/gen
	go run . render examples/flux-git -o examples/flux-git/rendered

golden: ## Rewrite the golden files; a changed name or checksum rebuilds users' fleets
	UPDATE_GOLDEN=1 go test -count=1 -run Golden ./...

bench: build ## Compare our speed and memory with a zip, sha256sum, base64 loop
	go run ./internal/bench bin/fission-krm "$$(go tool -n kustomize)" $(WORKLOADS)

image: ## Build the image fission-krm:dev, without pulling any
	GOOS=linux $(MAKE) image-files
	{ printf 'FROM scratch AS build\nCOPY . /out/\n'; sed -n '/^FROM scratch$$/,$$p' Dockerfile; } > "$(IMAGE_FILES).Dockerfile"
	docker build -t $(IMAGE) -f "$(IMAGE_FILES).Dockerfile" "$(IMAGE_FILES)"

release: ## Build the release archives into dist/, without publishing them
	$(call need,goreleaser,goreleaser)
	goreleaser release --snapshot --clean

# kustomize and kpt run a container as `nobody`, by name. Argo CD runs it as 999.
image-files:
	mkdir -p "$(IMAGE_FILES)/usr/local/bin" "$(IMAGE_FILES)/etc/ssl/certs"
	$(BUILD) -o "$(IMAGE_FILES)/usr/local/bin/fission-krm" .
	cat "$(CA_BUNDLE)" > "$(IMAGE_FILES)/etc/ssl/certs/ca-certificates.crt"
	printf 'nobody:x:65534:65534::/nonexistent:/sbin/nologin\nargocd:x:999:999::/home/argocd:/sbin/nologin\n' > "$(IMAGE_FILES)/etc/passwd"
	chmod -R a+rX "$(IMAGE_FILES)"
