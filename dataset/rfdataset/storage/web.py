"""Ranged reads of the files under an https:// or s3:// address."""

from __future__ import annotations

import os
import time
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache
from typing import Any
from urllib.parse import quote, urlsplit

import urllib3

from rfcore.errors import InputError, RigError
from rfdataset.storage.chunks import DamageError

CONNECTIONS = 64
_RETRY = urllib3.Retry(6, backoff_factor=0.2, status_forcelist=(429, 500, 502, 503, 504))
_TIMEOUT = urllib3.Timeout(connect=10, read=60)
_SIGNED_FOR_S = 600


def get(address: str, span: range | None = None) -> urllib3.BaseHTTPResponse:
    """A file, or the bytes `span` of it."""
    url = _http_url(address, int(time.time()) // _SIGNED_FOR_S)
    headers = {"Range": f"bytes={span.start}-{span.stop - 1}"} if span else {}
    try:
        pool = _connections(os.getpid(), *urlsplit(url)[:2])
        response = pool.request("GET", url, headers=headers, retries=_RETRY, timeout=_TIMEOUT)
    except urllib3.exceptions.HTTPError as error:
        cause = getattr(error, "reason", error)  # the whole error would show a signed address
        raise RigError(f"Cannot read {address}: {cause}. Check the network.") from None
    if response.status in (404, 416):
        raise DamageError(address, "is missing" if response.status == 404 else "is cut short")
    if response.status >= 400:
        raise InputError(
            f"The server refuses {address}: {response.status} {response.reason}. Check the "
            "address. A private S3 bucket needs AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY "
            "and AWS_DEFAULT_REGION."
        )
    if span and response.status != 206:
        raise InputError(f"The server of {address} sends only whole files. Download the dataset.")
    if span and len(response.data) != len(span):
        raise DamageError(address, "is cut short")
    return response


# Connections and threads do not survive a fork, so each process has its own.
@lru_cache
def threads(process: int) -> ThreadPoolExecutor:
    return ThreadPoolExecutor(CONNECTIONS)


@lru_cache
def _connections(process: int, scheme: str, host: str) -> urllib3.PoolManager:
    if (proxy := urllib.request.getproxies().get(scheme)) and not urllib.request.proxy_bypass(host):
        return urllib3.ProxyManager(proxy, maxsize=CONNECTIONS)
    return urllib3.PoolManager(maxsize=CONNECTIONS)


@lru_cache(8192)
def _http_url(address: str, period: int) -> str:
    """Signing an address once costs far less than signing every request for it."""
    scheme, _, rest = address.partition("://")
    if scheme.lower() in ("http", "https"):
        return quote(address, safe=":/%@[]")
    if scheme.lower() != "s3":
        raise InputError(f"Cannot read {address}: an address begins with https:// or s3://.")
    from botocore.exceptions import BotoCoreError

    bucket, _, key = rest.partition("/")
    try:
        client = _s3_client(os.getpid())
        return str(client.generate_presigned_url("get_object", {"Bucket": bucket, "Key": key}))
    except BotoCoreError as error:
        raise InputError(f"Cannot read {address}: {error}") from error


@lru_cache
def _s3_client(process: int) -> Any:
    """With AWS's usual settings, and anonymous where they hold no key."""
    import botocore.config
    import botocore.session

    session = botocore.session.Session()
    signature = "s3v4" if session.get_credentials() else botocore.UNSIGNED
    return session.create_client("s3", config=botocore.config.Config(signature_version=signature))
