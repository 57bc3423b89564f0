# Programs that the machine lacks are installed by .ci/install and linked here.
export PATH := $(PATH):$(CURDIR)/.tools/bin

NPM_INSTALL := PATH="$(CURDIR)/.tools/node24/bin:$$PATH" npm install --no-package-lock --no-audit --no-fund

.PHONY: dev demo test suites precompile race soak faults fuzz lint bench build tools

# A local PostgreSQL, Temporal and worker, with their data in .canaryq.
dev demo: build
	@.ci/install postgresql temporal
	@exec bin/canaryq $@

build:
	go build -o bin/canaryq ./cmd/canaryq

tools:
	@.ci/install postgresql temporal pgbouncer prometheus alertmanager python3 node24 chromium golangci-lint workflowcheck

# Every step takes the same flags, so that the dependencies compile only once.
test suites precompile race lint: export GOFLAGS += -trimpath -gcflags=all=-dwarf=false
GO_TEST := test -vet=off -count=1 -parallel 8

# The first step compiles every dependency. The linters, and the compiling of the last suites, then use
# the time that the tests spend waiting.
test: tools
	go vet ./...
	nice -n 19 $(MAKE) precompile lint & lint=$$!; $(MAKE) suites; suites=$$?; wait $$lint && exit $$suites

# The race detector triples the cost of a test. `make test` has it on the engine, and `make race` on everything.
# The end-to-end tests have leases to keep, so they run alone. They mostly wait, so more of them run at once.
# The console's tests wait longest among the rest, so they start first.
suites:
	go $(GO_TEST) -p 4 ./internal/server ./internal/store $$(go list ./... | grep -v /internal/e2e)
	go $(GO_TEST) -parallel 14 ./internal/e2e
	go $(GO_TEST) -race ./internal/engine/...
	go -C bench $(GO_TEST) ./...

precompile:
	go $(GO_TEST) -run NONE -race ./internal/engine/... >/dev/null
	go -C bench $(GO_TEST) -run NONE ./... >/dev/null

race: tools
	go $(GO_TEST) -race $$(go list ./... | grep -v /internal/e2e)
	go $(GO_TEST) -race -timeout 20m ./internal/e2e

# What takes too long for every run: many faults, large tables, and other queue libraries under a watcher.
soak: race faults fuzz
	@.ci/install postgresql temporal node24 delayed-job laravel
	cd bench/testdata/libraries && $(NPM_INSTALL)
	go test -count=1 -v -timeout 30m -run ManyQueues ./internal/e2e -queues 300
	go -C bench test -count=1 -parallel 3 -run TestWatching . -libraries
	go test -count=1 -v -timeout 30m -run TestAPollReadsLittle ./internal/adopt -backlog 1000000
	go test -count=1 -run TestGeneratedTables ./internal/adopt -tables 400
	go test -count=1 -timeout 30m -run Histories ./internal/store -histories 1000

# 2,000 faults over eight seeds, four at a time, which takes two cores 40 minutes or more. Even seeds
# run on the PostgreSQL in OTHER_POSTGRES_BIN, if that is set. The logs are in bin/faults.
faults:
	@.ci/install postgresql temporal
	go test -c -o bin/faults/e2e.test ./internal/e2e
	@$(MAKE) -f .ci/faults.mk -j 4 -k; status=$$?; grep -E 'faults on|repeats|^(PASS|FAIL)' bin/faults/*.log; exit $$status

# `make test` tries each target on a few hundred inputs. This searches further.
fuzz:
	@grep -r --include='*_test.go' -o '^func Fuzz[A-Za-z0-9]*' . | sed 's/:func / /' | while read -r file target; do \
		go test -run NONE -fuzz "^$$target\$$" -fuzztime 20s "$$(dirname "$$file")" </dev/null || exit; \
	done

lint:
	@.ci/install golangci-lint workflowcheck
	for module in . bench examples/gorm; do \
		(cd $$module && go vet ./... && "$(CURDIR)/.tools/bin/golangci-lint" run --allow-parallel-runners ./...) || exit; \
	done
	.tools/bin/workflowcheck ./...

bench:
	@.ci/install postgresql temporal node24
	cd bench/graphileworker && $(NPM_INSTALL)
	cd bench && go run . $(CASES)

# Two installs at once would trip over each other.
.NOTPARALLEL:
