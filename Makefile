BIN := $(CURDIR)/.cache/bin
LINT_VERSION := 2.15.0

# Every build tag in the repository, so that lint sees every file.
TAGS := kafka,debezium,rabbitmq,interop,install,upgrade

# Never from the cache, which knows nothing of the servers and would hide a flaky test. "make lint" runs vet.
TEST := go test -count=1 -vet=off

# A module of its own, so that what it requires stays out of users' go.sum.
TOOLS := lab/tools
TEST_TOOLS := go -C $(TOOLS) test -count=1 -vet=off

SHORT_FLAG := $(if $(filter 1,$(SHORT)),-short)
KAFKA_PACKAGES := ./cmd/orders ./broker/kafka $(if $(SHORT_FLAG),,./app ./forwarder ./admin ./cmd/tailrace ./lab/servers)

.PHONY: help demo test test-postgresql test-kafka test-debezium test-rabbitmq test-interop test-install test-upgrade fuzz chaos lint api api-record bench dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-14s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

# Built and then executed, because `go run` would stand between Ctrl-C and the clean-up.
demo: ## Run the order service on private servers, until Ctrl-C
	@[ -n "$$TAILRACE_DATABASE_URL" ] || scripts/need postgresql
	go -C $(TOOLS) build -o "$(BIN)/demo" ./demo
	@exec "$(BIN)/demo"

test: ## Run the tests with the race detector, on PostgreSQL and an in-process Kafka
	@scripts/need postgresql pgbouncer promtool chromium cc
	$(TEST) -race -parallel 8 -timeout 20m ./...
	$(TEST_TOOLS) -race -parallel 8 -timeout 20m ./...

# With the flags of "make test", so that nothing is compiled again.
test-postgresql: ## Run the tests of the SQL on the oldest and the newest PostgreSQL
	@scripts/need pgbouncer cc
	for major in 14 18; do \
		scripts/with-postgresql $$major $(TEST) -race -parallel 8 ./internal/store ./migrations ./internal/housekeeping || exit; \
	done

# One package at a time, because each starts JVMs of its own.
test-kafka: ## Run the end-to-end tests on Apache Kafka (SHORT=1 leaves out the slow ones)
	@scripts/need postgresql pgbouncer java maven
	TAILRACE_TEST_KAFKA=apache $(TEST) -tags kafka -p 1 -parallel 4 -timeout 30m $(SHORT_FLAG) $(KAFKA_PACKAGES)

test-debezium: ## Run the order service through Debezium on Kafka Connect
	@scripts/need postgresql java maven
	TAILRACE_TEST_KAFKA=apache $(TEST_TOOLS) -tags debezium -timeout 30m $(SHORT_FLAG) ./suites/debezium/...

test-rabbitmq: ## Run the tests on RabbitMQ
	@scripts/need postgresql rabbitmq
	$(TEST) -tags rabbitmq -timeout 30m $(SHORT_FLAG) ./broker/amqp/...

test-interop: ## Run the NestJS and Spring examples, and Confluent's Python client, against Tailrace
	@scripts/need postgresql java maven node python
	TAILRACE_TEST_KAFKA=apache $(TEST_TOOLS) -tags interop -timeout 30m $(SHORT_FLAG) ./suites/interop/...

test-install: ## Install the CLI and the library outside the checkout, as a user would
	@scripts/need postgresql
	$(TEST_TOOLS) -tags install ./suites/install/...

test-upgrade: ## Upgrade from the last release under load, and run its examples (SHORT=1: one roll, no Apache Kafka)
	@scripts/need postgresql $(if $(SHORT_FLAG),,java maven)
	TAILRACE_TEST_KAFKA=$(if $(SHORT_FLAG),,apache) $(TEST_TOOLS) -tags upgrade -parallel 4 -timeout 30m $(SHORT_FLAG) ./suites/lastrelease

fuzz: ## Fuzz each parser in turn (FUZZTIME=1m for longer than 5s each)
	@scripts/fuzz

chaos: ## Inject faults into real processes and check the whole history (ARGS="..." passes flags)
	@scripts/need postgresql java maven
	go -C $(TOOLS) build -o "$(BIN)/chaos" ./chaos
	@exec "$(BIN)/chaos" $(ARGS)

dist: ## Build the CLI's archives for Linux and macOS into dist/
	scripts/dist

lint: ## Run go vet and golangci-lint in both modules
	@"$(BIN)/golangci-lint" version 2>/dev/null | grep -qF ' $(LINT_VERSION) ' || { \
		echo "Building golangci-lint $(LINT_VERSION), once; this takes a few minutes."; \
		GOBIN="$(BIN)" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(LINT_VERSION); }
	go vet -tags "$(TAGS)" ./...
	"$(BIN)/golangci-lint" run --build-tags "$(TAGS)" ./...
	go -C $(TOOLS) vet -tags "$(TAGS)" ./...
	cd $(TOOLS) && "$(BIN)/golangci-lint" run --build-tags "$(TAGS)" ./...

api: ## Fail on a change that breaks what the manual shows
	@scripts/api

api-record: ## Record the API that the manual shows, and the CLI's surface
	@scripts/api record
	$(TEST) ./cmd/tailrace -run Disappears -record

bench: ## Run the benchmarks (ARGS="..." passes flags)
	@scripts/need postgresql
	go -C $(TOOLS) build -o "$(BIN)/bench" ./bench
	@exec "$(BIN)/bench" $(ARGS)
