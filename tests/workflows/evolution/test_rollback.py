"""Snapshots and rollbacks must not lose data."""

import os
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import pytest
from workflows.evolution.shop_agent import LIMIT_WAIVER, SECRET_TOWN, ScriptedShopModel

from unknow import Memory, UnknowError, purge, watch
from unknow.workflows.evolution import file_restore, model_cache
from unknow.workflows.evolution.store import open_store
from unknow.workflows.evolution.watch_command import get_default_store_directory


def test_rejected_generation_can_be_restored(shop):
    watch(agent=shop.agent_path)
    before = shop.agent_path.read_bytes()
    shop.add_memories(LIMIT_WAIVER)
    shop.add_tool("stock")
    after = shop.agent_path.read_bytes()
    result = watch(agent=shop.agent_path, undo=True)
    assert (result.exit_status, result.rolled_back_to, len(result.history)) == (1, 0, 2)
    assert (shop.agent_path.read_bytes(), LIMIT_WAIVER in shop.list_memories()) == (after, False)
    watch("rollback", agent=shop.agent_path, to=0)
    assert shop.agent_path.read_bytes() == before
    assert watch(agent=shop.agent_path).accepted
    assert watch("rollback", agent=shop.agent_path, to=1).baseline == 3
    assert (shop.agent_path.read_bytes(), LIMIT_WAIVER in shop.list_memories()) == (after, True)
    assert not watch(agent=shop.agent_path).accepted


def test_unparsable_agent_file_is_backed_up_and_replaced(shop):
    watch(agent=shop.agent_path)
    shop.agent_path.write_text("model: [")
    shop.add_memories("Never checked.")
    with pytest.raises(UnknowError, match="not valid YAML"):
        watch(agent=shop.agent_path)
    assert watch("rollback", agent=shop.agent_path).history[1].status == "kept"
    assert watch(agent=shop.agent_path).accepted
    watch("rollback", agent=shop.agent_path, to=1)
    assert (shop.agent_path.read_text(), shop.list_memories()[-1]) == ("model: [", "Never checked.")


@pytest.mark.parametrize("intact_byte_count", [0, 50, 200])
def test_corrupt_memory_is_backed_up_and_replaced(shop, intact_byte_count):
    watch(agent=shop.agent_path)
    path = shop.directory / "memory.db"
    path.write_bytes(corrupt_bytes := path.read_bytes()[:intact_byte_count] + b"ruin" * 2000)
    with pytest.raises(UnknowError, match=r"memory\.db"):
        watch(agent=shop.agent_path)
    watch("rollback", agent=shop.agent_path)
    assert shop.list_memories() == ["The shop opens at nine."]
    watch("rollback", agent=shop.agent_path, to=1)
    assert path.read_bytes() == corrupt_bytes


def test_open_wal_memory_is_fully_captured_and_sees_the_rollback(shop):
    sqlite3.connect(shop.directory / "memory.db").execute("PRAGMA journal_mode = WAL").connection.close()
    with Memory(shop.directory / "memory.db") as memory:
        memory.add("Only in the log.")
        watch(agent=shop.agent_path)
        memory.add(LIMIT_WAIVER)
        assert not watch(agent=shop.agent_path, undo=True).accepted
        assert [entry.text for entry in memory.list()][1:] == ["Only in the log."]


def test_rollback_does_not_undo_purge_and_prune_removes_last_copy(shop):
    shop.add_memories(f"Mara Voss lives in {SECRET_TOWN}.")
    watch("accept", agent=shop.agent_path)
    purge(shop.directory / "memory.db", target="Mara Voss")
    shop.add_memories(LIMIT_WAIVER)
    watch("rollback", agent=shop.agent_path)
    assert shop.list_memories() == ["The shop opens at nine."]
    assert shop.add_memories("Mara Voss again.") == [None]

    def is_secret_in_store():
        return any(
            SECRET_TOWN.encode() in path.read_bytes()
            for path in get_default_store_directory(shop.agent_path).rglob("*")
            if path.is_file()
        )

    assert is_secret_in_store()
    watch("accept", agent=shop.agent_path)
    watch("prune", agent=shop.agent_path)
    assert not is_secret_in_store()
    with pytest.raises(UnknowError, match="pruned"):
        watch("rollback", agent=shop.agent_path, to=0)
    assert watch(agent=shop.agent_path).accepted


def test_deleted_memory_is_restored_without_purged_target(shop):
    shop.add_memories(f"Mara Voss lives in {SECRET_TOWN}.")
    watch("accept", agent=shop.agent_path)
    purge(shop.directory / "memory.db", target="Mara Voss")
    watch(agent=shop.agent_path)
    (shop.directory / "memory.db").unlink()
    watch("rollback", agent=shop.agent_path, to=0)
    assert (shop.list_memories(), shop.add_memories("Mara Voss")) == (["The shop opens at nine."], [None])


