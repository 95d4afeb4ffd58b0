"""Abstract values, their taints, and the facts that guards and sanitizers establish about them."""

from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from unknow.code_analysis.tables.hazards import Hazard, Traits

TEMPLATE_TYPE_NAME = "string.templatelib.Template()"
UNKNOWN_TEXT = "\0"
"""The placeholder for an unknown substring in AbstractValue.text."""
MAX_ACCESS_PATH_LENGTH, MAX_PRECISE_TAINTS, _MAX_TAINTS, _MAX_NODE_COUNT = 6, 4, 12, 300
EMPTY_SET: frozenset[Any] = frozenset()


class TaintSource(NamedTuple):
    """A source of untrusted data."""

    label: str
    """The subject with which a finding's message starts."""
    name: str
    kind: Literal["declared", "assumed", "stored"]
    """"declared" for input of a registered tool or route, "assumed" for input of a plain function, and
    "stored" for data read from a file, database, process or the network.
    """


class Taint(NamedTuple):
    """The part of a taint source that a value depends on, and the traits established for that part."""

    source: TaintSource
    access_path: tuple[str, ...] = ()
    """The accesses that derive this part from the source, so that a check of one part does not clear another.
    """
    traits: Traits = EMPTY_SET

    @property
    def name(self) -> str:
        return " ".join((self.source.name, *self.access_path))


type Facts = frozenset[Taint]
"""Each fact states that an access path of a source, and every extension of that path, has its traits."""


class LibraryObject(NamedTuple):
    """One of several library objects that a value may refer to."""

    dotted_name: str


class AbstractValue(NamedTuple):
    """What is known statically about a runtime value."""

    dotted_name: str = ""
    """The qualified name, in the notation of `tables.name_patterns`."""
    taints: frozenset[Taint] = EMPTY_SET
    tags: frozenset[str] = EMPTY_SET
    """Provenance other than taint, such as `random`. Tags propagate to every derived value."""
    constants: frozenset[Any] = EMPTY_SET
    """The literals that the value may equal."""
    is_constant: bool = False
    """Whether the value is the same in every run."""
    text: str = UNKNOWN_TEXT
    items: tuple[AbstractValue, ...] | None = None
    fields: tuple[tuple[Any, AbstractValue], ...] | None = None
    """A dict's entries, or an object's attributes."""
    node_count: int = 1
    """The number of abstract values in this one, including itself and nested items and fields."""
    targets: tuple[Any, ...] = ()
    """The functions, classes or modules of the analyzed code that the value may refer to."""
    instance_of: Any = None
    receiver: AbstractValue | None = None
    if_true: Facts | None = EMPTY_SET
    if_false: Facts | None = EMPTY_SET
    """The facts implied when the value is truthy (if_true) or falsy (if_false). None if that is infeasible.
    """

    @property
    def constant(self) -> Any:
        return next(iter(self.constants)) if len(self.constants) == 1 and self.is_constant else None

    @property
    def string_constants(self) -> list[str]:
        texts = (c.decode("latin-1") if isinstance(c, bytes) else c for c in self.constants)
        return sorted(text for text in texts if isinstance(text, str))

    @property
    def int_constants(self) -> list[int]:
        return sorted(c for c in self.constants if isinstance(c, int))

    def get_field(self, key: object) -> AbstractValue | None:
        """Return the dict entry or attribute stored under key, or None."""
        return next((value for name, value in self.fields or () if name == key), None)

    def get_unsanitized_taints(self, hazard: Hazard) -> list[Taint]:
        """Return the taints whose traits do not mitigate hazard, sorted by source and access path."""
        return sorted((t for t in self.taints if not hazard.is_mitigated_by(t.traits)), key=lambda t: t[:2])


UNTAINTED = AbstractValue()
UNKNOWN = AbstractValue(tags=frozenset({"unknown"}))


@lru_cache(maxsize=4096, typed=True)
def make_literal(constant: object) -> AbstractValue:
    """Return the abstract value of a literal constant."""
    text = constant.decode("latin-1") if isinstance(constant, bytes) else constant
    return AbstractValue(
        constants=frozenset((constant,)),
        is_constant=True,
        text=text.replace(UNKNOWN_TEXT, "?") if isinstance(text, str) else UNKNOWN_TEXT,
        if_true=EMPTY_SET if constant else None,
        if_false=None if constant else EMPTY_SET,
    )


NONE = make_literal(None)


def combine_values(values: Iterable[AbstractValue], dotted_name: str = "") -> AbstractValue:
    """Return a value derived from values, with the union of their taints and tags."""
    taints, tags = EMPTY_SET, EMPTY_SET
    for value in values:
        if value.taints:
            taints = taints | value.taints
        if value.tags:
            tags = tags | value.tags
    return AbstractValue(dotted_name, _widen_taints(taints) if len(taints) > _MAX_TAINTS else taints, tags)


