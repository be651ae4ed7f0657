GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
GORELEASER_VERSION := 2.11.2
GORELEASER := .tools/goreleaser-$(GORELEASER_VERSION)/bin/goreleaser
VALIDATORS := .tools/validators
SUITES := faults,clients,interop,bench,dist

# Under make, a test whose dependency is missing fails instead of skipping.
export ZKTEST_STRICT := 1
export PATH := $(PATH):/usr/sbin:/sbin

.PHONY: build demo test lint faults clients interop bench dist dist-test zookeeper

build:
	CGO_ENABLED=0 go build -o bin/ ./cmd/zksidecar ./examples/orders ./examples/demo

# `make demo ARGS=-exit` ends by itself.
demo: zookeeper build
	@bin/demo $(ARGS)

test: zookeeper
	go test -race ./...

lint: $(GOLANGCI_LINT)
	$(GOLANGCI_LINT) run ./...
	go vet -tags $(SUITES) ./...
	GOOS=darwin go vet ./...

faults: zookeeper
	go test -count=1 -tags faults ./test/faults/... $(ARGS)

clients: zookeeper
	go test -count=1 -tags clients ./test/clients/... $(ARGS)

interop: zookeeper
	go test -count=1 -tags interop ./test/interop/... $(ARGS)

bench: zookeeper
	go test -count=1 -v -timeout 1h -tags bench ./test/bench/... $(ARGS)

# Static binaries, archives, .deb packages and checksums, in dist/.
dist: VERSION ?= $(shell git describe --tags --match 'v[0-9]*' --dirty 2>/dev/null)
dist: $(GORELEASER)
	VERSION=$(or $(VERSION:v%=%),0.0.0-dev.$(shell git rev-parse --short HEAD)) $(GORELEASER) release --snapshot --clean

# Installs those packages, and checks the deployment files in examples/.
dist-test: dist zookeeper $(VALIDATORS)/installed
	@scripts/need zsh fish systemd-analyze=systemd ip=iproute2
	PATH="$$PATH:$(abspath $(VALIDATORS))/bin" go test -count=1 -tags dist ./test/dist/... $(ARGS)

zookeeper:
	@scripts/need zookeeper

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

# conda-forge's build takes seconds to fetch, where compiling takes minutes.
$(GORELEASER):
ifneq ($(shell command -v micromamba),)
	micromamba create -q -y -p $(abspath $(@D)/..) -c conda-forge goreleaser=$(GORELEASER_VERSION)
else
	GOBIN=$(abspath $(@D)) go install github.com/goreleaser/goreleaser/v2@v$(GORELEASER_VERSION)
endif

$(VALIDATORS)/installed: scripts/validators
	scripts/validators $(abspath $(@D))
	touch $@
