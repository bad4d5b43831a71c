NAME := my-plugin
EPILOGUE ?= epilogue
# For a plugin that exports an inventory: epilogue:inventory/plugin-with-inventory@0.1.0
WORLD := plugin
BIN := node_modules/.bin

# The build may read any file of the project, and not only its code.
EDITED := $(shell find . \( -name '.?*' -o -name node_modules -o -path ./cases -o -path ./rule.yaml \) -prune -o -type f -newer $(NAME).wasm -print 2>/dev/null)

.PHONY: test lint edited
.DELETE_ON_ERROR:

$(NAME).wasm: $(if $(EDITED),edited) node_modules/.installed .bindings
	$(BIN)/jco componentize SOURCE_FILE --bundle --bundle-config rolldown.config.js --wit wit --world-name $(WORLD) --out $@

test: $(NAME).wasm
	@command -v $(EPILOGUE) >/dev/null || { echo "epilogue is not on your PATH. Add it, or run: make test EPILOGUE=/path/to/epilogue" >&2; exit 1; }
	$(EPILOGUE) test .

lint: .bindings
	$(BIN)/oxlint --deny-warnings --ignore-pattern node_modules --ignore-pattern .bindings
	$(BIN)/tsc --project $(wildcard [jt]sconfig.json)

# The contract's types, for editors and tsc.
.bindings: Makefile wit/plugin.wit node_modules/.installed
	rm -rf $@
	$(BIN)/jco guest-types wit --quiet --out-dir $@

node_modules/.installed: package.json
	@command -v npm >/dev/null && node -e 'const [major, minor] = process.versions.node.split("."); process.exit(major * 100 + +minor < 2019 ? 1 : 0)' || { echo "This plugin needs Node.js 20.19 or later, with npm: https://nodejs.org" >&2; exit 1; }
	npm install --include=dev --no-audit --no-fund
	@touch $@
