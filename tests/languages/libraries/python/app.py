"""Small cleanups that use well-known Python libraries. They share one plugin, since each takes a while to compile."""

from collections.abc import Callable
from typing import TypedDict

from epilogue import Done, Outcome, Target, plugin

import clients
import missing
import s3


class Config(TypedDict):
    url: str


# Each takes a URL, and returns a note for the log. The target's name picks one.
EXAMPLES: dict[str, Callable[[str], str]] = {
    "urllib": clients.with_urllib,
    "requests": clients.with_requests,
    "httpx": clients.with_httpx,
    "urllib3": clients.with_urllib3,
    "pool": clients.with_pool,
    "patch": clients.patch_with_requests,
    "unfollowed": clients.without_redirects,
    "unreachable": clients.find_unreachable,
    "unread": clients.leave_unread,
    "often": clients.often,
    "timeout": clients.give_up,
    "file": missing.open_file,
    "stale": missing.read_file_of_build,
    "socket": missing.open_socket,
    "lookup": missing.look_up_name,
    "thread": missing.start_thread,
    "process": missing.start_process,
    "asyncio": missing.run_event_loop,
    "service": s3.use_another_service,
}


def cleanup(target: Target, config: Config) -> Outcome:
    if target.name == "s3":
        return Done(s3.delete_bucket(config["url"], str(target.namespace)))
    return Done(EXAMPLES[target.name](config["url"]))


Guest = plugin(name="libraries", version="0.1.0", config=Config, cleanup=cleanup)
