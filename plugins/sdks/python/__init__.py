"""Write an Epilogue plugin: define a cleanup function, and assign `Guest = plugin(...)`."""

from . import http, kubernetes
from ._outcome import CallError, ConfigError, Done, ErrorKind, Outcome, Retry, Stalled, Wait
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
    "Retry",
    "Stalled",
    "Target",
    "Wait",
    "http",
    "kubernetes",
    "plugin",
]
