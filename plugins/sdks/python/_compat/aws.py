"""Lets boto3 load without the module `ssl`. It sends through urllib3, which is adapted already."""

import os
from typing import Any

from .clients import keep_quiet


def adapt_urllib3_ssl(module: Any) -> None:
    # botocore imports this name from there.
    module.ssl = None


def adapt_botocore(session: Any) -> None:
    for logger in ("boto3", "botocore"):
        keep_quiet(logger)
    session.URLLib3Session._get_ssl_context = lambda _: None
    session.URLLib3Session._setup_ssl_cert = lambda *_: None
    send = session.URLLib3Session.send

    def send_whole(self: object, request: Any) -> Any:
        # With this header, botocore would poll the socket for leave to send the body.
        request.headers.pop("Expect", None)
        return send(self, request)

    session.URLLib3Session.send = send_whole
    # A client that has no credentials would otherwise look for them there.
    os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
