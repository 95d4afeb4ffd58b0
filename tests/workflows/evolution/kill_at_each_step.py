"""Run a `watch` action in a fork that gets SIGKILL at its nth disk operation, for each n in turn.

Prints the number of kills. A disk operation opens, renames or removes a file, or opens a database.
"""

import os
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

from workflows.evolution.shop_agent import ScriptedShopModel, ShopAgentFiles

from unknow import watch
from unknow.workflows.evolution import model_cache

model_cache.open_model = lambda _: ScriptedShopModel()
DISK_AUDIT_EVENTS = {"open", "os.rename", "os.remove", "os.symlink", "sqlite3.connect"}
root, action, stride = Path(sys.argv[1]), sys.argv[2], int(sys.argv[3])


def read_agent_contents(shop):
    files = [shop.agent_path, *sorted(shop.directory.glob("current/[!.]*"))]
    return {path.name: path.read_text() for path in files}, shop.list_memories()


def run_and_kill_at_step(step_index):
    """Run the action in a fork, and return whether it reached step_index and was killed."""
    if not (child_pid := os.fork()):
        step_counter = count()

        def kill_at_step(event, arguments):
            if (
                event in DISK_AUDIT_EVENTS
                and str(root) in str(arguments[0])
                and next(step_counter) == step_index
            ):
                os.kill(os.getpid(), signal.SIGKILL)

        sys.addaudithook(kill_at_step)
        watch(action, agent=shop.agent_path)
        os._exit(0)
    status = os.waitpid(child_pid, 0)[1]
    assert os.WIFSIGNALED(status) or not status
    return os.WIFSIGNALED(status)


(root / "shop" / "weights").mkdir(parents=True)
(root / "shop" / "current").symlink_to("weights")
shop = ShopAgentFiles(root / "shop", model="./current")
(shop.directory / "weights" / "one").write_text("first weights")
watch(agent=shop.agent_path)
old_contents = read_agent_contents(shop)
(shop.directory / "weights" / "one").write_text("edited weights")
(shop.directory / "weights" / "stray").write_text("a stray file")
(shop.directory / "later").mkdir()
(shop.directory / "current").unlink()
(shop.directory / "current").symlink_to("later")
(shop.directory / "later" / "one").write_text("later weights")
(shop.directory / "later" / "two").write_text("a later shard")
shop.update_config(system_prompt="Later.")
shop.add_memories("A later note.")
new_contents = read_agent_contents(shop)
shutil.copytree(shop.directory, root / "saved", symlinks=True)
for kill_count in count():
    if not run_and_kill_at_step(kill_count * stride):
        break
    if action == "check":
        assert read_agent_contents(shop) == new_contents
    watch("rollback", agent=shop.agent_path, to=0)
    assert read_agent_contents(shop) == old_contents, kill_count
    watch("rollback", agent=shop.agent_path, to=1)
    assert read_agent_contents(shop) == new_contents, kill_count
    shutil.rmtree(shop.directory)
    shutil.copytree(root / "saved", shop.directory, symlinks=True)
print(kill_count)
