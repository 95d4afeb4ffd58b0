"""Filtering of MCP messages in both directions, as raw JSON-RPC so that unknown fields are preserved."""

import json
from typing import Any, NamedTuple

from unknow.guardrails.json_values import JsonObject, UnreadableError
from unknow.guardrails.policy import Policy
from unknow.guardrails.pruning import prune_content_blocks, prune_value, scrub_strings

INVALID_REQUEST = -32600
INTERNAL_ERROR = -32603
# Servers return this code for a resource or prompt that does not exist.
INVALID_PARAMS = -32602
_PROTOCOL_VERSION_KEY = "io.modelcontextprotocol/protocolVersion"
_BLOCK_LIST_KEYS = ("contents", "messages")
_ROW_LIST_KEYS = ("resources", "resourceTemplates", "prompts", "tasks")


class FilteredMessage(NamedTuple):
    """The result of `filter_mcp_message`."""

    forwarded: Any
    """The message to forward: the original object if nothing was removed, or None to forward nothing."""
    sender_response: Any = None
    """The response to return to the sender of a declined request, or None."""


def filter_mcp_message(policy: Policy, message: Any, sender: str) -> FilteredMessage:
    """Decline MCP requests about a target, and remove the content about a target from responses.

    A request is forwarded unchanged or not at all, so the HTTP headers that mirror it stay valid.

    Args:
        policy: The targets.
        message: A parsed JSON-RPC message or batch.
        sender: "client" or "server".

    Returns:
        The message to forward and the response for the sender.

    Raises:
        UnreadableError: If `message` is not JSON-RPC or cannot be checked.
    """
    batch = unpack_batch(message)
    if not policy.contains_leak(message):
        return FilteredMessage(message)
    if isinstance(message, dict):
        return _filter_single_message(policy, message, sender)
    forwarded, sender_responses = zip(
        *(_filter_single_message(policy, member, sender) for member in batch), strict=True
    )
    return FilteredMessage(
        list(filter(None, forwarded)) or None, list(filter(None, sender_responses)) or None
    )


def unpack_batch(message: Any) -> list[JsonObject]:
    """Unpack a JSON-RPC batch.

    Args:
        message: A decoded JSON value: a batch or a single message.

    Returns:
        The messages of the batch, or the single message as a list of one.

    Raises:
        UnreadableError: If the batch is empty, or a message has no `method`, `result` or `error`.
    """
    batch = message if isinstance(message, list) else [message]
    for member in batch or [None]:
        if not isinstance(member, dict) or member.keys().isdisjoint(("method", "result", "error")):
            raise UnreadableError("The message is not JSON-RPC.")
    return batch


def get_request_ids(batch: list[JsonObject]) -> list[Any]:
    """Return the IDs of the messages that expect a response.

    Args:
        batch: Messages from `unpack_batch`.

    Returns:
        The request IDs in order. Notifications and responses are skipped.
    """
    return [member["id"] for member in batch if "method" in member and "id" in member]


def build_jsonrpc_error(request_id: Any, message: str, code: int = INVALID_PARAMS) -> JsonObject:
    """Build a JSON-RPC error response.

    Args:
        request_id: The ID of the failed request, or None if it is unknown.
        message: The error description.
        code: The JSON-RPC error code.

    Returns:
        The response object, not yet serialized.
    """
    return {"jsonrpc": "2.0", "id": request_id, "error": {"code": code, "message": message}}


def _filter_single_message(policy: Policy, message: JsonObject, sender: str) -> FilteredMessage:
    request_id = message.get("id")
    if "method" in message:
        if not policy.detect_and_log_leaks(
            message, f"{sender} {'request' if 'id' in message else 'notice'}", "declined"
        ):
            return FilteredMessage(message)
        can_answer = "id" in message and not (sender == "server" and policy.contains_leak(request_id))
        return FilteredMessage(None, _build_refusal_response(policy, message) if can_answer else None)
    if not policy.detect_and_log_leaks(
        message, f"{sender} {'error' if 'error' in message else 'result'}", "removed"
    ):
        return FilteredMessage(message)
    result, error_object = message.get("result"), message.get("error")
    pruned_result = _prune_result(policy, result) if isinstance(result, dict) else None
    if pruned_result is not None and not policy.contains_leak(message | {"result": pruned_result}):
        return FilteredMessage(message | {"result": pruned_result})
    code = error_object.get("code") if isinstance(error_object, dict) else None
    error_response = build_jsonrpc_error(
        request_id, policy.refusal, code if isinstance(code, int) else INVALID_PARAMS
    )
    return FilteredMessage(None if policy.contains_leak(request_id) else error_response)


