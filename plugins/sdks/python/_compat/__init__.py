"""Makes the usual HTTP clients send through the host, and explains what a plugin does not have.

Each library is adapted when it is imported, so a plugin carries only those that it uses.
"""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec, PathFinder
from types import ModuleType
from typing import Any

from . import aws, clients, hints, redirects

# A module comes after those that it imports, for the ones that were imported before the SDK.
_ADAPTERS: dict[str, Callable[[Any], None]] = {
    "socket": hints.refuse_sockets,
    "http.client": clients.adapt_http_client,
    "urllib.request": clients.adapt_urllib,
    "urllib3.util.ssl_": aws.adapt_urllib3_ssl,
    "urllib3.connection": clients.adapt_urllib3_connections,
    "urllib3.connectionpool": clients.adapt_urllib3_pools,
    "urllib3.poolmanager": redirects.guard_urllib3,
    "requests.adapters": clients.adapt_requests,
    "requests.sessions": redirects.guard_requests,
    "httpx": clients.adapt_httpx,
    "botocore.httpsession": aws.adapt_botocore,
}


class _Finder:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path, target) if name in _ADAPTERS else None
        if spec and spec.loader:
            loader: Any = spec.loader
            execute = loader.exec_module

            def execute_and_adapt(module: ModuleType) -> None:
                execute(module)
                _ADAPTERS[name](module)

            loader.exec_module = execute_and_adapt
        return spec


def install() -> None:
    imported = [name for name in _ADAPTERS if name in sys.modules]
    sys.meta_path.insert(0, _Finder())
    for name in imported:
        _ADAPTERS[name](sys.modules[name])
