"""The attempt that is running."""

import json
from dataclasses import dataclass
from typing import Any, Literal

from wit_world.imports import attempt

from ._outcome import call_host


@dataclass(frozen=True)
class Checkpoint:
    """What an earlier attempt saved. If it is `restored`, anyone who may edit the object could have written it."""

    value: Any
    restored: bool


@dataclass(frozen=True)
class Target:
    """The object to clean up after, and the attempt at it."""

    api_version: str
    kind: str
    namespace: str | None
    name: str
    uid: str
    rule: str
    cause: Literal["deleted", "retired"]
    attempt: int

    def object(self) -> dict[str, Any]:
        """The whole object, as read at the start of this attempt."""
        whole: dict[str, Any] = json.loads(attempt.object())
        return whole

    def retry_requested(self) -> bool:
        """Whether a person has run `epilogue retry` since the last attempt."""
        return attempt.retry_requested()

    def checkpoint(self) -> Checkpoint | None:
        """The last checkpoint, unless it is not JSON. It is never proof that work was done."""
        saved = attempt.checkpoint()
        try:
            return Checkpoint(json.loads(saved.value), saved.restored) if saved else None
        except ValueError:
            return None

    def save_checkpoint(self, value: Any) -> None:
        """Keeps up to 4 KiB of JSON for later attempts. It is stored when this attempt ends."""
        call_host(lambda: attempt.save_checkpoint(json.dumps(value)))

    def memo(self) -> Any:
        """The last memo since the host started, or None."""
        return json.loads(attempt.memo() or "null")

    def save_memo(self, value: Any) -> None:
        """Keeps up to 16 KiB of JSON for later attempts, in the host's memory alone, where nobody can forge it."""
        call_host(lambda: attempt.save_memo(json.dumps(value)))


def current_target() -> Target:
    names = attempt.target()
    return Target(
        api_version=names.api_version,
        kind=names.kind,
        namespace=names.namespace,
        name=names.name,
        uid=names.uid,
        rule=attempt.rule(),
        cause="retired" if attempt.cause() == attempt.CleanupCause.RETIRED else "deleted",
        attempt=attempt.number(),
    )
