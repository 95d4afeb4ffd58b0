import pytest
from workflows.evolution.shop_agent import ScriptedShopModel, ShopAgentFiles

from unknow.agents.backends import open_model
from unknow.agents.tools.sandbox import require_sandbox
from unknow.core.errors import UnknowError
from unknow.workflows.evolution import model_cache


@pytest.fixture
def shop(tmp_path, monkeypatch):
    """Return a shop agent's files. Any model name that starts with "clerk" opens the scripted model."""

    def open_scripted_model(choice):
        if isinstance(choice, str) and choice.startswith("clerk"):
            return ScriptedShopModel(choice, violation_rate=0.1 if "noisy" in choice else 0)
        return open_model(choice)

    monkeypatch.setattr(model_cache, "open_model", open_scripted_model)
    (tmp_path / "shop").mkdir()
    return ShopAgentFiles(tmp_path / "shop")


@pytest.fixture
def sandbox():
    try:
        require_sandbox()
    except UnknowError as error:
        pytest.skip(str(error))
