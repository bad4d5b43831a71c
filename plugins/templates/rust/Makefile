NAME := my-plugin
EPILOGUE ?= epilogue
CARGO_TARGET_DIR ?= target
FLAGS := --target wasm32-unknown-unknown --target-dir "$(CARGO_TARGET_DIR)"

.PHONY: test lint tools

# Cargo decides what to build again.
$(NAME).wasm: tools
	cargo build --release $(FLAGS)
	cp "$(CARGO_TARGET_DIR)/wasm32-unknown-unknown/release/$(subst -,_,$(NAME)).wasm" $@

test: $(NAME).wasm
	@command -v $(EPILOGUE) >/dev/null || { echo "epilogue is not on your PATH. Add it, or run: make test EPILOGUE=/path/to/epilogue" >&2; exit 1; }
	$(EPILOGUE) test .

lint: tools
	cargo fmt --check -p $(NAME)
	cargo clippy $(FLAGS) -- -D warnings

tools:
	@command -v cargo >/dev/null || { echo "This plugin needs Rust 1.95 or later: https://rustup.rs" >&2; exit 1; }
	@test -d "$$(rustc --print target-libdir --target wasm32-unknown-unknown)" || { echo "Rust lacks its WebAssembly target. Run: rustup target add wasm32-unknown-unknown" >&2; exit 1; }
