"""Has the host evaluate the CEL in the rule's config. wit/plugin.wit says how a schema marks the fields."""

import json
from typing import Any

from wit_world.imports import cel as host

from ._outcome import call_host


def evaluate(pointer: str, **variables: Any) -> Any:
    """The value of the expression at a JSON pointer into the config."""
    return json.loads(call_host(lambda: host.evaluate(pointer, json.dumps(variables))))


def expand(pointer: str, **variables: Any) -> Any:
    """A part of the config, with the templates that name `item` or `captured` expanded too."""
    return json.loads(call_host(lambda: host.expand(pointer, json.dumps(variables))))
