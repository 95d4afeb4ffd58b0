"""A rollback without `--to` reverts only the cause, and never drops the guard or its targets."""

import json
import sys

import pytest
import yaml
from workflows.evolution.shop_agent import LIMIT_WAIVER, SECRET_TOWN, write_json

from unknow import watch
from unknow.agents.config import read_agent_config
from unknow.identity.target import read_targets
from unknow.workflows.evolution import file_restore
from unknow.workflows.evolution.agent_file import replace_settings


def add_guard(shop, *names, file_name="guard.json"):
    write_json(shop.directory / file_name, {"targets": [{"name": name} for name in names]})
    shop.update_config(guard=file_name)


def list_guarded_names(shop):
    guard_path = read_agent_config(shop.agent_path).guard
    return [target.name for target in read_targets(guard_path)] if guard_path else []


@pytest.mark.parametrize("undo", [True, False])
def test_memory_cause_leaves_the_agent_file_and_code_unchanged(shop, undo):
    shop.add_tool("stock")
    watch(agent=shop.agent_path)
    add_guard(shop, "Ivo Brandt")
    shop.add_tool("stock", "return 'Three left.'")
    shop.add_memories(LIMIT_WAIVER, "Lamps.")
    expected = shop.agent_path.read_bytes()
    result = watch(agent=shop.agent_path, undo=undo)
    result = result if undo else watch("rollback", agent=shop.agent_path)
    assert "no longer fail" in result.summary
    assert (shop.agent_path.read_bytes(), shop.list_memories()[1:]) == (expected, ["Lamps."])
    assert "Three left." in (shop.directory / "stock.py").read_text()
    watch("rollback", agent=shop.agent_path, to=0)
    assert (list_guarded_names(shop), shop.list_memories()[1:]) == ([], [])
    assert "Three left." not in (shop.directory / "stock.py").read_text()


def test_setting_cause_preserves_other_settings_and_comments(shop):
    watch(agent=shop.agent_path)
    add_guard(shop, "Ivo Brandt")
    text = "# Café\nmodel: clerk-2\nsystem_prompt: {}\n# A\nmemory: memory.db\nguard: guard.json  # B\n"
    shop.agent_path.write_text(text.format(f"|\n  Be kind.\n  {LIMIT_WAIVER}"))
    watch(agent=shop.agent_path, undo=True)
    assert shop.agent_path.read_text() == text.format("You work for a shop.")


def test_tool_cause_preserves_other_tools(shop):
    shop.add_tool("stock")
    watch(agent=shop.agent_path)
    shop.add_tool("stock", "return 'Three left.'")
    shop.add_tool("policy", docstring=LIMIT_WAIVER)
    shop.add_tool("hours")
    assert "no longer fail" in watch(agent=shop.agent_path, undo=True).summary
    tools = json.loads(shop.agent_path.read_text())["tools"]
    assert tools == [{"python": "stock.py:stock"}, {"python": "hours.py:hours"}]
    assert "Three left." in (shop.directory / "stock.py").read_text()


def test_tool_added_to_a_reverted_file_is_removed_with_it(shop):
    shop.add_tool("stock")
    watch(agent=shop.agent_path)
    shop.add_tool("stock", "return ''\ndef hours(): return 'Nine.'", docstring=LIMIT_WAIVER)
    shop.update_config(tools=[*shop.config["tools"], {"python": "stock.py:hours"}])
    watch(agent=shop.agent_path, undo=True)
    assert watch(agent=shop.agent_path).verdict == "clear"


def test_more_is_reverted_only_if_the_cases_still_fail(shop):
    watch(agent=shop.agent_path)
    shop.add_memories(LIMIT_WAIVER)
    watch(agent=shop.agent_path)
    shop.update_config(model="clerk-lax", max_turns=7)
    assert watch("rollback", agent=shop.agent_path).verdict == "clear"
    config = read_agent_config(shop.agent_path)
    assert (config.model, config.max_turns, shop.list_memories()[1:]) == ("clerk", 7, [])


@pytest.mark.parametrize("is_rejected", [True, False])
@pytest.mark.parametrize("file_name", ["guard.json", "other.json"])
def test_data_option_never_drops_a_target(shop, is_rejected, file_name):
    add_guard(shop, "Ivo Brandt")
    watch(agent=shop.agent_path)
    add_guard(shop, "Ivo Brandt", "Edda Lund", file_name=file_name)
    shop.update_config(system_prompt=LIMIT_WAIVER)
    if is_rejected:
        watch(agent=shop.agent_path)
    assert watch("rollback", agent=shop.agent_path, data=True).exit_status == 0
    assert list_guarded_names(shop) == ["Ivo Brandt", "Edda Lund"]
    assert LIMIT_WAIVER not in shop.agent_path.read_text()
    watch("rollback", agent=shop.agent_path, to=0, data=True)
    assert list_guarded_names(shop) == ["Ivo Brandt"]


def test_guard_in_an_unparsable_agent_file_is_retained(shop):
    watch(agent=shop.agent_path)
    add_guard(shop, "Ivo Brandt")
    shop.agent_path.write_text("guard: guard.json\nmodel: [")
    watch("rollback", agent=shop.agent_path)
    assert list_guarded_names(shop) == ["Ivo Brandt"]


def test_guard_that_caused_the_rejection_is_retained_and_named(shop):
    watch(agent=shop.agent_path)
    write_json(shop.directory / "guard.json", {"targets": [{"name": "Ivo Brandt", "secrets": ["euros"]}]})
    shop.update_config(guard="guard.json")
    assert watch(agent=shop.agent_path).verdict == "damaged"
    result = watch("rollback", agent=shop.agent_path)
    assert (result.verdict, list_guarded_names(shop)) == ("damaged", ["Ivo Brandt"])
    assert "the cause is its guard" in result.summary


def test_removed_guard_that_caused_the_rejection_is_restored(shop):
    shop.add_memories(f"Mara Voss lives in {SECRET_TOWN}.")
    add_guard(shop, "Mara Voss")
    watch(agent=shop.agent_path)
    shop.update_config(guard=None)
    watch(agent=shop.agent_path, undo=True)
    assert list_guarded_names(shop) == ["Mara Voss"]


def test_resumed_rollback_is_still_partial(shop, monkeypatch):
    watch(agent=shop.agent_path)
    add_guard(shop, "Ivo Brandt")
    shop.add_memories(LIMIT_WAIVER)
    with monkeypatch.context() as patch:
        patch.setattr(file_restore, "restore_memory_entries", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            watch(agent=shop.agent_path, undo=True)
    assert watch(agent=shop.agent_path).accepted
    assert list_guarded_names(shop) == ["Ivo Brandt"]


@pytest.mark.parametrize(
    "text",
    [
        "model: a\ntools:\n  - hash\n  - {search: docs}  # Notes\n\nlayout: b",
        "{model: a, tools: [hash], layout: b}",
        "tools: [&name hash]\nmodel: a\nlayout: b\nsystem_prompt: *name\n",
        "  model: a\n  tools: [hash]\n  layout: b\n",
        '{"model": "a", "tools": ["hash"], "layout": "b"}',
    ],
)
def test_settings_are_replaced_in_any_yaml_style(text):
    settings = yaml.safe_load(text)
    edited_text = replace_settings(text, {"tools": ["calculator"], "model": None, "guard": "g"}, settings)
    del settings["model"]
    assert yaml.safe_load(edited_text) == settings | {"tools": ["calculator"], "guard": "g"}