@lru_cache(maxsize=256)
def _widen_taints(taints: frozenset[Taint], depth: int = 1) -> frozenset[Taint]:
    """Merge taints that share a source and the first depth accesses, keeping only their common traits."""
    traits_by_location: dict[tuple[TaintSource, tuple[str, ...]], Traits] = {}
    for source, access_path, traits in taints:
        traits_by_location[source, access_path[:depth]] = (
            traits_by_location.get((source, access_path[:depth]), traits) & traits
        )
    if depth and len(traits_by_location) > _MAX_TAINTS:
        return _widen_taints(taints, 0)
    return frozenset(Taint(*location, traits) for location, traits in traits_by_location.items())


def make_sequence(items: Sequence[AbstractValue], dotted_name: str = "") -> AbstractValue:
    """Return a sequence of items, widened to a head and a summary if it exceeds _MAX_NODE_COUNT."""
    combined = combine_values(items, dotted_name)._replace(
        is_constant=bool(items) and all(item.is_constant for item in items)
    )
    node_count = 1 + sum(item.node_count for item in items)
    if node_count > _MAX_NODE_COUNT:
        return combined._replace(items=(_drop_structure(items[0]), _summarize_items(items[1:])), node_count=3)
    return combined._replace(items=tuple(items), node_count=node_count)


def make_record(fields: dict[Any, AbstractValue], prototype: AbstractValue = UNTAINTED) -> AbstractValue:
    """Return a dict or an object with fields, and with the name and class of prototype."""
    node_count = 1 + sum(value.node_count for value in fields.values())
    if node_count > _MAX_NODE_COUNT:
        fields, node_count = {key: _drop_structure(value) for key, value in fields.items()}, 1 + len(fields)
    combined = combine_values(fields.values(), prototype.dotted_name)
    return combined._replace(
        fields=tuple(fields.items()), node_count=node_count, instance_of=prototype.instance_of
    )


def _summarize_items(items: Sequence[AbstractValue]) -> AbstractValue:
    return combine_values(items)._replace(targets=tuple(*item.targets for item in items))


def _drop_structure(value: AbstractValue) -> AbstractValue:
    return value._replace(items=None, fields=None, receiver=None, node_count=1)


def extend_access_path(value: AbstractValue, access: str, dotted_name: str = "") -> AbstractValue:
    """Return the part of value that access selects, such as an attribute, a key or a call result."""
    if not value.taints:
        return AbstractValue(dotted_name, EMPTY_SET, value.tags)
    taints = (
        Taint(t.source, (*t.access_path, access)[:MAX_ACCESS_PATH_LENGTH], t.traits) for t in value.taints
    )
    return AbstractValue(dotted_name, frozenset(taints), value.tags)


def is_template(value: AbstractValue) -> bool:
    """Return whether value is a t-string on every path that carries untrusted data."""
    return value.dotted_name == TEMPLATE_TYPE_NAME and all(
        taint.access_path[-1:] == (TEMPLATE_TYPE_NAME,) for taint in value.taints
    )


def add_traits(value: AbstractValue, traits: Traits) -> AbstractValue:
    """Return value with traits added to each of its taints."""
    return apply_facts(value, make_facts(value, traits)) if value.taints else value


def add_tags(value: AbstractValue, *tags: str) -> AbstractValue:
    """Return value with tags added."""
    return value._replace(tags=value.tags.union(tags))


def make_facts(value: AbstractValue, traits: Iterable[str]) -> Facts:
    """Return facts stating that every taint of value has traits."""
    return frozenset(Taint(t.source, t.access_path, frozenset(traits)) for t in value.taints)


def apply_facts(value: AbstractValue, facts: Facts) -> AbstractValue:
    """Return value with facts stored in its taints, so that they outlive the path on which they hold."""
    if not value.taints or not facts:
        return value
    taints = _apply_facts_to_taints(value.taints, facts)
    if taints == value.taints:
        return value
    return value._replace(
        taints=taints,
        items=value.items and tuple(apply_facts(item, facts) for item in value.items),
        fields=value.fields and tuple((key, apply_facts(item, facts)) for key, item in value.fields),
    )


@lru_cache(maxsize=4096)
def _apply_facts_to_taints(taints: frozenset[Taint], facts: Facts) -> frozenset[Taint]:
    return frozenset(apply_facts_to_taint(taint, facts) for taint in taints)


@lru_cache(maxsize=64)
def _index_facts_by_source(facts: Facts) -> dict[TaintSource, dict[tuple[str, ...], Traits]]:
    index: dict[TaintSource, dict[tuple[str, ...], Traits]] = {}
    for source, access_path, traits in facts:
        traits_by_path = index.setdefault(source, {})
        traits_by_path[access_path] = (
            traits_by_path[access_path] | traits if access_path in traits_by_path else traits
        )
    return index


def apply_facts_to_taint(taint: Taint, facts: Facts) -> Taint:
    """Return taint with the traits of every fact about a prefix of its access path."""
    source, access_path, traits = taint
    traits_by_path = _index_facts_by_source(facts).get(source)
    if traits_by_path is None:
        return taint
    for length in range(len(access_path) + 1):
        if (
            extra_traits := traits_by_path.get(access_path[:length])
        ) is not None and not extra_traits <= traits:
            traits = traits | extra_traits
    return taint if traits is taint.traits else Taint(source, access_path, traits)
