"""Sanitizers and other library calls that change taint. An unlisted call propagates taint unchanged."""

import stat
import string

from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.name_patterns import NameTable, make_name_set

_PATH_MODULES = "{os.path,posixpath}"
_URL_QUOTED_TRAITS = h.get_charset_traits("a%_.~-+")
_SINGLE_LINE_TRAITS = frozenset("\r\n")


def _get_mitigation_traits(*hazards: h.Hazard) -> h.Traits:
    return frozenset(hazard.name for hazard in hazards)


SANITIZERS = NameTable(
    [
        ("int float round abs decimal.Decimal fractions.Fraction math.{ceil,floor}", h.NUMBER_TRAITS),
        ("len bool hash id sum type *.{count,index,hexdigest,digest,hex,isoformat}", h.SANITIZED_TRAITS),
        ("uuid.{UUID,uuid3,uuid5} datetime.*.{strptime,fromisoformat} *.ObjectId", h.SANITIZED_TRAITS),
        (
            "ipaddress.{ip_address,ip_network,IPv4Address,IPv6Address}",
            h.SANITIZED_TRAITS - _get_mitigation_traits(h.HOST) - {".", ":"},
        ),
        (
            "base64.{urlsafe_b64encode,b32encode,b16encode} binascii.hexlify",
            h.get_charset_traits("a-_=") | _get_mitigation_traits(h.SQL),
        ),
        ("base64.b64encode", h.get_charset_traits("a+/=") | _get_mitigation_traits(h.SQL)),
        (
            "urllib.parse.{quote_plus,urlencode} django.utils.http.urlencode",
            _URL_QUOTED_TRAITS | _get_mitigation_traits(h.SQL),
        ),
        ("urllib.parse.quote requests.utils.quote", _URL_QUOTED_TRAITS - {"/"}),
        ("*.{secure_filename,get_valid_filename,sanitize_filename,slugify}", h.get_charset_traits("a_.-")),
        (f"{_PATH_MODULES}.basename ntpath.basename", frozenset("/")),
        ("*.safe_join", _get_mitigation_traits(h.PATH)),
        ("{shlex,pipes}.quote shlex.join", _get_mitigation_traits(h.SHELL)),
        (
            "{html,markupsafe,flask,jinja2}.escape django.utils.html.{escape,conditional_escape}",
            frozenset("<>'\""),
        ),
        (
            "*.{xhtml_escape,escapejs,quoteattr,htmlsafe_json_dumps}",
            frozenset("<>'\"") | _get_mitigation_traits(h.HTML),
        ),
        ("xml.sax.saxutils.escape cgi.escape", frozenset("<>")),
        ("{bleach,nh3}.clean bleach.*.clean", _get_mitigation_traits(h.HTML)),
        (
            "{flask,quart}.{render_template,render_template_string,jsonify,url_for,redirect}",
            h.SANITIZED_TRAITS,
        ),
        (
            "django.*.{render,render_to_string,format_html,format_html_join,reverse,JsonResponse}",
            h.SANITIZED_TRAITS,
        ),
        ("{re,regex}.escape fnmatch.translate", _get_mitigation_traits(h.REGEX)),
        ("repr ascii", _SINGLE_LINE_TRAITS | _get_mitigation_traits(h.CODE)),
        ("{json,orjson,ujson}.dumps", _SINGLE_LINE_TRAITS | {h.SCALAR}),
        ("markdown{,2}.markdown markdown.Markdown().convert commonmark.commonmark", frozenset({h.IN_HTML})),
        ("*.{splitlines,OutputString} http.cookies.*.output", _SINGLE_LINE_TRAITS),
        ("{xml,lxml}.*.tostring", _get_mitigation_traits(h.HTML)),
        ("str", frozenset({h.SCALAR})),
        (
            "psycopg*.sql.{Identifier,Literal} *.{quote_ident,quote_identifier,escape_string}",
            _get_mitigation_traits(h.SQL),
        ),
        ("sqlalchemy.{select,insert,update,delete,bindparam} sqlmodel.select", _get_mitigation_traits(h.SQL)),
        (
            "*.{where,filter,filter_by,values,params,bindparams,limit,offset,order_by}",
            _get_mitigation_traits(h.SQL),
        ),
        ("*.{escape_filter_chars,escape_rdn,filter_format}", _get_mitigation_traits(h.LDAP)),
        ("email.utils.encode_rfc2231 django.utils.http.content_disposition_header", _SINGLE_LINE_TRAITS),
    ]
)
VALIDATING_CONSTRUCTORS = make_name_set(
    "int float decimal.Decimal uuid.UUID datetime.*.{strptime,fromisoformat} "
    "ipaddress.{ip_address,ip_network,IPv4Address,IPv6Address}"
)
"""These raise on invalid input, so after the call the argument has the same traits as the result."""
PATH_NORMALIZERS = make_name_set(f"{_PATH_MODULES}.{{abspath,realpath,normpath}} *.resolve")
DECODERS = make_name_set(
    "urllib.parse.{unquote,unquote_plus} html.unescape base64.{b64,urlsafe_b64,b32,b85,a85}decode "
    "codecs.decode bytes.fromhex binascii.{unhexlify,a2b_base64} zlib.decompress json.loads"
)
"""Decoding can reintroduce characters that a guard has excluded."""
VALUE_PRESERVING_CALLS = make_name_set(
    "str bytes list tuple set frozenset sorted reversed dict frozendict type ord int float abs iter compile "
    "*.{strip,lstrip,rstrip,lower,upper,casefold,encode,decode,keys} copy.deepcopy unicodedata.normalize "
    "*.{copy,as_posix,expanduser,absolute,resolve} os.fspath pathlib.{Pure,}{Posix,}Path "
    "{os.path,posixpath}.{abspath,realpath,normpath,normcase} urllib.request.Request "
    "ast.{parse,walk,iter_child_nodes,fix_missing_locations} ipaddress.{ip_address,IPv4Address,IPv6Address} "
    "socket.{gethostbyname,gethostbyname_ex,getaddrinfo}"
)
"""A guard on the result of one of these also applies to its argument."""
URL_PARSERS = make_name_set("*.{urlparse,urlsplit,parse_url} {yarl,httpx,httpx2}.URL")

