"""Each case in cases/ has a header with exactly the CWEs that it must produce, or `safe`."""

import re
from pathlib import Path

import pytest

from unknow.workflows.vet.checking import vet_source

IMPORTS = """\
import ast, asyncio, base64, hashlib, hmac, html, http.server, ipaddress, json, logging, os, pickle, re, shlex
import socket, stat, subprocess, tarfile, tempfile, time, urllib.parse, urllib.request, uuid, zipfile, zlib
import httpx, jinja2, jwt, requests, yaml
from pathlib import Path
from typing import Literal
from urllib.parse import urlparse
from Crypto.PublicKey import RSA
from cryptography.hazmat.primitives.asymmetric import ec, rsa
from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
from pydantic import BaseModel, Field
"""
CASES = [
    pytest.param({int(cwe) for cwe in cwes.split()}, IMPORTS + source, id=f"{path.stem}: {cwes}{name}")
    for path in sorted(Path(__file__).with_name("cases").iterdir())
    for cwes, name, source in re.findall(r"^### ((?:\d+ )*)(.*)\n((?:(?!###).*\n)+)", path.read_text(), re.M)
]


@pytest.mark.parametrize(("expected_cwes", "source"), CASES)
def test_case_reports_exactly_the_expected_cwes(expected_cwes, source):
    result = vet_source(source)
    assert {finding.cwe for finding in result.findings} == expected_cwes, result.findings
    assert result.verdict == ("unsafe" if expected_cwes else "safe")
