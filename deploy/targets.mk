IMAGE ?= localhost/epilogue:$(VERSION)
# Set this to build the image from a binary that is already there.
IMAGE_BINARY ?=

TEST_IMAGE ?= localhost/epilogue:test
WITH_INSTALL_TOOLS := tests/install/with-install-tools

.PHONY: image test-install image-binary

image: image-binary plugins ## Build the container image, named IMAGE
	deploy/image/build "$(or $(IMAGE_BINARY),$(TARGET)/release/epilogue)" "$(TARGET)/plugins" "$(IMAGE)"

test-install: image-binary build ## Test the image, the chart, the alerts and pulls from a registry
	BUILDER=podman $(WITH_INSTALL_TOOLS) deploy/image/build "$(or $(IMAGE_BINARY),$(TARGET)/release/epilogue)" "$(TARGET)/plugins" "$(TEST_IMAGE)"
	EPILOGUE_TEST_IMAGE="$(TEST_IMAGE)" EPILOGUE_TEST_IMAGE_BINARY="$(abspath $(IMAGE_BINARY))" $(WITH_INSTALL_TOOLS) $(WITH_CONTROL_PLANE) $(CARGO) test --locked --test e2e -- --ignored install::$(T)

image-binary:
	$(if $(IMAGE_BINARY),,$(CARGO) build --locked --release -p epilogue)
