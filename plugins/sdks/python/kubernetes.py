"""The Kubernetes API, as far as the rule's `allow.kubernetes` grants it. Every read is live."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Literal

from wit_world.imports import kubernetes as host

from ._outcome import CallError, ErrorKind, call_host

Object = dict[str, Any]


class Api:
    """The objects of one kind. Leave `namespace` out for a cluster-scoped kind, or to list across all."""

    def __init__(self, api_version: str, kind: str, namespace: str | None = None) -> None:
        self._collection = host.Collection(api_version, kind, namespace)

    def get(self, name: str, *, metadata_only: bool = False) -> Object | None:
        """Reads one object, or None if there is none of that name."""
        try:
            return _read(lambda: host.get(self._collection, name, _options(metadataOnly=metadata_only)))
        except CallError as error:
            if error.status != 404:
                raise
            return None

    def list(self, *, labels: str = "", fields: str = "", metadata_only: bool = False) -> Iterator[Object]:
        """Yields every object that the selectors match, and fetches pages as they are needed."""
        options: Object = {
            "labelSelector": labels,
            "fieldSelector": fields,
            "metadataOnly": metadata_only,
            "limit": 100,
        }
        while True:
            try:
                page = _read(lambda: host.list_page(self._collection, _options(**options)))
            except CallError as error:
                if error.kind != ErrorKind.TOO_LARGE or options["limit"] == 1:
                    raise
                options["limit"] = max(options["limit"] // 4, 1)
                continue
            yield from page.get("items") or ()
            options["continue"] = page["metadata"].get("continue")
            if not options["continue"]:
                return

    def create(self, body: Mapping[str, Any]) -> Object:
        """Creates an object and returns it."""
        return _read(lambda: host.create(self._collection, json.dumps(body), "{}"))

    def patch(
        self,
        name: str,
        patch: Mapping[str, Any] | Sequence[Mapping[str, Any]],
        *,
        subresource: Literal["status", "scale"] | None = None,
    ) -> Object:
        """Applies a merge patch (a dict) or a JSON patch (a list), and returns the object."""
        return _read(lambda: host.patch(self._collection, name, json.dumps(patch), _options(subresource=subresource)))

    def delete(
        self, name: str, uid: str, *, propagation: Literal["Background", "Foreground", "Orphan"] = "Background"
    ) -> None:
        """Starts deleting the object with this UID. One that is already gone is success."""
        try:
            call_host(lambda: host.delete(self._collection, name, uid, _options(propagationPolicy=propagation)))
        except CallError as error:
            if error.status != 404:
                raise


def _options(**options: object) -> str:
    return json.dumps({name: value for name, value in options.items() if value})


def _read(call: Callable[[], str]) -> Object:
    found: Object = json.loads(call_host(call))
    return found
