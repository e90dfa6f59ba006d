# One set of build settings everywhere, so that every target shares Go's build cache.
export CGO_ENABLED := 0

PYTHON ?= $(shell scripts/find-python)
VERSION ?= $(shell sed -n 's/^version = "\(.*\)"/\1/p' pyproject.toml)
LDFLAGS = -X github.com/zarrjournal/zarrjournal/internal/commands/cli.version=$(VERSION)
# The three commands are one program, which goes by the name that it is called with.
OTHER_NAMES = ln -sf zj $(1)/journald && ln -sf zj $(1)/compact
VENV = .venv/bin
export PATH := $(CURDIR)/.tools/linters/bin:$(PATH)

# FULL=1 adds the tests that need object stores, a browser or real NFS: see scripts/install-*.
ifdef FULL
GO_TAGS = -tags cloud
else
PYTEST_MARKS = -m "not servers"
endif

.PHONY: build demo test test-go test-race test-python test-oldest soak lint bench generate dist

build:
	go build -ldflags "$(LDFLAGS)" -o bin/ ./cmd/zj
	$(call OTHER_NAMES,bin)

demo:
	go run ./examples/demo

.venv/dev .venv/bench: .venv/%: pyproject.toml
	test -x $(VENV)/python || $(PYTHON) -m venv .venv
	$(VENV)/python -m pip install --quiet --editable ".[$*]"
	touch $@

test: test-python test-go test-race

# Go's test cache cannot see that the commands which some tests run have changed. Vetting is left to `make lint`.
GO_TEST = go test -count=1 -timeout=30m -vet=off

test-go: build .venv/dev
	$(GO_TEST) $(GO_TAGS) ./...

# The race detector needs cgo, and so a C compiler. It is slow, so -short has the tests try fewer cases, and
# only the drivers for buckets meet real servers.
test-race: build .venv/dev
	CGO_ENABLED=1 FULL= $(GO_TEST) -race -short ./...
ifdef FULL
	CGO_ENABLED=1 $(GO_TEST) -race -short $(GO_TAGS) ./storage/cloud
endif

test-python: build .venv/dev
	$(VENV)/pytest -q $(PYTEST_MARKS)

# The tests of what rests on other Python packages, on the oldest releases of those that are allowed.
test-oldest: build .venv-oldest/ready
	.venv-oldest/bin/pytest -q python/tests/arrays python/tests/connection python/tests/hook python/tests/writers

.venv-oldest/ready: pyproject.toml python/oldest.txt
	test -x .venv-oldest/bin/python || $(PYTHON) -m venv .venv-oldest
	.venv-oldest/bin/python -m pip install --quiet --constraint python/oldest.txt --editable ".[anndata,xarray]" \
		cftime hypothesis pytest pytest-asyncio
	touch $@

# Its last step adds NFSv3 and GlusterFS to the real clusters, and is skipped without root.
soak: build .venv/dev
	ZJ_SOAK=1 go test -count=1 -timeout=3h -v ./tests/simulation ./tests/faults | grep -Ev '^ *(=== |--- PASS)|^PASS$$' > soak.log; \
	cat soak.log; ! grep -q FAIL soak.log
	ZJ_SOAK=1 $(VENV)/pytest -q python/tests/history/test_all_together.py
	test "$$(id -u)" != 0 || scripts/install-system-tools glusterfs-server glusterfs-client
	ZJ_SOAK=1 $(VENV)/pytest -q -rP python/tests/cluster/test_real_clusters.py

# golangci-lint's cache holds absolute paths, so checkouts must not share it.
lint: .venv/dev .venv/bench
	GOLANGCI_LINT_CACHE=$(CURDIR)/.tools/lint-cache golangci-lint run --allow-parallel-runners --build-tags cloud
	buf lint
	$(VENV)/ruff check
	$(VENV)/ruff format --check
	$(VENV)/mypy

bench: build .venv/bench
	$(VENV)/python bench/compare.py
	$(VENV)/python bench/everyday.py
	$(VENV)/python bench/everyday.py --bucket
	$(VENV)/python bench/pyramids.py
	$(VENV)/python bench/sizes.py
	$(VENV)/python bench/daily.py
	$(VENV)/python bench/upserts.py
	$(VENV)/python bench/tiles.py
	$(VENV)/python bench/rechunk.py
	go run ./bench/owner

# After a change to proto/. Needs buf, protoc-gen-go and protoc-gen-go-grpc on the path.
generate: .venv/dev
	buf generate
	$(VENV)/python python/generate_protos.py

dist: .venv/dev
	for target in linux/amd64 linux/arm64 darwin/amd64 darwin/arm64; do \
		folder=dist/$${target%/*}-$${target#*/}; \
		GOOS=$${target%/*} GOARCH=$${target#*/} go build -trimpath -ldflags "-s -w $(LDFLAGS)" -o $$folder/ ./cmd/zj && \
			$(call OTHER_NAMES,$$folder) || exit; \
	done
	GOFLAGS=-trimpath $(VENV)/python -m build --wheel --outdir dist