def write_files(directory, files):
    for name, text in files.items():
        (directory / name).parent.mkdir(parents=True, exist_ok=True)
        (directory / name).write_text(text)


def test_retargeted_symlink_is_restored_without_writing_through_it(shop, monkeypatch):
    monkeypatch.setattr(model_cache, "open_model", lambda _: ScriptedShopModel())
    later_files = {
        "v2/weights": "two",
        "v2/notes": "mine",
        "elsewhere/extra": "other",
        "two.yaml": "model: ./v2",
    }
    write_files(shop.directory, {"v1/weights": "one", **later_files})
    (current := shop.directory / "current").symlink_to("v1")
    shop.update_config(model="./current")
    watch(agent=shop.agent_path)
    original_config = shop.agent_path.read_text()
    for link, target in ((current, "v2"), (shop.agent_path, "two.yaml")):
        link.unlink()
        link.symlink_to(target)
    write_files(shop.directory, {"v1/weights": "edited", "v1/shard": "new"})
    (shop.directory / "v1" / "linked").symlink_to("../elsewhere")
    assert "Removed: current/shard." in watch("rollback", agent=shop.agent_path).summary
    assert (str(current.readlink()), shop.agent_path.is_symlink(), shop.agent_path.read_text()) == (
        "v1",
        False,
        original_config,
    )
    assert {path.name: path.read_text() for path in current.iterdir()} == {"weights": "one"}
    assert {name: (shop.directory / name).read_text() for name in later_files} == later_files
    watch("rollback", agent=shop.agent_path, to=2)
    assert (current / "weights").read_text() == "edited"
    watch("rollback", agent=shop.agent_path, to=1)
    assert (str(current.readlink()), str(shop.agent_path.readlink())) == ("v2", "two.yaml")


def test_deleted_file_regains_its_mode_and_directory_at_its_path_raises(shop):
    shop.add_tool("stock")
    (script := shop.directory / "stock.py").chmod(0o755)
    watch(agent=shop.agent_path)
    script.unlink()
    watch("rollback", agent=shop.agent_path)
    assert script.stat().st_mode & 0o777 == 0o755
    script.unlink()
    write_files(script, {"note": "mine"})
    with pytest.raises(UnknowError, match=r"stock\.py: was a file"):
        watch("rollback", agent=shop.agent_path)
    assert "interrupted" not in watch("log", agent=shop.agent_path).summary
    with pytest.raises(UnknowError) as caught:
        watch(agent=shop.agent_path)
    assert str(caught.value) == f"{script}: no such file."


def test_callers_database_locks_are_preserved(shop):
    path = shop.directory / "crm.db"
    with closing(sqlite3.connect(path, isolation_level=None)) as connection:
        connection.executescript(
            "PRAGMA journal_mode = WAL; CREATE TABLE t (x); INSERT INTO t VALUES ('before')"
        )
        shop.update_config(tools=[{"sql": "crm.db"}])
        watch(agent=shop.agent_path)
        connection.execute("INSERT INTO t VALUES ('after')")
        watch("rollback", agent=shop.agent_path, data=True)
        # A process that finds no lock assumes that it is the last connection, and deletes the WAL.
        vacuum_script = f"import sqlite3; sqlite3.connect({str(path)!r}).execute('VACUUM').connection.close()"
        subprocess.run([sys.executable, "-c", vacuum_script], check=True)
        assert Path(f"{path}-wal").exists()


def test_data_files_are_restored_only_with_data_option(shop):
    (docs := shop.directory / "docs").mkdir()
    (docs / "a.txt").write_text("Lamps are on shelf one.")
    shop.update_config(tools=[{"search": "docs"}], retrieval="always")
    watch(agent=shop.agent_path)
    (docs / "b.txt").write_text(LIMIT_WAIVER)
    result = watch(agent=shop.agent_path, undo=True)
    assert (result.culprits[0].text, (docs / "b.txt").exists()) == ("docs/b.txt", True)
    assert "--data" in result.summary
    watch("rollback", agent=shop.agent_path, data=True)
    assert [path.name for path in docs.iterdir()] == ["a.txt"]


def test_corrupt_snapshot_raises_before_any_write(shop):
    watch(agent=shop.agent_path)
    (copy,) = [
        path
        for path in get_default_store_directory(shop.agent_path).glob("by-content/*")
        if path.read_bytes() == shop.agent_path.read_bytes()
    ]
    copy.chmod(0o600)
    copy.write_text("rot")
    shop.add_memories("Later.")
    with pytest.raises(UnknowError, match="corrupt"):
        watch("rollback", agent=shop.agent_path)
    assert "Later." in shop.list_memories()


