NAME := my-plugin
EPILOGUE ?= epilogue
GO := GOOS=wasip1 GOARCH=wasm go
# The SDK connects http.DefaultClient to the host, unless nothing else uses net/http, which adds megabytes.
TAGS = $$($(GO) list -tags epilogue_nohttp -deps . | grep -qx net/http || echo epilogue_nohttp)

.PHONY: test lint tools

# Go decides what to build again.
$(NAME).wasm: tools
	$(GO) build -buildmode=c-shared -trimpath -tags "$(TAGS)" -o $@ .

test: $(NAME).wasm
	@command -v $(EPILOGUE) >/dev/null || { echo "epilogue is not on your PATH. Add it, or run: make test EPILOGUE=/path/to/epilogue" >&2; exit 1; }
	$(EPILOGUE) test .

lint: tools
	@! gofmt -l . | sed 's/$$/ needs gofmt/' | grep .
	$(GO) vet ./... epilogue.dev/epilogue/...

tools:
	@command -v go >/dev/null || { echo "This plugin needs Go 1.24 or later: https://go.dev/dl" >&2; exit 1; }
