"""Client authentication for the proxy, and selection of the upstream's credentials."""

import hmac
import os
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import ip_address

from multidict import CIMultiDict
from yarl import URL

from unknow.core.errors import UnknowError
from unknow.workflows.guard.exchange import UNFORWARDED_HEADERS

TOKEN_HEADER = "X-Guard-Token"


class AccessControl:
    """Authorizes clients by token or, if there is none, by a loopback Host and Origin."""

    def __init__(self, host: str, token_env: str | None, api_key_env: str | None) -> None:
        """Read the credentials from the environment.

        Args:
            host: The address that the proxy listens on.
            token_env: The variable with the token that clients must send, or None.
            api_key_env: The variable with the upstream's API key, or None to forward the client's key.

        Raises:
            UnknowError: If a named variable is unset, or `host` is not loopback and there is no token.
        """
        self._token = _read_secret_variable(token_env)
        self._api_key = _read_secret_variable(api_key_env)
        if not self._token and not _is_loopback(host):
            raise UnknowError(f"Listening on {host!r} needs a token. Name its variable with --token-env.")

    def get_rejection(self, headers: Mapping[str, str]) -> tuple[int, str] | None:
        """Return the HTTP status and message with which to reject a request, or None if it is authorized."""
        if self._token:
            is_authenticated = self._is_valid_token(headers.get(TOKEN_HEADER, "")) or self._has_bearer_token(
                headers
            )
            return None if is_authenticated else (401, "The guard's token is missing or wrong.")
        # A web page can reach loopback too, directly or through DNS rebinding.
        if _is_loopback_url(f"//{headers.get('Host', '')}") and _is_loopback_url(
            headers.get("Origin", "//localhost")
        ):
            return None
        return 403, "Without a token, the guard serves only a loopback Host and Origin."

    def build_upstream_headers(self, headers: Mapping[str, str]) -> CIMultiDict[str]:
        """Return the headers to forward, without the guard's token and with the upstream's key, if set."""
        forwarded_headers = CIMultiDict(
            [item for item in headers.items() if item[0].lower() not in UNFORWARDED_HEADERS]
        )
        if self._api_key:
            forwarded_headers["Authorization"] = f"Bearer {self._api_key}"
        elif self._token and self._has_bearer_token(headers):
            del forwarded_headers["Authorization"]
        return forwarded_headers

    def _has_bearer_token(self, headers: Mapping[str, str]) -> bool:
        return self._is_valid_token(headers.get("Authorization", "").removeprefix("Bearer "))

    def _is_valid_token(self, candidate: str) -> bool:
        return hmac.compare_digest(candidate.encode(errors="replace"), self._token.encode(errors="replace"))


def parse_upstream_url(text: str) -> URL:
    """Parse the `--upstream` option.

    Raises:
        UnknowError: If `text` is not an HTTP or HTTPS URL, or contains credentials.
    """
    try:
        url = URL(text)
    except ValueError:
        url = URL()
    if url.scheme not in ("http", "https") or not url.host:
        raise UnknowError("--upstream must be a URL that starts with http:// or https://.")
    if url.user or url.password:
        raise UnknowError("--upstream must not contain a password. Use --api-key-env.")
    return url


def _read_secret_variable(variable: str | None) -> str:
    value = os.environ.get(variable, "").strip() if variable else ""
    if variable and not value:
        raise UnknowError(f"The environment variable {variable} is not set.")
    return value


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


@lru_cache(maxsize=64)
def _is_loopback_url(url: str) -> bool:
    try:
        return _is_loopback(URL(url).host or "")
    except ValueError:
        return False