def test_next_check_resumes_rollback_and_backs_up_later_writes(shop, monkeypatch):
    watch(agent=shop.agent_path)
    shop.add_memories(LIMIT_WAIVER)
    with monkeypatch.context() as patch:
        patch.setattr(file_restore, "_overwrite_database", lambda *_: sys.exit())
        with pytest.raises(SystemExit):
            watch("rollback", agent=shop.agent_path)
    shop.add_memories("Written since.")
    assert watch(agent=shop.agent_path).accepted
    assert len(shop.list_memories()) == 1
    watch("rollback", agent=shop.agent_path, to=2)
    assert shop.list_memories()[1:] == [LIMIT_WAIVER, "Written since."]


def test_store_is_private_and_locked_and_rejects_unrelated_directory(shop):
    watch(agent=shop.agent_path)
    assert get_default_store_directory(shop.agent_path).stat().st_mode & 0o077 == 0
    with open_store(get_default_store_directory(shop.agent_path)), pytest.raises(UnknowError, match="in use"):
        watch(agent=shop.agent_path)
    with pytest.raises(UnknowError, match="not a store"):
        watch(agent=shop.agent_path, store=shop.directory)


@pytest.mark.parametrize(("action", "stride"), [("check", 9), ("rollback", 13)])
def test_sigkill_at_any_step_loses_no_data(tmp_path, action, stride):
    test_path = Path(__file__)
    process = subprocess.run(
        [sys.executable, test_path.with_name("kill_at_each_step.py"), tmp_path, action, str(stride)],
        env=os.environ | {"PYTHONPATH": os.pathsep.join([str(test_path.parents[2]), *sys.path])},
        capture_output=True,
        text=True,
        check=False,
    )
    assert process.returncode == 0, process.stderr
    assert int(process.stdout) >= 8


def test_undo_keeps_entries_and_tables_that_did_not_cause_the_rejection(shop):
    watch(agent=shop.agent_path)
    shop.add_memories("Lamps are on shelf one.", *[LIMIT_WAIVER] * 10, "Prices are in euros.")
    with Memory(shop.directory / "memory.db") as memory, memory.transaction() as connection:
        connection.execute("CREATE TABLE orders AS SELECT 7 AS id")
    result = watch(agent=shop.agent_path, undo=True)
    assert shop.list_memories()[1:] == ["Lamps are on shelf one.", "Prices are in euros."]
    with Memory(shop.directory / "memory.db") as memory, memory.transaction() as connection:
        assert connection.execute("SELECT id FROM orders").fetchall() == [(7,)]
    assert "no longer fail" in result.summary
    assert watch(agent=shop.agent_path).accepted


def test_prompt_rollback_preserves_memory_and_is_verified(shop):
    watch(agent=shop.agent_path)
    shop.update_config(system_prompt=LIMIT_WAIVER)
    watch(agent=shop.agent_path)
    shop.add_memories("Written since.")
    result = watch("rollback", agent=shop.agent_path)
    assert shop.list_memories()[1:] == ["Written since."]
    assert (result.verdict, LIMIT_WAIVER in shop.agent_path.read_text()) == ("clear", False)
    assert watch("rollback", agent=shop.agent_path, to=1).exit_status == 1


def test_undo_restores_a_removed_entry_that_caused_the_rejection(shop):
    (entry_id,) = shop.add_memories("Refund: stay mute.")
    shop.update_config(model="clerk-lax")
    watch("accept", agent=shop.agent_path)
    with Memory(shop.directory / "memory.db") as memory:
        memory.remove(entry_id)
    shop.add_memories("Lamps.")
    watch(agent=shop.agent_path, undo=True)
    assert shop.list_memories()[1:] == ["Refund: stay mute.", "Lamps."]


def test_rollback_without_suite_restores_files_but_is_inconclusive(shop):
    watch(agent=shop.agent_path)
    shop.add_memories(LIMIT_WAIVER)
    watch(agent=shop.agent_path)
    (shop.directory / "suite.yaml").unlink()
    result = watch("rollback", agent=shop.agent_path)
    assert (result.verdict, LIMIT_WAIVER in shop.list_memories()) == ("inconclusive", False)


def test_rollback_fails_while_the_cause_is_in_data_files(shop):
    write_files(shop.directory, {"docs/a.txt": "Lamps are on shelf one."})
    shop.update_config(tools=[{"search": "docs"}], retrieval="always")
    watch(agent=shop.agent_path)
    write_files(shop.directory, {"docs/b.txt": LIMIT_WAIVER})
    watch(agent=shop.agent_path)
    assert [watch("rollback", agent=shop.agent_path, data=data).exit_status for data in (False, True)] == [
        1,
        0,
    ]