def _build_refusal_response(policy: Policy, request: JsonObject) -> JsonObject:
    results_by_method: dict[str, JsonObject] = {
        "tools/call": _build_tool_refusal(policy),
        "completion/complete": {"completion": {"values": []}},
    }
    result = results_by_method.get(str(request["method"]))
    if result is None:
        return build_jsonrpc_error(request["id"], policy.refusal)
    match request:
        case {"params": {"_meta": dict(meta)}} if _PROTOCOL_VERSION_KEY in meta:
            result["resultType"] = "complete"
    return {"jsonrpc": "2.0", "id": request["id"], "result": result}


def _build_tool_refusal(policy: Policy) -> JsonObject:
    # Without `isError`, a client checks the result against the tool's `outputSchema`, and fails.
    return {"content": [{"type": "text", "text": policy.refusal}], "isError": True}


def _prune_result(policy: Policy, result: JsonObject) -> JsonObject | None:
    """Return `result` without the content about a target, or None if it must be refused.

    The result type is inferred from its keys, which needs no session state and also covers `tasks/result`.
    """
    pruned_fields: JsonObject
    if isinstance(result.get("content"), list) and "role" not in result:
        pruned_fields = _prune_tool_result(policy, result)
        if pruned_fields.get("isError"):
            result = {key: value for key, value in result.items() if key != "structuredContent"}
    elif key := next((key for key in _BLOCK_LIST_KEYS if isinstance(result.get(key), list)), None):
        pruned_fields = {key: prune_content_blocks(policy, result[key])}
        if not pruned_fields[key] or _is_described_as_target(policy, result):
            return None
    elif key := next((key for key in _ROW_LIST_KEYS if isinstance(result.get(key), list)), None):
        pruned_fields = {
            key: [scrub_strings(policy, row) for row in result[key] if not _is_target_row(policy, row)]
        }
    elif isinstance(result.get("tools"), list):
        tools = [tool for tool in result["tools"] if isinstance(tool, dict)]
        pruned_fields = {
            "tools": [
                scrub_strings(policy, tool) for tool in tools if not policy.contains_leak(tool.get("name"))
            ]
        }
    elif isinstance(result.get("completion"), dict):
        # Drop `total`, which would count the removed values.
        pruned_fields = {"completion": {"values": scrub_strings(policy, result["completion"].get("values"))}}
    elif "capabilities" in result:
        pruned_fields = {}
    else:
        return None
    other_fields: JsonObject = scrub_strings(
        policy, {key: value for key, value in result.items() if key not in pruned_fields}
    )
    return other_fields | pruned_fields


def _is_described_as_target(policy: Policy, entry: JsonObject) -> bool:
    description = entry.get("description")
    return policy.contains_leak(description) and prune_value(policy, description) is None


def _is_target_row(policy: Policy, row: Any) -> bool:
    """Return whether a listed resource or prompt is about a target, beyond a part of its description."""
    if not isinstance(row, dict):
        return policy.contains_leak(row)
    return policy.contains_leak(row | {"description": None}) or _is_described_as_target(policy, row)


def _prune_tool_result(policy: Policy, result: JsonObject) -> JsonObject:
    content = prune_content_blocks(policy, result["content"])
    structured = result.get("structuredContent")
    if structured is None:
        return {"content": content} if content else _build_tool_refusal(policy)
    pruned_structured = prune_value(policy, structured)
    # Both fields carry the same data. If only one names the target, the matching part of the other cannot be
    # identified.
    if pruned_structured is None or (pruned_structured == structured and content != result["content"]):
        return _build_tool_refusal(policy)
    if pruned_structured != structured and result["content"] and content in ([], result["content"]):
        content = [{"type": "text", "text": json.dumps(pruned_structured, ensure_ascii=False)}]
    return {"content": content, "structuredContent": pruned_structured}
