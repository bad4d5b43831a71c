"""A peer on kopf, which adds the finalizer because there is a deletion handler."""

import os
from typing import Any

import aiohttp
import kopf

CONCURRENCY = 32
CLEANUP_URL = os.environ.get("CLEANUP_URL")


@kopf.on.startup()
async def start(settings: kopf.OperatorSettings, memo: kopf.Memo, **_: Any) -> None:
    settings.persistence.finalizer = "epilogue.dev/bench"
    settings.posting.enabled = False
    # With no limit, kopf opens a connection to the API server for each object in a burst.
    settings.queueing.worker_limit = CONCURRENCY
    # A worker keeps its place while it waits for another event, or to see its own patch: 5 s each by default.
    settings.queueing.idle_timeout = 0.001
    settings.persistence.consistency_timeout = 0
    memo.backend = aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=30))


@kopf.on.cleanup()
async def stop(memo: kopf.Memo, **_: Any) -> None:
    await memo.backend.close()


# The default delay of a minute would let one failure decide a round.
@kopf.on.delete("v1", "configmaps", backoff=0.1)
async def clean_up(name: str | None, memo: kopf.Memo, **_: Any) -> None:
    if not CLEANUP_URL:
        return
    backend: aiohttp.ClientSession = memo.backend
    async with backend.delete(f"{CLEANUP_URL}/{name}") as reply:
        # An unread body would cost the connection.
        await reply.read()
        if reply.status // 100 != 2:
            raise RuntimeError(f"the backend answered {reply.status}")


if __name__ == "__main__":
    kopf.configure()
    kopf.run(standalone=True, namespaces=["bench"])
