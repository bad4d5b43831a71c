"""Write an Epilogue plugin: define a cleanup function, and assign `Guest = plugin(...)`."""

from . import _compat, cel, http, kubernetes, sql, tcp
from ._inventory import Page, inventory
from ._outcome import CallError, ConfigError, Done, ErrorKind, Outcome, Retry, SqlError, Stalled, Wait
from ._plugin import KubernetesNeed, Needs, plugin
from ._target import Checkpoint, Target

__all__ = [
    "CallError",
    "Checkpoint",
    "ConfigError",
    "Done",
    "ErrorKind",
    "KubernetesNeed",
    "Needs",
    "Outcome",
    "Page",
    "Retry",
    "SqlError",
    "Stalled",
    "Target",
    "Wait",
    "cel",
    "http",
    "inventory",
    "kubernetes",
    "plugin",
    "sql",
    "tcp",
]

_compat.install()
