"""Joins a plugin's functions to the contract's exports."""

import json
import logging
import traceback
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

from componentize_py_types import Err
from wit_world import exports
from wit_world.exports import guest
from wit_world.imports import log

from ._compat.hints import causes, hint_for
from ._compat.wire import NoReplyError
from ._outcome import CallError, ConfigError, Done, Outcome, Retry, SqlError, Stalled, Wait, milliseconds
from ._schema import schema_of
from ._target import Target, current_target

Config = TypeVar("Config")


@dataclass(frozen=True)
class KubernetesNeed:
    """Verbs on a resource, named as in RBAC."""

    api_group: str
    resource: str
    verbs: Sequence[str]


@dataclass(frozen=True)
class Needs:
    """The access that a plugin needs under every config. A rule that grants less does not load."""

    http: bool = False
    kubernetes: Sequence[KubernetesNeed] = ()
    sql: bool = False
    tcp: bool = False


def plugin(
    *,
    name: str,
    version: str,
    config: type[Config],
    cleanup: Callable[[Target, Config], Outcome],
    description: str = "",
    needs: Needs | None = None,
    check: Callable[[Config], None] | None = None,
    config_schema: Mapping[str, Any] | None = None,
) -> type[exports.Guest]:
    """Makes the class that the plugin's module must call `Guest`.

    `config` is a TypedDict, from which the schema is derived unless `config_schema` gives it.
    `check` raises ConfigError when a rule loads; its strings still hold their `{{ }}` templates.
    `cleanup` runs at least once and may be stopped at any point, so what is already gone is success.
    """
    needs = needs or Needs()
    resources = [{"apiGroup": n.api_group, "resource": n.resource, "verbs": list(n.verbs)} for n in needs.kubernetes]
    described = json.dumps(
        {
            "name": name,
            "version": version,
            "description": description,
            "configSchema": schema_of(config) if config_schema is None else dict(config_schema),
            "needs": {"http": needs.http, "sql": needs.sql, "tcp": needs.tcp, "kubernetes": resources},
        }
    )

    class Guest(exports.Guest):
        def describe(self) -> str:
            return described

        def check(self, config: str) -> None:
            _log_to_host()
            try:
                if check:
                    check(json.loads(config))
            except ConfigError as error:
                refusal = guest.ConfigError(error.pointer, error.message)
            except Exception as error:
                refusal = guest.ConfigError("", _uncaught(error))
            else:
                return
            raise Err(refusal)

        def cleanup(self, config: str) -> guest.Outcome:
            _log_to_host()
            try:
                return _lower(cleanup(current_target(), json.loads(config)))
            except BaseException as error:
                return _lower(_outcome_of(error))

    return Guest


def _outcome_of(error: BaseException) -> Outcome:
    if isinstance(error, Retry | Stalled):
        return error
    if isinstance(error, CallError | SqlError):
        return Stalled(str(error)) if error.needs_a_person else Retry(str(error))
    if isinstance(error, ConfigError):
        return Stalled(str(error))
    # An HTTP client wraps the host's error in its own.
    unanswered = next((cause for cause in causes(error) if isinstance(cause, NoReplyError)), None)
    return _outcome_of(unanswered.call) if unanswered else Retry(_uncaught(error))


def _lower(outcome: object) -> guest.Outcome:
    match outcome:
        case Done(note):
            return guest.Outcome_Done(None if note is None else str(note))
        case Wait(delay, reason):
            return guest.Outcome_Wait(guest.Waiting(milliseconds(delay), str(reason)))
        case Retry(not_before=span):
            return guest.Outcome_Retry(guest.Failure(str(outcome), None if span is None else milliseconds(span)))
        case Stalled():
            return guest.Outcome_Stalled(str(outcome))
    return guest.Outcome_Stalled("the cleanup returned no outcome; return Done() when it is finished")


def _uncaught(error: BaseException) -> str:
    # Formatting a traceback would import modules and read sources, and a plugin has no files.
    frames = [
        f"{frame.f_code.co_name} ({frame.f_code.co_filename.rpartition('/')[2]}:{line})"
        for frame, line in traceback.walk_tb(error.__traceback__)
    ]
    reason = f"uncaught {type(error).__name__}: {error}{hint_for(error)}"
    log.write(log.Level.ERROR, f"{reason}; traceback: {' <- '.join(reversed(frames[1:]))}")
    return reason


class _HostHandler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        levels = [(logging.ERROR, log.Level.ERROR), (logging.WARNING, log.Level.WARN), (logging.INFO, log.Level.INFO)]
        level = next((level for least, level in levels if record.levelno >= least), log.Level.DEBUG)
        error = record.exc_info[1] if record.exc_info else None
        log.write(level, record.getMessage() + (f": {error!r}" if error else ""))


def _log_to_host() -> None:
    # Not on import, which happens during the build, where there is no host.
    logging.basicConfig(handlers=[_HostHandler()], level=logging.DEBUG, force=True)
