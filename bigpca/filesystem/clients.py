"""obstore's clients, with the keys that the options or the environment give."""

import base64
import functools
import os
from collections.abc import Hashable, Mapping
from datetime import timedelta
from typing import TYPE_CHECKING, Any, TypeAlias
from urllib.parse import unquote, urlsplit

import obstore.store

from bigpca.errors import InputError, require

if TYPE_CHECKING:
    from obstore.auth.boto3 import Boto3CredentialProvider
    from obstore.store import ClientConfig, ObjectStore, RetryConfig

Settings: TypeAlias = tuple[tuple[str, str], ...]
"""Storage options as (name, value) pairs, which can be hashed."""

RETRIES: "RetryConfig" = {"max_retries": 8, "retry_timeout": timedelta(minutes=1)}
WEB_SCHEMES = ("http:", "https:")
REQUEST_TIMEOUT = timedelta(minutes=5)
CLOUD_VARIABLE_PREFIXES = ("AWS_", "GOOGLE_", "AZURE_")


def connect(root: str, settings: Settings, retries: bool = True) -> "ObjectStore":
    """The client for a bucket or web server. Calls share it, and so its open connections."""
    # A long-lived process may be given fresh keys, and a forked one cannot share connections.
    names = [name for name in os.environ if name.startswith(CLOUD_VARIABLE_PREFIXES)]
    return _client(root, settings, retries, (os.getpid(), *map(os.environ.get, names)))


@functools.lru_cache(maxsize=64)
def _client(root: str, settings: Settings, retries: bool, cache_key: Hashable) -> "ObjectStore":
    client_options: ClientConfig = {"allow_http": True, "timeout": REQUEST_TIMEOUT}
    retry_config: RetryConfig = RETRIES if retries else {"max_retries": 0}
    if root.startswith(WEB_SCHEMES):
        # Not `from_url`, which takes an AWS or Azure host for a bucket and looks for credentials.
        url, client_options["default_headers"] = split_login(root)
        return obstore.store.HTTPStore(
            url, client_options=client_options, retry_config=retry_config
        )
    options: dict[str, Any] = dict(settings)  # the user's keywords, which obstore checks
    options.pop("allow_http", None)  # an http:// endpoint is the user's own choice
    profile = options.pop("profile", None)
    if root.startswith("s3:") and (profile or _uses_default_profile(options)):
        options["credential_provider"] = _profile_credentials(profile)
    return obstore.store.from_url(
        root, client_options=client_options, retry_config=retry_config, **options
    )


def split_login(url: str) -> tuple[str, dict[str, str]]:
    """The URL without any USER:PASSWORD@, and the headers that say the same."""
    parts = urlsplit(url)
    if parts.username is None:
        return url, {}
    login = unquote(f"{parts.username}:{parts.password or ''}")
    headers = {"Authorization": f"Basic {base64.b64encode(login.encode()).decode()}"}
    return parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl(), headers


def _uses_default_profile(options: Mapping[str, object]) -> bool:
    """Whether no keys are given, and there is an AWS profile to take them from."""
    if "AWS_ACCESS_KEY_ID" in os.environ:
        return False
    if any(name.endswith(("access_key_id", "skip_signature")) for name in options):
        return False
    file = os.environ.get("AWS_SHARED_CREDENTIALS_FILE", os.path.expanduser("~/.aws/credentials"))
    return "AWS_PROFILE" in os.environ or os.path.exists(file)


def _profile_credentials(profile: str | None) -> "Boto3CredentialProvider":
    """obstore reads no AWS profiles by itself."""
    boto3 = require("boto3", "aws")
    from botocore.exceptions import BotoCoreError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        return Boto3CredentialProvider(boto3.Session(profile_name=profile))
    except (BotoCoreError, ValueError) as error:
        raise InputError(f"cannot take keys from the AWS profile: {error}") from None
