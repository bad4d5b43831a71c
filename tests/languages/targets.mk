# The projects of `epilogue new`. Included by the Makefile.

.PHONY: test-languages lint-languages

# The tests call with-languages themselves, since its Rust may not be the one that builds the host.
test-languages: build ## Build and run a plugin in each language, with its usual libraries, and follow the tutorial
	tests/languages/with-languages true
	$(WITH_BACKENDS) $(WITH_CONTROL_PLANE) $(CARGO) test --locked --test e2e -- --ignored languages::$(T)

lint-languages: build ## Lint and type-check the templates and helper layers
	tests/with-tools shellcheck shellcheck tests/languages/with-languages tests/languages/lint
	CARGO_TARGET_DIR="$(TARGET)/languages" tests/languages/with-languages tests/languages/lint "$(TARGET)/debug/epilogue"
