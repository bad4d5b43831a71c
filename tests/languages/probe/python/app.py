import importlib
import logging
import urllib.request
from datetime import timedelta
from typing import Any, NotRequired, TypedDict, cast

from epilogue import (
    CallError,
    ConfigError,
    Done,
    KubernetesNeed,
    Needs,
    Outcome,
    Page,
    Stalled,
    Target,
    Wait,
    cel,
    http,
    inventory,
    plugin,
    sql,
    tcp,
)
from epilogue.kubernetes import Api


class Shapes(TypedDict):
    """Only for the schema's sake."""

    count: int
    ratio: NotRequired[float]
    flags: dict[str, bool]
    extra: NotRequired[Any]


class Config(TypedDict):
    action: str
    urls: NotRequired[list[str]]
    shapes: NotRequired[Shapes]


def check(config: Config) -> None:
    if config["action"] == "refuse":
        raise ConfigError("/action", "the probe refuses")


def cleanup(target: Target, config: Config) -> Outcome:
    logging.warning("probing %s", config["action"])
    match config["action"]:
        case "introduce":
            names = f"{target.api_version} {target.kind} {target.namespace}/{target.name} {target.uid}"
            return Done(f"{names} {target.object()['spec']['type']} by {target.rule} {target.cause} {target.attempt}")
        case "resume":
            return resume(target)
        case "sweep":
            return sweep(target)
        case "write":
            return write(target)
        case "post":
            return post(config["urls"])
        case "sql":
            found = sql.query("main", "SELECT name FROM t WHERE a = $1", [target.name])
            count = sql.execute("main", "DELETE FROM {t}", identifiers={"t": found.rows[0][0]})
            return Done(f"{found.columns[0]}, {count} rows")
        case "tcp":
            with tcp.Connection("cache:6379") as connection:
                connection.send(f"DEL {target.name}\r\n".encode())
                return Done(f"got {b''.join(iter(connection.receive, b'')).decode()}")
        case "memo":
            return memo(target)
        case "urllib":
            return Done(urllib.request.urlopen(config["urls"][0], b"ping").read().decode())
        case "nothing":
            return cast(Outcome, None)
        case "import":
            importlib.import_module("wave")
    raise RuntimeError("the tape ran out")


def resume(target: Target) -> Outcome:
    saved = target.checkpoint()
    count = saved.value if saved else 0
    target.save_checkpoint(count + 1)
    origin = "restored" if saved and saved.restored else "held"
    return Wait(timedelta(seconds=3), f"attempt {target.attempt} found {count}, {origin}")


def memo(target: Target) -> Outcome:
    count = target.memo() or 0
    target.save_memo(count + 1)
    try:
        return Done(cel.evaluate("/action", item=1))
    except CallError as refusal:
        return Wait(timedelta(), f"{cel.expand('/action')} {count}: {refusal}")


def sweep(target: Target) -> Outcome:
    maps, count = Api("v1", "ConfigMap", target.namespace), 0
    for found in maps.list(labels="owner=web", fields="metadata.name!=spared"):
        maps.delete(found["metadata"]["name"], found["metadata"]["uid"])
        count += 1
    return Done(f"deleted {count}")


def write(target: Target) -> Outcome:
    jobs = Api("batch/v1", "Job", target.namespace)
    if jobs.get("note", metadata_only=True) is None:
        pod = {"restartPolicy": "Never", "containers": [{"name": "a", "image": "a"}]}
        jobs.create({"metadata": {"name": "note"}, "spec": {"template": {"spec": pod}}})
    jobs.patch("note", [{"op": "add", "path": "/metadata/labels", "value": {"step": "one"}}])
    jobs.patch("note", {"status": {"active": 1}}, subresource="status")
    job = jobs.get("note")
    if job is None:
        return Stalled("no Job")
    jobs.delete("note", job["metadata"]["uid"], propagation="Foreground")
    jobs.delete("note", job["metadata"]["uid"])
    return Done(f"step {job['metadata']['labels']['step']}")


def post(urls: list[str]) -> Outcome:
    size, header = 0, ""
    for url in urls:
        response = http.send(
            "POST", url, headers={"X-Probe": "ping"}, json={"text": "snow ☃"}, timeout=timedelta(minutes=1)
        )
        if not response.ok:
            raise response.unexpected()
        size, header = size + len(response.body), response.headers["x-reply"]
    return Done(f"{size} bytes, {header}")


Guest = plugin(
    name="probe",
    version="0.1.0",
    config=Config,
    needs=Needs(kubernetes=[KubernetesNeed("", "configmaps", ["list"])]),
    check=check,
    cleanup=cleanup,
)


class Listing(TypedDict):
    url: str


def list_page(config: Listing, cursor: str) -> Page:
    ids = http.send("GET", f"{config['url']}?after={cursor}").json()
    return Page(ids, ids[-1] if ids else None)


Inventory = inventory(config=Listing, list_page=list_page)
