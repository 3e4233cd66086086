.DEFAULT_GOAL := help
.PHONY: help build install test simulate fuzz e2e stack stack-tools demo picture manifests lint generate golden bench bench-stack image image-files release release-deploy

TOOLS := $(CURDIR)/.tools
STACK := $(CURDIR)/bin/stack
export PATH := $(TOOLS)/bin:$(PATH)
# The controller and the test cluster's programs need Go 1.27, which the go command fetches. The CLI needs only 1.26.
export GOTOOLCHAIN := go1.27.3
export SKIP_LOG := $(CURDIR)/bin/skipped

# The last release, and the one before it. The tests upgrade from both.
RELEASED := 027491f
EARLIER := 56e88af
MODULE := github.com/fission-krm/fission-krm
VERSION ?=
# Where this build is published as an image.
RELEASE_IMAGE ?=
FUZZTIME ?= 30s
FOR ?= 10m
SEED ?= $(shell date +%s)000000
IMAGE ?= fission-krm:dev
# For `make manifests`: the directory of deploy/ to print, and the processor of the cluster's nodes.
DEPLOY ?= controller
ARCH ?= amd64
IMAGE_FILES ?= bin/image
# Docker counts only if its engine answers. podman and buildah share their images.
ENGINE ?= $(shell docker info >/dev/null 2>&1 && echo docker || command -v buildah || command -v podman)
CA_BUNDLE ?= $(firstword $(wildcard /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/cert.pem))
BUILDFLAGS := -trimpath -ldflags '-s -w -X $(MODULE)/internal/cli.releaseVersion=$(VERSION)'
BUILD := CGO_ENABLED=0 go build $(BUILDFLAGS)
# The controller's libraries are slow to compile, so its build, tests and lint all share one set of flags.
IN_CONTROLLER := cd controller && CGO_ENABLED=0 GOFLAGS="$$GOFLAGS -trimpath"
ROLLOUT_CRD := go tool controller-gen crd paths=$(MODULE)/internal/engine/api
# Other projects' programs compile much faster without inlining or debug information.
TOOLFLAGS := -gcflags='all=-l -dwarf=false' -ldflags='-s -w'

# Runs `go test`, and then shows what it would hide: skipped tests, stand-ins and known failures.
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

# Installs Debian packages, unless the programs are there.
define need-debian
@for program in $(1); do command -v $$program >/dev/null || missing=1; done; \
if [ -n "$$missing" ]; then \
  command -v apt-get >/dev/null && [ "$$(id -u)" = 0 ] || { echo "install $(2), or run this as root on Debian or Ubuntu" >&2; exit 1; }; \
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $(2); \
fi
endef

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / {printf "  %-12s %s\n", $$1, $$2}' $(MAKEFILE_LIST)

build: ## Build bin/fission-krm
	$(BUILD) -o bin/fission-krm .

install: ## Install fission-krm into Go's bin directory
	CGO_ENABLED=0 go install $(BUILDFLAGS) .

test: ## Run the tests that need only Go, some through the real kustomize
	$(call go-test,test $(TESTFLAGS) ./...)
	cd controller && go test $(TESTFLAGS) ./...

simulate: ## Play random histories through the engine, for the time FOR or as many as HISTORIES, from a new SEED
	go test -count=1 -timeout=0 -v -run RandomHistories ./internal/engine/simulation \
	  -seed=$(SEED) $(if $(HISTORIES),-histories=$(HISTORIES),-for=$(FOR)) $(TESTFLAGS)

fuzz: ## Fuzz each reader for FUZZTIME
	@set -e; for file in $$(grep -rl '^func Fuzz' --include='*_test.go' internal pkg); do \
	  for target in $$(sed -n 's/^func \(Fuzz[A-Za-z]*\).*/\1/p' $$file); do \
	    go test -run '^$$' -fuzz "^$$target$$" -fuzztime $(FUZZTIME) ./$$(dirname $$file); \
	  done; \
	done

e2e: ## Run the tests against a real registry and S3 server, npm, pnpm and pip, run our image, and test installation
	$(call need,flux weed actionlint goreleaser helm buildah,flux=2.8 seaweedfs=4.18 actionlint goreleaser kubernetes-helm buildah netavark)
	$(call need,$(addprefix $(TOOLS)/bin/,npm pnpm pip),nodejs pnpm pip setuptools)
	$(call go-test,-C e2e test -count=1 -timeout=15m $(TESTFLAGS) .)

