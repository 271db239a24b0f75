# `make` lists the targets. Tools and servers are installed into .cache when first needed.

TOOLS := $(CURDIR)/.cache/bin

# Where deploy/testing/services/install.sh puts ruff and mypy.
PYTHON_TOOLS := $(abspath $(or $(CHUNKLINE_TEST_CACHE),.cache))/python/bin

GOLANGCI_LINT         := github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v2.15.0
APIDIFF               := golang.org/x/exp/cmd/apidiff@v0.0.0-20261211212107-2c960c75c82f
BUF                   := github.com/bufbuild/buf/cmd/buf@v1.75.0
NFPM                  := github.com/goreleaser/nfpm/v2/cmd/nfpm@v2.48.0
PROTOC_GEN_GO         := google.golang.org/protobuf/cmd/protoc-gen-go@v1.36.12
PROTOC_GEN_CONNECT_GO := connectrpc.com/connect/cmd/protoc-gen-connect-go@v1.21.1

# 0 leaves the choice to the target.
SEED     ?= 0
DURATION ?= 0
FAULTS   ?= 0
SEEDS    ?= 0

# What `chaos` runs on: 1 or 3 brokers, and a bucket, Azurite, a directory, a receiver, three sites or a mirror.
BROKERS ?= 3
DEST    ?= bucket

# What `bench` measures (empty for all), and how often.
ONLY ?=
RUNS ?= 5

# What `dist` stamps in; empty for `git describe`.
VERSION ?=
# What it builds for, such as linux/amd64,darwin; empty for all.
PLATFORMS ?=

# `real` has test-compose use your Docker engine and the published images.
IMAGES ?= stand-in

# By default the race detector maps fresh pages for each allocation above 64 KiB, which costs tests with chunks a
# quarter of their processor time.
export GORACE := clear_shadow_mmap_threshold=1073741824 $(GORACE)

# `make lint` runs go vet, so the tests do not.
GO_TEST := go test -vet=off

# $(call tool,PACKAGE@VERSION) installs a program unless that version of it is there.
tool = @go version -m "$(TOOLS)/$(notdir $(firstword $(subst @, ,$1)))" 2>/dev/null \
	| awk '$$1 == "mod" { print $$3 }' | grep -Fqx '$(lastword $(subst @, ,$1))' \
	|| { echo "go install $1"; GOBIN="$(TOOLS)" go install $1; }

.PHONY: help run build dist test test-system test-real test-upgrade test-packages test-windows test-compose test-helm test-kubelet chaos bench simulate simulate-mirror fuzz services services-stop lint generate

help: ## List the targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

run: ## Run a whole pipeline in one process, on embedded Kafka and S3
	go run ./cmd/chunkline-dev

build: ## Build the programs into bin/
	go build -o bin/ ./cmd/...

dist: ## Build static archives for Linux, macOS and Windows, and .deb and .rpm packages, into dist/; takes VERSION and PLATFORMS
	$(call tool,$(NFPM))
	PATH="$(TOOLS):$$PATH" go run ./deploy/testing/dist -version='$(VERSION)' -platforms='$(PLATFORMS)'

test: ## Run all tests but the system tests, and all but the simulation under the race detector
	$(GO_TEST) -race -timeout 20m $$(go list ./... | grep -Ev '^chunkline/(deploy/testing/system|worker/internal/simulation)$$')
	@# The simulation runs one coroutine at a time, so it can have no data race.
	$(GO_TEST) ./worker/internal/simulation

test-system: ## Run real processes under the race detector, on embedded Kafka and S3
	CHUNKLINE_TEST_RACE=1 $(GO_TEST) -count=1 -timeout 25m ./deploy/testing/system

test-real: ## Run the system and storage tests on Apache Kafka, MinIO, SeaweedFS, Garage and Azurite
	deploy/testing/services/install.sh
	CHUNKLINE_TEST_SERVICES=real $(GO_TEST) -tags browser -count=1 -p 1 -timeout 30m ./deploy/testing/services ./deploy/testing/system/... ./storage/...

test-upgrade: ## Upgrade a running pipeline from the last release, which is built from git
	$(call tool,$(APIDIFF))
	PATH="$(TOOLS):$$PATH" $(GO_TEST) -tags upgrade -count=1 -timeout 20m ./deploy/testing/upgrade

test-packages: ## Install, use, upgrade and remove the .deb and the .rpm, on a copy of this machine in memory; needs root
	$(call tool,$(NFPM))
	PATH="$(TOOLS):$$PATH" go test -tags packages -count=1 -run TestPackages ./deploy/testing/dist

test-windows: ## Run the Windows build under Wine: sending, receiving, files that are open, and services
	deploy/testing/windows/test.sh

