"""Web search through a SearXNG or Tavily endpoint that the user names."""

from functools import partial
from typing import Literal

import httpx2
from pydantic import BaseModel, ValidationError

from unknow.agents.tools.base import (
    NO_RESULTS,
    Observation,
    Tool,
    create_failure_observation,
    create_invalid_call_observation,
    create_string_tool_spec,
)
from unknow.agents.tools.search import format_passage
from unknow.models.connection import build_authorization_header, describe_http_status, redact_url
from unknow.models.retry import CallError, RetryController, classify_http_status, parse_retry_after
from unknow.stores.passages import Passage

MAX_QUERY_CHARACTERS = 400
"""Tavily's limit."""
_MAX_TAVILY_RESULTS = 20
_MAX_RETRIES = 3


class _SearchResult(BaseModel):
    url: str | None = None
    title: str | None = None
    content: str | None = None


class _SearchResponse(BaseModel):
    results: list[_SearchResult]
    unresponsive_engines: list[object] = []


def create_web_search_tool(
    service: Literal["searxng", "tavily"], url: str, api_key_env: str | None, max_results: int, timeout: float
) -> Tool:
    """Create the `web_search` tool.

    Args:
        service: The API that `url` implements.
        url: The base URL, with or without `/search`.
        api_key_env: The environment variable with the bearer token, or None.
        max_results: The maximum number of results per query.
        timeout: The timeout of one request, in seconds.

    Returns:
        The tool, which holds an HTTP client until it is closed.
    """
    address, base_url = redact_url(url), httpx2.URL(url)
    endpoint = base_url.copy_with(path=f"{base_url.path.rstrip('/').removesuffix('/search')}/search")
    client, retry_controller = (
        httpx2.Client(headers=build_authorization_header(api_key_env), timeout=timeout),
        RetryController(address, _MAX_RETRIES),
    )

    def send_query(query: str) -> _SearchResponse:
        try:
            if service == "tavily":
                body = {"query": query, "max_results": min(max_results, _MAX_TAVILY_RESULTS)}
                response = client.post(endpoint, json=body)
            else:
                response = client.get(endpoint.copy_merge_params({"q": query, "format": "json"}))
        except httpx2.TimeoutException:
            raise CallError("the request timed out", "hung") from None
        except httpx2.RequestError:
            raise CallError("the connection failed", "unreachable") from None
        if (status := response.status_code) == 403 and service == "searxng":
            raise CallError("HTTP 403; add json to search.formats in SearXNG's settings.yml", "denied")
        if status != 200:
            wait = parse_retry_after(status, response.headers)
            raise CallError(describe_http_status(status, api_key_env), classify_http_status(status), wait)
        try:
            return _SearchResponse.model_validate_json(response.content)
        except ValidationError:
            raise CallError("the response contains no search results", "garbled") from None

    def search(query: str) -> Observation:
        if not query.strip() or len(query) > MAX_QUERY_CHARACTERS:
            return create_invalid_call_observation(f"a query has 1 to {MAX_QUERY_CHARACTERS} characters.")
        try:
            search_response = retry_controller.call_with_retries(
                partial(send_query, query.encode(errors="replace").decode()), partial(send_query, "news")
            )
        except CallError as error:
            return create_failure_observation(f"the search at {address} failed: {error.cause}")
        if search_response.unresponsive_engines and not search_response.results:
            # SearXNG still returns HTTP 200, and an empty list would be mistaken for a search with no
            # matches.
            return create_failure_observation(
                f"the search at {address} found nothing, and some of its engines did not respond"
            )
        hits = tuple(
            Passage(hit.content or "", hit.title or "", hit.url or address, "", hit.url or address)
            for hit in search_response.results[:max_results]
        )
        return Observation(
            "\n".join(f"{format_passage(hit)} ({hit.source})" for hit in hits) or NO_RESULTS, hits
        )

    return Tool(
        create_string_tool_spec("web_search", "Search the web.", "query"),
        search,
        "search",
        address,
        client.close,
    )
