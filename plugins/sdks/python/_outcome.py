"""How an attempt ends, and the errors that end it early."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta
from enum import Enum, auto
from typing import TypeVar

from componentize_py_types import Err

T = TypeVar("T")


@dataclass(frozen=True)
class Done:
    """The cleanup is finished, and the object may go. The note goes to the log."""

    note: str | None = None


@dataclass(frozen=True)
class Wait:
    """Work is under way, or blocked by something that will pass. This is not an error."""

    delay: timedelta
    reason: str


class Retry(Exception):
    """A failure that may pass. The host backs off. Raise it or return it."""

    def __init__(self, reason: str, not_before: timedelta | None = None) -> None:
        super().__init__(reason)
        self.not_before = not_before


class Stalled(Exception):
    """A failure that needs a person. Raise it or return it."""


Outcome = Done | Wait | Retry | Stalled


class ConfigError(Exception):
    """What is wrong with a config. The host finds the line from `pointer`, such as `/url`."""

    def __init__(self, pointer: str, message: str) -> None:
        super().__init__(f"config{pointer}: {message}")
        self.pointer = pointer
        self.message = message


class ErrorKind(Enum):
    """Why a call to the host failed; wit/plugin.wit explains each."""

    DENIED = auto()
    INVALID = auto()
    UNAVAILABLE = auto()
    TOO_LARGE = auto()
    UNKNOWN_KIND = auto()
    API = auto()
    OTHER = auto()


class CallError(Exception):
    """A failed call to the host. Uncaught, it stalls if trying again cannot help, and is retried otherwise."""

    def __init__(self, kind: ErrorKind, status: int | None, message: str) -> None:
        super().__init__(message)
        self.kind = kind
        self.status = status

    @property
    def needs_a_person(self) -> bool:
        return self.kind in (ErrorKind.DENIED, ErrorKind.INVALID, ErrorKind.TOO_LARGE)


class SqlError(Exception):
    """A database has refused a statement. Uncaught, it is retried if it may pass, and stalls otherwise."""

    def __init__(self, sqlstate: str, message: str, may_pass: bool) -> None:
        super().__init__(f"{message} (SQLSTATE {sqlstate})")
        self.sqlstate = sqlstate
        self.needs_a_person = not may_pass


def call_host(call: Callable[[], T]) -> T:
    try:
        return call()
    except Err as failed:
        error = failed.value
    raise CallError(ErrorKind[error.kind.name], error.status, error.message)


def milliseconds(span: timedelta) -> int:
    """Within the contract's narrowest integer."""
    return min(max(span // timedelta(milliseconds=1), 0), 2**32 - 1)
