from datetime import timedelta
from typing import TypedDict

from epilogue import ConfigError, Done, Needs, Outcome, Stalled, Target, Wait, http, plugin


class Config(TypedDict):
    """The rule's `config`. The host checks it against this type when the rule loads."""

    url: str


def check(config: Config) -> None:
    if not config["url"].startswith(("http://", "https://", "{{")):
        raise ConfigError("/url", "must begin with http:// or https://")


def cleanup(target: Target, config: Config) -> Outcome:
    if target.namespace is None:
        raise Stalled("the target has no namespace")
    records = config["url"].rstrip("/")
    url = f"{records}/{http.encode(target.namespace)}/{http.encode(target.name)}"
    response = http.send("DELETE", url)
    if response.status == 202:
        return Wait(timedelta(seconds=2), "the record is being removed")
    # A cleanup can run twice, so a record that is already gone is success.
    # A misspelt URL answers 404 too, so believe one only if the list of records is there.
    if response.status == 404:
        response = http.send("GET", f"{records}/")
    if response.ok:
        return Done()
    raise response.unexpected()


Guest = plugin(
    name="my-plugin",
    version="0.1.0",
    description="Removes a Service's DNS record",
    config=Config,
    needs=Needs(http=True),
    check=check,
    cleanup=cleanup,
)