CHARACTER_TESTS = {
    **dict.fromkeys(("isalnum", "isalpha"), h.get_charset_traits("a0")),
    **dict.fromkeys(("isdigit", "isdecimal", "isnumeric"), h.NUMBER_TRAITS),
    "isidentifier": h.get_charset_traits("a_"),
    "isprintable": _SINGLE_LINE_TRAITS,
}
VALIDATION_PREDICATES = NameTable(
    [
        ("*.{url_has_allowed_host_and_scheme,is_safe_url}", _get_mitigation_traits(h.REDIRECT)),
        ("validators.{domain,hostname,ipv4,uuid,slug}", h.get_charset_traits("a.-_")),
    ]
)
TRAITS_BY_TYPE = {
    **dict.fromkeys("int float Decimal StrictInt conint confloat".split(), h.NUMBER_TRAITS),
    **dict.fromkeys("PositiveInt NonNegativeInt PositiveFloat".split(), h.NUMBER_TRAITS | {h.HAS_MINIMUM}),
    **dict.fromkeys("bool None Literal UUID UUID4 date datetime time timedelta".split(), h.SANITIZED_TRAITS),
    **dict.fromkeys("str bytes constr".split(), frozenset({h.SCALAR, h.IS_TEXT})),
    **dict.fromkeys("Path HttpUrl AnyUrl AnyHttpUrl".split(), frozenset({h.SCALAR})),
    "EmailStr": _SINGLE_LINE_TRAITS | {h.SCALAR},
}

LIBRARY_CONSTANTS: dict[str, object] = {
    **{f"stat.{name}": value for name, value in vars(stat).items() if name.startswith("S_I")},
    **{f"string.{name}": value for name, value in vars(string).items() if name in string.__all__},
    **dict.fromkeys(("os.sep", "os.path.sep"), "/"),
    **dict.fromkeys(("os.pardir", "os.path.pardir"), ".."),
    "Crypto.Cipher.AES.block_size": 16,
    "cryptography.hazmat.primitives.ciphers.algorithms.AES.block_size": 128,
    "os.linesep": "\n",
    "sys.executable": "python",
    "tempfile.gettempdir()": "/tmp",
    "pathlib.Path.home()": "~",
}
LIBRARY_CONSTANTS = {name: value for name, value in LIBRARY_CONSTANTS.items() if isinstance(value, int | str)}
