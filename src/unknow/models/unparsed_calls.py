"""Detect tool calls that remain in a message's text because no parser extracted them."""

import re
from collections.abc import Sequence

from unknow.models.protocol import Message, ToolSpec

_CALL_MARKUP = re.compile(
    r"""
    [<\[][^<>\[\]\n"']{0,12}?(?:tool|function)[_▁-]?(?:call|use|request|code)[^<>\[\]\s]{0,20}[>\]]
    | </?(?:tool|function)s?[>=]
    | <[^<>\n]{0,12}(?:invoke|function|tool[\w-]{0,8})\ name=
    | <\|(?:call|python_tag|python_start|start_action|action_start)\|>
    | (?:<\|channel\|>\w{1,12}\ )?to=(?:functions|browser|container)\.
    | <\|channel\|>\w{1,12}\ to=
    | ```[ ]?(?:tool|function)_\w
    """,
    re.IGNORECASE | re.VERBOSE,
)
_JSON_NAME = r"""["'](?:name|tool|tool_name|function|action)["']\s*:\s*["'][\w.-]{1,128}["']"""
_JSON_ARGUMENTS = r"""["'](?:arguments|parameters|args|action_input|tool_input)["']\s*:"""
_JSON_CALL = re.compile(
    rf"{_JSON_NAME}\s*,\s*{_JSON_ARGUMENTS}|{_JSON_ARGUMENTS}\s*\{{[^{{}}]*\}}\s*,\s*{_JSON_NAME}"
    r"""|["'](?:tool_calls?|function_call)["']\s*:\s*[\[{]"""
)
# NAME is replaced by the names of the tools in the request.
_NAMED_CALL = r"""
    (?<![\w-])NAME[(\[]\s*(?:\w+\s*[=:]|["'{)])                         # search(query="x")
    | ^[^\w\n]{0,8}NAME[(\[](?!e?s\))                                   # search[x]
    | (?<!```)NAME[^\w{]{0,12}(?:json\s*)?\{\s*["']?\w+["']?\s*[:=]     # search {"query": "x"}
    | \b(?:to=|call:|functions\.)NAME\b                                 # to=search
    | (?:["'<{]|^[^\w\n]{0,8})(?:name|tool|tool[_ ]name|function|action|recipient)
        ["'*]{0,2}[ ]?[:=>][\s"'*`]{0,12}NAME(?:["'*`<,}]|[ ]?\r?$)     # "tool": "search"
    | <NAME[\s>/] | NAME\s*<(?:arg|param)                               # <search>x</search>
"""


def contains_unparsed_call(message: Message, tools: Sequence[ToolSpec]) -> bool:
    """Return whether the text of a parsed assistant message still resembles a tool call.

    Args:
        message: The message after parsing. Its reasoning is checked only if it has no content and no calls.
        tools: The tools in the request. If there are none, only call markup at the start of the text counts.

    Returns:
        True if the message must not be treated as a final answer.
    """
    text = message.content or ("" if message.calls else message.reasoning)
    if not tools:
        return bool(_CALL_MARKUP.match(text.lstrip()))
    if _CALL_MARKUP.search(text) or _JSON_CALL.search(text):
        return True
    if message.calls:  # The text may describe the calls that were parsed.
        return False
    tool_names = "|".join(re.escape(tool.name) for tool in tools)
    pattern = _NAMED_CALL.replace("NAME", f"(?:{tool_names})")
    return bool(re.search(pattern, text, re.IGNORECASE | re.MULTILINE | re.VERBOSE))
