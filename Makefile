GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint
SUITES := faults,clients,interop,bench,dist

# Under make, a test whose dependency is missing fails instead of skipping.
export ZKTEST_STRICT := 1
export PATH := $(PATH):/usr/sbin:/sbin

.PHONY: build demo test lint faults clients interop bench zookeeper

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

zookeeper:
	@scripts/need zookeeper

$(GOLANGCI_LINT):
	GOBIN=$(abspath $(@D)) go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)