stack: stack-tools $(STACK)/keda-operator $(addprefix $(STACK)/fission-krm-,$(EARLIER) $(RELEASED) controller-$(RELEASED)) ## Run the tests on the real Fission, Flux and Argo CD; needs Linux and root
	$(call go-test,-C e2e test -count=1 -timeout=55m -parallel=8 -v $(TESTFLAGS) $(if $(STACKFLAGS),./stack $(STACKFLAGS),./stack/...))

demo: stack-tools ## Start that cluster with a Git remote that Flux follows, until Ctrl-C; needs Linux and root
	@exec bin/demo

picture: stack-tools ## Draw the README's picture, from a bad release in that cluster
	bin/demo -picture "$(CURDIR)/docs/going-back.svg"

stack-tools: build image-files $(STACK)/fission-bundle $(STACK)/argocd
	go -C e2e build -o ../bin/demo ./stack/demo
	$(call need-debian,nft docker-registry /usr/bin/git /usr/bin/python3 curl,nftables docker-registry git python3 curl)
	$(call need-debian,/usr/bin/node /usr/bin/npm,nodejs npm)
	$(call need,$(addprefix $(TOOLS)/bin/,kube-apiserver kubectl etcd coredns helm flux redis-server sops age-keygen),kubernetes-server=1.34 kubernetes-client=1.34 etcd coredns kubernetes-helm flux=2.8 redis-server go-sops age)

$(STACK)/fission-bundle: $(wildcard e2e/tools/fission-flux/go.*)
	CGO_ENABLED=0 go -C e2e/tools/fission-flux build $(TOOLFLAGS) -o $(@D)/ tool
	ln -sf fission-cli $(@D)/fission
	@touch $@

$(STACK)/argocd: $(wildcard e2e/tools/argocd/go.*)
	CGO_ENABLED=0 go -C e2e/tools/argocd build $(TOOLFLAGS) -o $@ tool
	@touch $@

$(STACK)/keda-operator: $(wildcard e2e/tools/keda/go.*)
	CGO_ENABLED=0 go -C e2e/tools/keda build $(TOOLFLAGS) -o $@ tool
	@touch $@

# Builds a module of an earlier commit.
define build-released
@git cat-file -e $(1) || { echo "the tests need the commit $(1); run git fetch --unshallow" >&2; exit 1; }
dir=$$(mktemp -d) && trap 'rm -rf "$$dir"' EXIT && git archive $(1) | tar -x -C "$$dir" && \
  CGO_ENABLED=0 go -C "$$dir/$(2)" build -trimpath -o $@ .
endef

$(STACK)/fission-krm-$(EARLIER) $(STACK)/fission-krm-$(RELEASED): $(STACK)/fission-krm-%:
	$(call build-released,$*,.)

$(STACK)/fission-krm-controller-$(RELEASED):
	git show $(RELEASED):deploy/rollout/fission-krm.dev_fissionrollouts.yaml > $(STACK)/fission-krm-$(RELEASED)-crd.yaml
	$(call build-released,$(RELEASED),controller)

bin/golangci-lint: $(wildcard e2e/tools/lint/go.*)
	CGO_ENABLED=0 go -C e2e/tools/lint build $(TOOLFLAGS) -o $(CURDIR)/$@ tool
	@touch $@

