"""Fixtures for a guard that proxies a mock upstream."""

import httpx2
import openai
import pytest
from workflows.guard.helpers import run_guard, run_mock_upstream


@pytest.fixture(scope="module")
def _servers():
    with run_mock_upstream() as upstream, run_guard(upstream=upstream.url) as url:
        yield upstream, url


@pytest.fixture
def upstream(_servers):
    _servers[0].requests.clear()
    return _servers[0]


@pytest.fixture(scope="module")
def http(_servers):
    with httpx2.Client(base_url=_servers[1], timeout=30) as client:
        yield client


@pytest.fixture(scope="module")
def client(_servers):
    with openai.OpenAI(base_url=_servers[1], api_key="key", max_retries=0, timeout=30) as client:
        yield client
