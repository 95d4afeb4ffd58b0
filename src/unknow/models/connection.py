"""URLs, API keys and printable error descriptions for servers that the user configured."""

import os
import re
from http.client import responses as status_phrases

from pydantic import HttpUrl, ValidationError
lazy import openai

from unknow.core.errors import UnknowError


def describe_http_status(status: int, api_key_env: str | None) -> str:
    """Describe an HTTP error status.

    Args:
        status: The status code.
        api_key_env: The name of the variable with the API key, or None if no key was sent.

    Returns:
        The code and its reason phrase, with advice on the key for 401 and 403.
    """
    description = f"HTTP {status} {status_phrases.get(status, '')}".strip()
    if status not in (401, 403):
        return description
    if api_key_env:
        return f"{description}; the key in {api_key_env} was rejected"
    return f"{description}; set api_key_env to the variable that contains the key"


def describe_api_error(error: openai.APIError, api_key_env: str | None) -> str:
    """Describe a failed request without the server's message, which can quote the key or the prompt.

    Args:
        error: The exception raised by the OpenAI SDK.
        api_key_env: The name of the variable with the API key, or None if no key was sent.

    Returns:
        A description that is safe to print.
    """
    if isinstance(error, openai.APITimeoutError):
        return "the request timed out"
    if not isinstance(error, openai.APIStatusError):
        return "the connection failed"
    description = describe_http_status(error.status_code, api_key_env)
    if error.status_code == 404 or error.code == "model_not_found":
        return f"{description}; the model is unknown to the server, or the URL does not end in /v1"
    if re.search(r"context.(length|size|window)|too long", str(error.body), re.IGNORECASE):
        return f"{description}; the prompt is too long for the model"
    if error.code == "insufficient_quota":
        return f"{description}; the account's quota is exhausted"
    return description


def redact_url(url: str) -> str:
    """Remove the credentials, query and fragment from a URL.

    Args:
        url: An HTTP or HTTPS URL.

    Returns:
        The scheme, host, port and path.

    Raises:
        UnknowError: If url is invalid.
    """
    try:
        parts = HttpUrl(url)
    except ValidationError:
        raise UnknowError("A server's URL must look like http://127.0.0.1:8000/v1.") from None
    return f"{parts.scheme}://{parts.host}:{parts.port}{parts.path}"


def read_environment_variable(variable_name: str) -> str:
    """Read a required environment variable, such as one with an API key.

    Args:
        variable_name: The variable's name. Errors omit it if it resembles a key.

    Returns:
        The value without surrounding whitespace.

    Raises:
        UnknowError: If variable_name is not a valid name, or the variable is unset or blank.
    """
    # Never print an API key that was passed instead of the variable's name.
    if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", variable_name):
        raise UnknowError("Give the name of an environment variable, not the key itself.")
    if not (value := os.environ.get(variable_name, "").strip()):
        # Some keys are valid names too, but they are long and of mixed case.
        is_name = variable_name.isupper() or len(variable_name) < 20
        raise UnknowError(f"The environment variable {variable_name if is_name else 'given'} is not set.")
    return value


def build_authorization_header(api_key_env: str | None) -> dict[str, str]:
    """Build the bearer token header for an API key.

    Args:
        api_key_env: The name of the variable with the API key, or None.

    Returns:
        The Authorization header, or {} if api_key_env is None or empty.

    Raises:
        UnknowError: If the variable is unset, or its value is not printable ASCII.
    """
    if not api_key_env:
        return {}
    api_key = read_environment_variable(api_key_env)
    if not (api_key.isascii() and api_key.isprintable()):
        raise UnknowError(f"The key in {api_key_env} contains characters that are invalid in an HTTP header.")
    return {"Authorization": f"Bearer {api_key}"}
