"""The optional export that lists the outside resources which exist, for `epilogue leaks`."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world import exports

from ._outcome import CallError, Retry, SqlError, Stalled
from ._plugin import _log_to_host, _uncaught
from ._schema import schema_of

Config = TypeVar("Config")


@dataclass(frozen=True)
class Page:
    """Some of the ids, and where to go on unless it is the last page."""

    ids: Sequence[str]
    next: str | None = None


def inventory(
    *,
    config: type[Config],
    list_page: Callable[[Config, str], Page],
    config_schema: Mapping[str, Any] | None = None,
) -> type:
    """Makes the class that the plugin's module must call `Inventory`. Set WORLD in the Makefile too.

    `config` is a TypedDict for the rule's `resource.inventory`.
    `list_page` runs in a fresh instance each time, and gets the last page's `next`, which is empty at first.
    """
    schema = json.dumps(schema_of(config) if config_schema is None else dict(config_schema))

    class Methods:
        def config_schema(self) -> str:
            return schema

        def list_page(self, config: str, cursor: str) -> str:
            _log_to_host()
            try:
                page = list_page(json.loads(config), cursor)
                return json.dumps({"ids": list(page.ids), "next": page.next})
            except (CallError, Retry, SqlError, Stalled) as error:
                reason = str(error)
            except Exception as error:
                reason = _uncaught(error)
            raise Err(reason)

    # Only the world with an inventory has that base.
    return type("Inventory", (Methods, getattr(exports, "Inventory", object)), {})
