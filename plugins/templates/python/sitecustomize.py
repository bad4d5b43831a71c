"""Python runs this first. The SDK must be loaded before libraries such as boto3, to adapt them to the sandbox."""

import sys

if sys.platform == "wasi":
    import epilogue  # noqa: F401
