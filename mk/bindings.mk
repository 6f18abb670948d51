# The Rust and Go bindings. They find the build folder as they would an installed library.

BINDINGS_BUILD := $(abspath $(BUILD))/bindings
FIND_LIBRARY := PKG_CONFIG_PATH='$(abspath $(dir $(PC_FILE)))'
IN_RUST := cd bindings/rust && $(FIND_LIBRARY) CARGO_TARGET_DIR='$(BINDINGS_BUILD)/rust' \
  CARGO_INCREMENTAL=0 CARGO_PROFILE_DEV_DEBUG=false
# Go's cache does not see a change to the header, but does see one to the flags.
IN_GO = cd bindings/go && $(FIND_LIBRARY) GOCACHE='$(BINDINGS_BUILD)/go' GOFLAGS=-buildvcs=false \
  CGO_CFLAGS='-DHEADER_SUM=$(firstword $(shell cksum include/gpuann.h))'

.PHONY: test-bindings test-rust test-go lint-bindings lint-rust lint-go
test-bindings: test-rust test-go
lint-bindings: lint-rust lint-go

test-rust: library
	@$(IN_RUST) cargo test --quiet
	@$(IN_RUST) cargo run --quiet --example quickstart

test-go: library
	@$(IN_GO) go test -count=1 -timeout=2m .
	@$(IN_GO) go run ./examples/quickstart

lint-rust: descriptions
	@$(IN_RUST) cargo fmt --check
	@$(IN_RUST) cargo clippy --quiet --all-targets -- --deny warnings

lint-go: descriptions
	@! gofmt -d bindings/go | grep .
	@$(IN_GO) go vet ./...
