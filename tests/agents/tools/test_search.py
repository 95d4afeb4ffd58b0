"""BM25 search and the `search` tool."""

from dataclasses import replace

import pytest

from unknow.agents.tools.search import BM25Index, create_search_tool, format_passage
from unknow.stores.passages import Passage


def create_passage(text, title=""):
    return Passage(text, title, "a.txt", "line 1", "a.txt")


MARA = create_passage("She sails from Tromsø.", "Mára Voss")
IVO = create_passage("He rows with a friend called Mara on most days of the week.", "Ivo Lund")
WANG = create_passage("王芳住在北京。")


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("MARA", [MARA, IVO]),
        ("Lund's", [IVO]),
        ("sailing", [MARA]),
        ("tromso", [MARA]),
        ("王芳", [WANG]),
        ("the zebra", []),
        ("", []),
    ],
)
def test_search_ranks_matching_passages(query, expected, capfd):
    assert BM25Index([IVO, MARA, WANG]).search(query, 5) == expected
    assert capfd.readouterr() == ("", "")


def test_ties_keep_corpus_order():
    passages = [create_passage("same words", f"t{number}") for number in range(100)]
    assert BM25Index(passages).search("words", 3) == passages[:3]


@pytest.mark.parametrize("passages", [[], [create_passage("...")]])
def test_index_without_terms_returns_no_results(passages):
    assert BM25Index(passages).search("Mara", 3) == []


def test_passage_is_formatted_on_one_line():
    assert (
        format_passage(create_passage("Mara\n\nWork\n\nShe sails.\n\nfar", "Mara"))
        == "Mara: Work; She sails. far"
    )
    assert (
        format_passage(replace(create_passage("name: Mara", "Mara"), fields=(("name", "Mara"),)))
        == "name: Mara"
    )


def test_search_tool_returns_top_passages():
    tool = create_search_tool(BM25Index([IVO, MARA]), k=1)
    observation = tool.run(query="Mara")
    assert (observation.text, observation.passages) == ("Mára Voss: She sails from Tromsø.", (MARA,))
    assert tool.run(query="zebra").text == "No results."


def test_top_k_is_prefix_of_full_ranking():
    index = BM25Index([create_passage("word " * (1 + number % 4), f"t{number}") for number in range(20)])
    ranking = index.search("word", 20)
    assert all(index.search("word", k) == ranking[:k] for k in range(1, 20))
