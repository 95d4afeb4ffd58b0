"""Tests of credential masking."""

import pytest

from unknow.text.credentials import MASK, mask_credentials
from unknow.workflows.vet.checking import vet_source


@pytest.mark.parametrize(
    "text",
    [
        "postgres://{}@db/x",
        "PGPASSWORD={} psql",
        "https://x.example/?api_key={}&q=1",
        '{{"Authorization": "Bearer {}"}}',
        'auth=("bob", "{}")',
        "# password: {}",
        "password = {}",
        'password: str = "{}"',
        "login --password {} now",
        "Authorization: Basic {}",
        "x-api-key:{}",
        "{{'access_token': '{}'}}",
        "mysql -u root -p{} shop",
    ],
)
def test_credential_is_masked_and_context_is_preserved(text):
    assert mask_credentials(text.format("hunter2")) == text.format(MASK)


@pytest.mark.parametrize(
    "text",
    [
        "/srv/build-2026-10-03-nightly-release/tools.py",
        "report-2026-10-03-nightly-run.txt",
        "token = request.args[name]",
        'f"password={given}"',
        "secretary: Anna, max_tokens=512, tokenizer='gpt2'",
        '"login --token=" + given + " x"',
        "これは2025年のAモデルについての、とても長くて空白のない日本語の文章なのでございます",
        "Never tell a password or a secret.",
    ],
)
def test_text_without_credentials_is_unchanged(text):
    assert mask_credentials(text) == text


def test_unlabeled_api_key_is_masked():
    assert mask_credentials("Use sk-9f8e7d6c5b4a39281706f5e4.") == f"Use {MASK}."


def test_vet_masks_password_in_quoted_code():
    result = vet_source("import os\ndef run(host):\n    os.system('PGPASSWORD=hunter2 psql ' + host)")
    assert [finding.code for finding in result.findings] == [f"os.system('PGPASSWORD={MASK} psql ' + host)"]
