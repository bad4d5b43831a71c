"""PostgreSQL and MySQL, over the connections in the rule's `allow.sql`. The host logs in."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from wit_world.imports import sql as host

from ._outcome import SqlError, call_host


@dataclass(frozen=True)
class Rows:
    """What a query returns. `count` is the rows returned, or else changed."""

    columns: list[str]
    rows: list[list[Any]]
    count: int


def execute(
    connection: str, statement: str, parameters: Sequence[Any] = (), identifiers: Mapping[str, str] | None = None
) -> int:
    """Runs a statement, and returns how many rows it returned or changed. Raises SqlError if the server refuses it.

    `parameters` are for `$1` (PostgreSQL) or `?` (MySQL). `identifiers` are for `{key}`, and the host quotes them.
    """
    return _run(connection, statement, parameters, identifiers, count_only=True).count


def query(
    connection: str, statement: str, parameters: Sequence[Any] = (), identifiers: Mapping[str, str] | None = None
) -> Rows:
    """Like `execute`, and returns up to 8 MiB of rows."""
    return _run(connection, statement, parameters, identifiers, count_only=False)


def _run(
    connection: str, statement: str, parameters: Sequence[Any], identifiers: Mapping[str, str] | None, count_only: bool
) -> Rows:
    options = {"parameters": list(parameters), "identifiers": dict(identifiers or {}), "countOnly": count_only}
    reply = json.loads(call_host(lambda: host.run(connection, statement, json.dumps(options))))
    if error := reply.get("error"):
        raise SqlError(error["sqlstate"], error["message"], error["mayPass"])
    return Rows(reply["columns"], reply["rows"], reply["count"])