lint: bin/golangci-lint ## Run go vet and golangci-lint on every module, and check that the CRD is fresh
	go vet ./...
	$(IN_CONTROLLER) go vet ./...
	$(IN_CONTROLLER) go tool controller-gen crd paths=./api/... output:stdout | diff - ../deploy/controller/*_fissionartifacts.yaml
	$(IN_CONTROLLER) $(ROLLOUT_CRD) output:stdout | diff - ../deploy/rollout/*_fissionrollouts.yaml
	go -C e2e vet ./...
	bin/golangci-lint run
	$(IN_CONTROLLER) ../bin/golangci-lint run
	cd e2e && ../bin/golangci-lint run

generate: ## Rewrite the files that are derived from code
	go -C e2e run ./genfields > internal/fission/fields.json~
	mv internal/fission/fields.json~ internal/fission/fields.json
	go run ./hack/gen
	$(IN_CONTROLLER) go tool controller-gen object crd paths=./api/... output:crd:dir=../deploy/controller
	$(IN_CONTROLLER) $(ROLLOUT_CRD) output:crd:dir=../deploy/rollout
	go run . render examples/flux-git -o examples/flux-git/rendered

golden: ## Rewrite the golden files; a changed name or checksum rebuilds users' fleets
	UPDATE_GOLDEN=1 go test -count=1 -run Golden ./...

bench: build $(STACK)/fission-krm-$(RELEASED) ## Compare our speed and memory with a zip, sha256sum, base64 loop
	go run ./hack/bench bin/fission-krm $(STACK)/fission-krm-$(RELEASED) "$$(go tool -n kustomize)" $(WORKLOADS)

bench-stack: stack-tools ## Measure the controller, the store and gc in the test cluster; needs Linux and root
	go -C e2e test -timeout=25m -run '^$$' -bench FromSource -benchtime 7x ./stack -namespaces=1
	go -C e2e test -timeout=25m -run '^$$' -bench ToLive -benchtime 3x ./stack -namespaces=4
	go -C e2e test -timeout=25m -run '^$$' -bench 'Rollback|Revert' -benchtime 1x ./stack -namespaces=3
	go -C e2e test -timeout=25m -run '^$$' -bench InOneCommit -benchtime 1x ./stack -namespaces=2
	go -C e2e test -timeout=25m -run '^$$' -bench AtRest -benchtime 1x ./stack -namespaces=2
	go -C e2e test -timeout=25m -run '^$$' -bench 'Projects|Gigabyte|Collecting' -benchtime 1x ./stack -namespaces=1

image: ## Build the image fission-krm:dev with Docker, buildah or podman, without pulling any
	$(if $(ENGINE),,$(error start a Docker engine, or install buildah or podman))
	GOOS=linux $(MAKE) image-files
	{ printf 'FROM scratch AS build\nCOPY . /out/\n'; sed -n '/^FROM scratch$$/,$$p' Dockerfile; } > "$(IMAGE_FILES).Dockerfile"
	$(ENGINE) build -t $(IMAGE) -f "$(IMAGE_FILES).Dockerfile" "$(IMAGE_FILES)"

manifests: ## Push the image to REPOSITORY with no Docker engine, and print deploy/$(DEPLOY) with its digest
	$(if $(REPOSITORY),,$(error name a repository that your cluster can pull from, as in REPOSITORY=registry.example.com/fission-krm))
	@GOOS=linux GOARCH=$(ARCH) $(MAKE) --silent image-files IMAGE_FILES=bin/image-$(ARCH) >&2
	@manifests=$$(go tool kustomize build deploy/$(DEPLOY)) && image=$$(go run ./hack/image bin/image-$(ARCH) $(ARCH) '$(REPOSITORY)') && \
	  printf '%s\n' "$$manifests" | sed "s|fission-krm:dev|$$image|"

release: ## Build the release archives into dist/, without publishing them
	$(call need,goreleaser,goreleaser)
	RELEASE_IMAGE='$(RELEASE_IMAGE)' goreleaser release --snapshot --clean

# A copy of deploy/ that names the release's image.
release-deploy:
	rm -rf bin/release && mkdir -p bin/release && cp -R deploy bin/release/deploy
	for file in deploy/*/*.yaml; do sed 's|fission-krm:dev|$(or $(RELEASE_IMAGE),$(IMAGE))|' $$file > bin/release/$$file; done

# kustomize and kpt run a container as `nobody`, by name. Argo CD runs it as 999.
image-files:
	mkdir -p "$(IMAGE_FILES)/usr/local/bin" "$(IMAGE_FILES)/etc/ssl/certs"
	$(BUILD) -o "$(IMAGE_FILES)/usr/local/bin/fission-krm" .
	$(IN_CONTROLLER) go build $(BUILDFLAGS) -o "$(abspath $(IMAGE_FILES))/usr/local/bin/fission-krm-controller" .
	cat "$(CA_BUNDLE)" > "$(IMAGE_FILES)/etc/ssl/certs/ca-certificates.crt"
	printf 'nobody:x:65534:65534::/nonexistent:/sbin/nologin\nargocd:x:999:999::/home/argocd:/sbin/nologin\n' > "$(IMAGE_FILES)/etc/passwd"
	chmod -R a+rX "$(IMAGE_FILES)"
