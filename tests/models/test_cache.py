"""The persistent cache of call results."""

from unknow.models.cache import CallCache
from unknow.models.protocol import Message, Reply, ToolCall


def test_truncated_cache_returns_complete_replies_in_order(tmp_path):
    call = ToolCall("search", {"query": ["é\ud800", 1]}, "c")
    replies = [Reply(Message("assistant", f"ø\n{n}", (call,)), "end") for n in range(3)]
    cache = CallCache(tmp_path / "cache")
    for reply in replies:
        cache.get_or_compute(cache.allocate_key("same"), Reply, lambda reply=reply: reply, bool)
    [file] = (tmp_path / "cache").iterdir()
    assert (file.stat().st_mode & 0o777, file.parent.stat().st_mode & 0o777) == (0o600, 0o700)
    content = file.read_bytes()
    for end in range(0, len(content), 7):
        file.write_bytes(content[:end])
        reopened_cache = CallCache(file.parent)
        cached_replies = [
            reopened_cache.get_or_compute(reopened_cache.allocate_key("same"), Reply, lambda: None, bool)
            for _ in replies
        ]
        complete_line_count = content[: end + 1].count(b"\n")
        assert cached_replies == replies[:complete_line_count] + [None] * (3 - complete_line_count)
