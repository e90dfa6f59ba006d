GO_BUILD := CGO_ENABLED=0 go build -trimpath

.PHONY: build
build:
	$(GO_BUILD) -o bin/ ./cmd/journald ./cmd/compact ./cmd/zj
