"""Detect injection in queries recognized by their text or structure, for any client class."""

import ast
import re

from unknow.code_analysis.domain.frames import CallSite, Frame
from unknow.code_analysis.domain.memory_model import UNKNOWN_KEYS
from unknow.code_analysis.domain.taint import AbstractValue, combine_values, is_template
from unknow.code_analysis.rules.taint_sinks import check_call_sink, check_sink, select_taints_with_traits
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.name_patterns import compile_keyword_pattern, split_identifier_words

_SQL_KEYWORD = re.compile(
    r"\b(select|insert|update|delete|drop|create|alter|where|from|match|pragma|show)\b", re.I
)
_SQL_CLIENT_KEYWORDS = compile_keyword_pattern(
    "sql cursor cur conn connection db database engine sqlite3 psycopg2 psycopg pymysql duckdb"
)
QUERY_STATEMENT = re.compile(
    r"\s*(?:(?:SELECT|PREFIX|WITH)\b.*\b(?:FROM|WHERE)|INSERT INTO|UPDATE\b.*\bSET|DELETE FROM"
    r"|select\b.*\bfrom\b.*\bwhere|(?:MATCH|MERGE|CREATE) \(|FOR \w+ IN|from\(bucket"
    r"|g\.[VE]\(|.*\bredis\.call\()",
    re.S,
)
_XPATH_PREDICATE = re.compile(r"\[[@\w./()-]+ ?[=,] ?['\"]\0")
_LDAP_FILTER = re.compile(r"\((?:[&|!].*\()?\w+=\*?\0")
_FIELD_QUERY = re.compile(
    r"\w:\(?\0.* AND |\w:\S+ AND .*\0| AND .*\w:\(?\0|\w (?:eq|ne|~) ['\"]\0|\w\{\w+=\"\0"
)
_QUERY_METHOD_KEYWORDS = compile_keyword_pattern(
    "run query exec* sql cypher fetch* select* search prepare eval* read* find* locator submit aggregate"
)
_LITERAL_COMPARISON_OPERATORS = {"$eq", "$in", "$gt", "$gte", "$lt", "$lte"}


def check_call(call: CallSite) -> None:
    """Report tainted data in a SQL, XPath, LDAP or MongoDB query that is passed to call."""
    if (
        call.callee.receiver is None
        or call.dotted_name.startswith("re.")
        or not _QUERY_METHOD_KEYWORDS.search(split_identifier_words(call.method))
    ):
        return
    for query in (value for value in call.arguments if value.taints):
        if _XPATH_PREDICATE.search(query.text):
            check_call_sink(call, h.XPATH, query)
        elif QUERY_STATEMENT.match(query.text) or _FIELD_QUERY.search(query.text):
            check_call_sink(call, h.SQL, query)
        elif _LDAP_FILTER.match(query.text):
            check_call_sink(call, h.LDAP, query)
    first_argument = call.get_argument("0 query")
    if call.method in ("find", "aggregate") and (
        first_argument.node_count > 1 or first_argument.dotted_name == "json.loads()"
    ):
        check_call_sink(call, h.NOSQL, select_operator_injectable_parts(first_argument))


def is_raw_sql_argument(call: CallSite, text: AbstractValue) -> bool:
    """Return whether call runs text as SQL. `execute` may be unrelated, and t-string values are bound."""
    if is_template(text):
        return False
    if text.instance_of or call.method != "execute":
        return not text.instance_of
    return bool(
        _SQL_KEYWORD.search(text.text)
        or _SQL_CLIENT_KEYWORDS.search(split_identifier_words(call.dotted_name))
        or call.display_name == "c.execute"
    )


def select_operator_injectable_parts(document: AbstractValue) -> AbstractValue:
    """Return the parts of a MongoDB document that can hold an operator. Comparison operands cannot."""
    if document.items is not None:
        return combine_values(
            select_operator_injectable_parts(stage.get_field("$match") or AbstractValue())
            for stage in document.items
        )
    if document.fields is None:
        return document
    # A key can be an operator even if it is a string.
    keys = (document.get_field(UNKNOWN_KEYS) or AbstractValue()).taints
    tainted_keys = AbstractValue(
        taints=frozenset(t._replace(traits=t.traits - {h.SCALAR}) for t in keys if "$" not in t.traits)
    )
    return combine_values(
        [
            tainted_keys,
            *(
                v
                for _, v in document.fields
                if not _LITERAL_COMPARISON_OPERATORS & dict(v.fields or ()).keys()
            ),
        ]
    )


def check_dict_entry(frame: Frame, node: ast.expr, key: AbstractValue, value: AbstractValue) -> None:
    """Report a tainted value under a dict key that denotes a query or a regular expression."""
    if key.text == "$where":
        check_sink(frame, node, h.SQL, frame.refine_value(value), "`$where`")
    elif key.text in ("query", "q", "jql", "$filter"):  # GraphQL, Lucene and similar languages.
        text = frame.refine_value(value)
        if not _FIELD_QUERY.search(text.text):
            text = select_taints_with_traits(text, h.IN_SINGLE_QUOTES, h.IN_DOUBLE_QUOTES)
        check_sink(frame, node, h.SQL, text, f"`{key.text}`")
    elif key.text == "$regex":
        check_sink(frame, node, h.REGEX, frame.refine_value(value), "`$regex`")
