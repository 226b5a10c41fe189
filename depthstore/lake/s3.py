"""Where an `s3://` lake is, and the keys to it. PyArrow, Polars and deltalake would each look in other places."""

import os
from functools import cache, lru_cache
from typing import Any

import pyarrow.fs as pafs

from depthstore.errors import DepthstoreError

_KEYS = ("aws_access_key_id", "aws_secret_access_key", "aws_session_token")


def s3_options() -> dict[str, str]:
    """The `storage_options` of deltalake and Polars. Temporary keys are renewed, so ask again for each use."""
    options = {name: os.environ.get(name.upper()) for name in _KEYS}
    profile: dict[str, Any] = {}
    if not options["aws_access_key_id"] or os.environ.get("AWS_PROFILE"):
        profile, keys = _from_sdk(with_keys=not options["aws_access_key_id"])
        options |= keys
    endpoint = (
        os.environ.get("AWS_ENDPOINT_URL_S3")
        or os.environ.get("AWS_ENDPOINT_URL")
        or profile.get("endpoint_url")
    )
    options |= {
        "aws_endpoint_url": endpoint,
        "aws_region": os.environ.get("AWS_REGION")
        or os.environ.get("AWS_DEFAULT_REGION")
        or profile.get("region"),
        "aws_allow_http": endpoint and str(endpoint.startswith("http://")).lower(),
    }
    return {name: value for name, value in options.items() if value}


def s3_filesystem(options: dict[str, str]) -> pafs.FileSystem:
    return _filesystem(*map(options.get, (*_KEYS, "aws_endpoint_url", "aws_region")))


@lru_cache(maxsize=4)
def _filesystem(
    key: str | None, secret: str | None, token: str | None, endpoint: str | None, region: str | None
) -> pafs.FileSystem:
    return pafs.S3FileSystem(
        access_key=key,
        secret_key=secret,
        session_token=token,
        endpoint_override=endpoint,
        region=region,
        # One request for a small file in place of three, and nothing left behind by a killed writer.
        allow_delayed_open=True,
    )


def _from_sdk(with_keys: bool) -> tuple[dict[str, Any], dict[str, str | None]]:
    """The profile's settings, and the keys that the AWS SDK finds."""
    from botocore.exceptions import BotoCoreError, ClientError

    try:
        profile, credentials = _session(
            tuple(each for each in os.environ.items() if each[0].startswith("AWS_"))
        )
        keys = credentials.get_frozen_credentials() if credentials and with_keys else ()
    except (BotoCoreError, ClientError) as error:
        raise DepthstoreError(
            f"The AWS credentials cannot be read: {error}. Correct AWS_PROFILE or that profile, or set "
            "AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        ) from None
    return profile, dict(zip(_KEYS, keys, strict=False))


@cache
def _session(environment: tuple[tuple[str, str], ...]) -> tuple[dict[str, Any], Any]:
    """The SDK reads `environment` by itself. It is here as the key of the cache."""
    from botocore.session import Session

    session = Session()
    return session.get_scoped_config(), session.get_credentials()
