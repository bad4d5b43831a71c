TARGET := $(abspath $(or $(CARGO_TARGET_DIR),target))
VERSION := $(shell sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
RELEASE := epilogue-$(VERSION)-$(shell uname -s | tr A-Z a-z)-$(shell uname -m)

PLUGINS := $(filter-out sdk,$(patsubst plugins/%/Cargo.toml,%,$(wildcard plugins/*/Cargo.toml)))
TEST_GUESTS := $(notdir $(wildcard tests/guests/*))

CARGO := tests/with-tools rust cargo
WASM_CARGO := tests/with-tools wasm32 cargo
WITH_CONTROL_PLANE := tests/with-tools control-plane
WITH_BACKENDS := tests/backends/with-backends

# Guests get a target folder of their own, because another toolchain may build them.
WASM_FLAGS := --locked --target wasm32-unknown-unknown --target-dir "$(TARGET)/wasm"

# What the copies in host/prebuilt are built from.
PLUGIN_FOLDERS := $(addprefix plugins/,sdk $(PLUGINS))
PLUGIN_SOURCES = $(sort $(shell find $(PLUGIN_FOLDERS) -name '[!.]*.rs' -o -name Cargo.toml))
SOURCES_CHECKSUM = cat $(PLUGIN_SOURCES) | cksum

# $(call guests,PACKAGES,FOLDER) builds each package as FOLDER/PACKAGE.wasm.
define guests
	$(WASM_CARGO) build $(WASM_FLAGS) --profile plugin $(addprefix -p ,$(1))
	@rm -rf "$(2)" && mkdir -p "$(2)"
	@$(foreach name,$(1),cp "$(TARGET)/wasm/wasm32-unknown-unknown/plugin/$(subst -,_,$(name)).wasm" "$(2)/$(name).wasm" &&) true
endef

.PHONY: help demo demo-preview dev test test-backends test-flink test-scale chaos crash bench lint dist build plugins prebuilt test-guests
.NOTPARALLEL:

# Most tests spend their time waiting for a timer.
export RUST_TEST_THREADS ?= 5

help: ## List these targets
	@sed -n 's/^\([a-z-]*\):.*## \(.*\)/\1 \2/p' $(MAKEFILE_LIST) | while read -r name text; do printf '  make %-14s %s\n' "$$name" "$$text"; done

demo: build ## Watch a deletion on a local control plane
	@$(WITH_CONTROL_PLANE) "$(TARGET)/debug/examples/demo"

demo-preview: build ## Watch a namespace take its bucket and its database along
	@$(WITH_BACKENDS) $(WITH_CONTROL_PLANE) "$(TARGET)/debug/examples/preview"

dev: build ## Run a local control plane and the host until Ctrl-C
	@$(WITH_CONTROL_PLANE) "$(TARGET)/debug/examples/dev"

test: build ## Run every test, or those that match T=NAME
	$(WITH_CONTROL_PLANE) $(CARGO) test --locked --no-fail-fast -- $(T)

test-backends: build ## Run the tests against real buckets, databases and APIs
	$(WITH_BACKENDS) $(WITH_CONTROL_PLANE) $(CARGO) test --locked --test e2e -- --ignored --test-threads 3 backends::$(T)

test-flink: build ## Run the tests that need a real Flink
	tests/flink/with-flink $(WITH_CONTROL_PLANE) $(CARGO) test --locked --test e2e -- --ignored flink_job

test-scale: build ## Run the test among 5,000 large objects
	$(WITH_CONTROL_PLANE) $(CARGO) test --locked --test e2e -- --ignored --nocapture scale::

chaos: build ## Check the promises while everything fails; CHAOS=--help lists the options
	@$(WITH_CONTROL_PLANE) "$(TARGET)/debug/examples/chaos" $(CHAOS)

crash: build ## Kill the host at each write of ten flows; CRASH=--help lists the options
	@$(WITH_CONTROL_PLANE) "$(TARGET)/debug/examples/crash" $(CRASH)

bench: plugins test-guests ## Measure against the peers; BENCH=--help lists the workloads
	$(CARGO) build --locked --release -p epilogue --bins --examples
	$(CARGO) build --locked --profile peers -p epilogue-peers -p epilogue-bench
	@$(WITH_BACKENDS) tests/bench/with-peers $(WITH_CONTROL_PLANE) "$(TARGET)/peers/bench" $(BENCH)

lint: ## Run rustfmt and clippy, and check that host/prebuilt is up to date
	@test "$$($(SOURCES_CHECKSUM))" = "$$(cat host/prebuilt/sources.cksum)" || { echo "A bundled plugin or the Rust SDK has changed. Run: make prebuilt" >&2; exit 1; }
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(WASM_CARGO) clippy $(WASM_FLAGS) $(addprefix -p ,$(PLUGINS) $(TEST_GUESTS)) -- -D warnings

dist: plugins ## Build the release layout and its tarball in dist/
	$(CARGO) build --locked --release -p epilogue
	rm -rf dist
	mkdir -p dist/bin dist/share/epilogue/examples dist/share/doc/epilogue
	cp "$(TARGET)/release/epilogue" dist/bin/
	cp -R "$(TARGET)/plugins" wit dist/share/epilogue/
	cp plugins/*/*.yaml dist/share/epilogue/examples/
	cp LICENSE dist/share/doc/epilogue/
	mkdir dist/$(RELEASE) && cp -R dist/bin dist/share dist/$(RELEASE)/
	tar -C dist -czf dist/$(RELEASE).tar.gz $(RELEASE) && rm -r dist/$(RELEASE)

include deploy/targets.mk

plugins: ## Build the bundled plugins in target/plugins
	$(call guests,$(PLUGINS),$(TARGET)/plugins)
	@! find "$(TARGET)/plugins" -name '*.wasm' -size +499999c | sed 's/$$/ is over 500 KB, and would leave its rules little room in a ConfigMap/' | grep .

# Panic messages would name the builder's own folders. Other flags mean another build, so it has a folder of its own.
prebuilt: ## Rebuild the copies of the bundled plugins that go into the binary
	$(WASM_CARGO) fetch --locked
	RUSTFLAGS="$$(printf ' --remap-path-prefix=%s=crates' "$${CARGO_HOME:-$$HOME/.cargo}"/registry/src/*)" $(MAKE) plugins TARGET="$(TARGET)/prebuilt"
	rm -f host/prebuilt/*.wasm
	install -m 644 "$(TARGET)"/prebuilt/plugins/*.wasm host/prebuilt/
	@$(SOURCES_CHECKSUM) >host/prebuilt/sources.cksum

test-guests:
	$(call guests,$(TEST_GUESTS),$(TARGET)/test-guests)

build: plugins test-guests
	$(CARGO) build --locked --bins --examples

include tests/languages/targets.mk
