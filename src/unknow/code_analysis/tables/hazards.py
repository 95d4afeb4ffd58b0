"""Hazards (sink categories), and the traits that make tainted text safe for each.

A trait is a character that the text cannot contain, one of the constants below, or the name of a mitigated
hazard. Sanitizers, guards and the text's context in a longer string all add traits.
"""

import string
from dataclasses import dataclass

type Traits = frozenset[str]

SPECIAL_CHARACTERS = frozenset(string.punctuation + " \r\n")
NO_LETTERS = "no letters"
NO_DOTDOT = "no .."
RELATIVE = "does not start with /"
NO_LEADING_DASH = "does not start with -"
LEADING_SLASH, NO_DOUBLE_SLASH = "starts with /", "does not start with //"
WEB_SCHEME = "has a checked scheme"
SCALAR = "is no dict or list"
IS_TEXT = "is declared to be text"
HAS_MINIMUM = "has a lower bound"
NO_NAN = "is not NaN"
PUBLIC_ADDRESS, ALLOWLISTED_HOST = "has no private address", "has a listed host"
IS_SETTING = "is named like the operator's choice"
AT_LEAST = "is at least "
"""The prefix of a trait that ends with a known lower bound."""

NORMALIZED_PATH = "is a normalised path"
HAS_PREFIX = "follows other text"
SUBDOMAIN = "starts before a fixed domain"
IN_SINGLE_QUOTES, IN_DOUBLE_QUOTES = "starts inside single quotes", "starts inside double quotes"
IN_HTML = "starts inside HTML"
IN_HEADER = "starts inside a header's line"
IN_URL_PATH = "starts inside a URL's path"
PREFIX_ONLY = "starts with a directory name"
"""The traits from NORMALIZED_PATH to this one describe context, so they are not in SANITIZED_TRAITS."""


@dataclass(frozen=True)
class Hazard:
    """A category of sink, with the traits that make tainted input safe for it."""

    name: str
    cwe: int
    consequence: str
    """Completes the message "The parameter reaches this call, …"."""
    mitigations: tuple[Traits, ...] = ()
    """Alternative trait sets, any one of which mitigates the hazard."""

    def is_mitigated_by(self, traits: Traits) -> bool:
        """Return whether text with traits is safe for this hazard."""
        return self.name in traits or any(mitigation <= traits for mitigation in self.mitigations)


def _make_trait_sets(*sets: str | set[str]) -> tuple[Traits, ...]:
    return tuple(map(frozenset, sets))


_QUERY_MITIGATIONS = _make_trait_sets(
    {IN_SINGLE_QUOTES, "'"}, {IN_DOUBLE_QUOTES, '"'}, "'\"(;=", "'\" (", {NO_LETTERS, "'", '"', "="}
)

PATH = Hazard(
    "path",
    22,
    "and can name a file outside the intended directory",
    _make_trait_sets("/", {NO_DOTDOT, RELATIVE}, {".", RELATIVE}),
)
SHELL = Hazard("shell", 78, "and can add shell commands", _make_trait_sets(";|&$`\n"))
PROGRAM = Hazard("program", 78, "and chooses the program that runs")
OPTION = Hazard(
    "option", 88, "and can be parsed as an option of the program", _make_trait_sets("-", {NO_LEADING_DASH})
)
CODE = Hazard("code", 95, "and is run as code", _make_trait_sets({NO_LETTERS}, "(=", "(."))
REFLECTION = Hazard("name", 95, "and chooses the module or function that runs")
TEMPLATE = Hazard("template", 95, "and is run as a template", _make_trait_sets("{"))
HTML = Hazard("html", 79, "and is not escaped for its HTML context", _make_trait_sets("<"))
HEADER = Hazard("header", 113, "and a line break in it can add headers", _make_trait_sets("\r\n"))
LOG = Hazard("log", 117, "and a line break in it can forge log entries", _make_trait_sets("\n"))
SQL = Hazard("sql", 943, "as a part of the query's text, not as a bound value", _QUERY_MITIGATIONS)
NOSQL = Hazard("document", 943, "and can contain query operators such as $ne", _make_trait_sets({SCALAR}))
LDAP = Hazard("ldap", 943, "and can rewrite the LDAP filter", _make_trait_sets("*()"))
XPATH = Hazard("xpath", 643, "and can rewrite the XPath expression", _QUERY_MITIGATIONS)
HOST = Hazard(
    "host", 918, "and chooses the host that is contacted", _make_trait_sets({SUBDOMAIN, "/", "#", "?"}, "./:")
)
URL_PATH = Hazard(
    "url path", 918, "and can leave the intended path of the URL", _make_trait_sets("/", ".", {NO_DOTDOT})
)
REDIRECT = Hazard(
    "redirect",
    601,
    "and chooses the site that the user is sent to",
    _make_trait_sets({HOST.name}, {LEADING_SLASH, NO_DOUBLE_SLASH}, "/:"),
)
REGEX = Hazard(
    "regex", 1333, "as a regular expression, which can take exponential time", _make_trait_sets("(*+")
)
DESERIALIZATION = Hazard("object", 502, "which can run code while it loads")
XML_ENTITY = Hazard("entity", 611, "with external entities enabled")
SIZE = Hazard("size", 400, "and sets the time or memory used, with no upper bound")
DECOMPRESSION = Hazard("expansion", 400, "and is unpacked with no limit on the result's size")
FILE_MODE = Hazard("mode", 732, "and chooses the permissions")
MASS_ASSIGNMENT = Hazard("field", 20, "and chooses which attribute is overwritten")

HAZARDS = [
    PATH,
    SHELL,
    PROGRAM,
    OPTION,
    CODE,
    REFLECTION,
    TEMPLATE,
    HTML,
    HEADER,
    LOG,
    SQL,
    NOSQL,
    LDAP,
    XPATH,
    HOST,
    URL_PATH,
    REDIRECT,
    REGEX,
    DESERIALIZATION,
    XML_ENTITY,
    SIZE,
    DECOMPRESSION,
    FILE_MODE,
    MASS_ASSIGNMENT,
]
_VALIDATION_TRAITS = {NO_LETTERS, NO_DOTDOT, RELATIVE, NO_LEADING_DASH, WEB_SCHEME, SCALAR, HAS_MINIMUM}
SANITIZED_TRAITS: Traits = SPECIAL_CHARACTERS | _VALIDATION_TRAITS | {hazard.name for hazard in HAZARDS}
NUMBER_TRAITS: Traits = SANITIZED_TRAITS - {SIZE.name, FILE_MODE.name, HAS_MINIMUM}
STORED_DATA_TRAITS: Traits = frozenset(
    {
        HAS_MINIMUM,
        *(h.name for h in HAZARDS if h not in (SHELL, CODE, DESERIALIZATION, DECOMPRESSION, XML_ENTITY)),
    }
)
"""Data from a file, database or the network is untrusted only where it is executed or unpacked."""


def get_charset_traits(allowed_characters: str | frozenset[str]) -> Traits:
    """Return the traits of a string that consists only of allowed_characters."""
    traits = {SCALAR, *SPECIAL_CHARACTERS.difference(allowed_characters)}
    if not any(character.isalpha() for character in allowed_characters):
        traits.add(NO_LETTERS)
    return frozenset(traits)