test-compose: ## Run docker-compose.yml through scaling, a lost leader and a restart; takes IMAGES
	deploy/testing/compose/test.sh $(IMAGES)

test-helm: ## Install the Helm chart on a real API server, and run its pods' commands as local processes
	deploy/testing/services/install.sh helm
	$(GO_TEST) -tags helm -count=1 -timeout 10m ./deploy/testing/helm

test-kubelet: ## Run the Helm chart on a real kubelet through an upgrade, a lost pod and scaling; needs root
	deploy/testing/helm/kubelet.sh

chaos: ## Run real processes under faults for two minutes; takes SEED, DURATION, FAULTS, BROKERS and DEST (bucket, azure, directory, receiver, sites or mirror)
	deploy/testing/services/install.sh
	go run ./deploy/testing/chaos -seed=$(SEED) -duration=$(DURATION) -faults=$(FAULTS) -brokers=$(BROKERS) -dest=$(DEST)

bench: ## Measure beside s5cmd, rclone, rsync and bare Kafka clients; takes RUNS and ONLY, such as receive,receive-memory,delta,secure
	deploy/testing/services/install.sh bench
	go run ./deploy/testing/bench -only=$(ONLY) -runs=$(RUNS)

simulate: ## Run the seeded simulation until stopped, or for SEEDS seeds
	go test ./worker/internal/simulation -run TestSeeds -timeout 0 -v -args -seeds=$(SEEDS)

simulate-mirror: ## The same for a mirror
	go test ./worker/internal/simulation -run TestMirrorSeeds -timeout 0 -v -args -mirror-seeds=$(SEEDS)

fuzz: ## Fuzz the decoders of records and manifests, verification, decryption and the ledger's commands, a minute each
	go test ./source/chunk -run '^$$' -fuzz '^FuzzDecode$$' -fuzztime 1m
	go test ./source/chunk -run '^$$' -fuzz '^FuzzDecodeHeartbeat$$' -fuzztime 1m
	go test ./source/chunk -run '^$$' -fuzz '^FuzzDecodeRecipe$$' -fuzztime 1m
	go test ./source/manifest -run '^$$' -fuzz '^FuzzRead$$' -fuzztime 1m
	go test ./source/envelope -run '^$$' -fuzz '^FuzzVerify$$' -fuzztime 1m -fuzzminimizetime 0
	go test ./source/envelope -run '^$$' -fuzz '^FuzzDecrypt$$' -fuzztime 1m -fuzzminimizetime 0
	go test ./source/envelope -run '^$$' -fuzz '^FuzzDecryptPayload$$' -fuzztime 1m -fuzzminimizetime 0
	go test ./source/envelope -run '^$$' -fuzz '^FuzzDecryptPlaintext$$' -fuzztime 1m -fuzzminimizetime 0
	go test ./coordinator/internal/ledger -run '^$$' -fuzz '^FuzzApply$$' -fuzztime 1m -fuzzminimizetime 0

services: ## Leave Apache Kafka and MinIO running, and print their settings as shell exports
	@deploy/testing/services/install.sh
	@go run ./deploy/testing/services/serve start

services-stop: ## End those two and remove their data
	@go run ./deploy/testing/services/serve stop

lint: ## Check formatting, go vet, golangci-lint, that the modules are tidy, and Python with ruff and mypy
	$(call tool,$(GOLANGCI_LINT))
	@unformatted=$$(go list -f '{{.Dir}}' ./... | tr '\n' '\0' | xargs -0 gofmt -l) || exit 1; \
	if [ -n "$$unformatted" ]; then echo "gofmt would change:"; echo "$$unformatted" | sort -u; exit 1; fi
	go vet -tags browser,helm,packages,upgrade ./...
	"$(TOOLS)/golangci-lint" run
	GOOS=windows go vet -tags wine ./deploy/testing/windows $(sort $(dir $(shell find ./cluster ./cmd ./source ./storage ./worker -name '*_windows.go')))
	go mod tidy -diff
	deploy/testing/services/install.sh python
	"$(PYTHON_TOOLS)/ruff" format --no-cache --diff deploy/senders
	"$(PYTHON_TOOLS)/ruff" check --no-cache deploy/senders
	cd deploy/senders && "$(PYTHON_TOOLS)/mypy" --cache-dir /dev/null

generate: ## Regenerate the protobuf code, the OpenAPI document and the reference of flags
	$(call tool,$(BUF))
	$(call tool,$(PROTOC_GEN_GO))
	$(call tool,$(PROTOC_GEN_CONNECT_GO))
	cd coordinator && PATH="$(TOOLS):$$PATH" "$(TOOLS)/buf" generate
	go test ./coordinator -run TestOpenAPIIsCurrent -update
	go test ./cmd/chunkline -run TestReferenceHasEveryFlag -update
