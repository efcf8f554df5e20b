"""Amazon MSK's IAM login. To librdkafka it is OAUTHBEARER, with tokens from AWS's signer."""

import logging
import os
import re
from collections.abc import Mapping
from functools import cache, partial
from typing import Any

from driftline.errors import ClusterError, ConfigError

logger = logging.getLogger(__name__)

MECHANISM = "AWS_MSK_IAM"
"""Its name in AWS's docs and in Java clients."""

_MECHANISM_SETTINGS = "sasl.mechanism", "sasl.mechanisms"
_REGION_IN_HOST = re.compile(r"\.kafka(?:-serverless)?\.([a-z0-9-]+)\.(?:amazonaws\.com|api\.aws)")


class CredentialsError(ClusterError):
    """AWS's credential chain gave nothing. Some of its sources are services, and may come back."""


def is_chosen(settings: Mapping[str, Any]) -> bool:
    return any(str(settings.get(name)).upper() == MECHANISM for name in _MECHANISM_SETTINGS)


def with_login(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The same settings in librdkafka's terms."""
    if str(settings.get("security.protocol", "SASL_SSL")).upper() != "SASL_SSL":
        raise ConfigError(f'kafka.security.protocol: {MECHANISM} needs "SASL_SSL".')
    where = region(str(settings.get("bootstrap.servers")))
    _sign(where)  # a failure in the callback would show only as a timeout, without its cause
    others = {name: value for name, value in settings.items() if name not in _MECHANISM_SETTINGS}
    return others | {
        "security.protocol": "SASL_SSL",
        "sasl.mechanism": "OAUTHBEARER",
        "oauth_cb": partial(_renew, where),
    }


def region(servers: str) -> str:
    """The cluster's own comes first: the environment's is where this process runs."""
    if found := _REGION_IN_HOST.search(servers.lower()):
        return found[1]
    if named := os.environ.get("AWS_REGION") or os.environ.get("AWS_DEFAULT_REGION"):
        return named
    raise ConfigError(
        f"kafka.bootstrap.servers: {servers} does not show the cluster's region, "
        f"which {MECHANISM} needs. Export AWS_REGION."
    )


def _renew(where: str, _: str | None) -> tuple[str, float]:
    """librdkafka calls this on a thread of its own, and again ten seconds after a failure."""
    try:
        return _sign(where)
    except CredentialsError as error:
        logger.warning("%s", error)
        raise


def _sign(where: str) -> tuple[str, float]:
    """A token, and when it expires in seconds since 1970."""
    try:
        from aws_msk_iam_sasl_signer import MSKAuthTokenProvider as Signer
    except ImportError:
        raise ConfigError(
            f"kafka.sasl.mechanism: {MECHANISM} needs AWS's signer. "
            "In Driftline's folder, run: pip install '.[msk]'"
        ) from None
    try:
        token, expiry_ms = Signer.generate_auth_token_from_credentials_provider(where, _provider())
    except Exception as error:  # each source in the chain fails in its own way
        cause = str(error).rstrip(".")
        raise CredentialsError(
            f"Cannot get AWS credentials for {MECHANISM} ({cause}). Give this process a role, "
            "or export AWS_PROFILE, or AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
        ) from None
    return token, expiry_ms / 1000


@cache
def _provider() -> Any:
    """AWS's default chain, with one role session for the whole process.

    The signer's own default assumes the role again for each token, under a new session name.
    That name is part of the principal, which Kafka does not let an open connection change.
    """
    from botocore.credentials import CredentialProvider, RefreshableCredentials
    from botocore.exceptions import NoCredentialsError
    from botocore.session import Session

    class DefaultChain(CredentialProvider):  # type: ignore[misc]
        credentials: Any = None

        def load(self) -> Any:
            # Fixed keys are looked up each time, since their file may have been rewritten.
            if not isinstance(self.credentials, RefreshableCredentials):
                self.credentials = Session().get_credentials()
            if self.credentials is None:
                raise NoCredentialsError
            return self.credentials.get_frozen_credentials()

    return DefaultChain()
