"""obstore's clients, with the keys that the options or the environment give."""

import functools
import os
from datetime import timedelta
from typing import Any

import obstore
import obstore.exceptions
import obstore.store

from bigpca.errors import InputError, require

RETRIES: Any = {"max_retries": 8, "retry_timeout": timedelta(minutes=1)}


def _profile_keys(profile: str | None) -> Any:
    boto3 = require("boto3", "aws")
    from botocore.exceptions import BotoCoreError
    from obstore.auth.boto3 import Boto3CredentialProvider

    try:
        return Boto3CredentialProvider(boto3.Session(profile_name=profile))
    except (BotoCoreError, ValueError) as error:
        raise InputError(f"cannot take keys from the AWS profile: {error}") from None


def connect(root: str, settings: tuple[tuple[str, str], ...]) -> Any:
    # A long-lived process may be given fresh keys, and a forked one cannot share connections.
    names = [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "AZURE_"))]
    return _client(root, settings, (os.getpid(), *map(os.environ.get, names)))


@functools.lru_cache(maxsize=64)
def _client(root: str, settings: tuple[tuple[str, str], ...], surroundings: object) -> Any:
    options: dict[str, Any] = dict(settings)
    options.pop("allow_http", None)  # an http:// endpoint is the user's own choice
    profile = options.pop("profile", None)
    keyed = "AWS_ACCESS_KEY_ID" in os.environ or any(
        name.endswith(("access_key_id", "skip_signature")) for name in options
    )
    shared = os.environ.get("AWS_SHARED_CREDENTIALS_FILE", os.path.expanduser("~/.aws/credentials"))
    by_profile = profile or (not keyed and ("AWS_PROFILE" in os.environ or os.path.exists(shared)))
    if root.startswith("s3:") and by_profile:
        options["credential_provider"] = _profile_keys(profile)
    return obstore.store.from_url(
        root,
        client_options={"allow_http": True, "timeout": timedelta(minutes=5)},
        retry_config=RETRIES,
        **options,
    )
