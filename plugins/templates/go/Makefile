NAME := my-plugin
EPILOGUE ?= epilogue
GO := GOOS=wasip1 GOARCH=wasm go

.PHONY: test lint tools

# Go decides what to build again.
$(NAME).wasm: tools
	$(GO) build -buildmode=c-shared -trimpath -o $@ .

test: $(NAME).wasm
	@command -v $(EPILOGUE) >/dev/null || { echo "epilogue is not on your PATH. Add it, or run: make test EPILOGUE=/path/to/epilogue" >&2; exit 1; }
	$(EPILOGUE) test .

lint: tools
	@! gofmt -l . | sed 's/$$/ needs gofmt/' | grep .
	$(GO) vet ./... epilogue.dev/epilogue/...

tools:
	@command -v go >/dev/null || { echo "This plugin needs Go 1.24 or later: https://go.dev/dl" >&2; exit 1; }
