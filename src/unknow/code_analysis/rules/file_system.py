"""Detect insecure file permissions and unsafe archive extraction."""

import re
import stat

from unknow.code_analysis.domain.frames import CallSite
from unknow.code_analysis.domain.memory_model import ARCHIVE_MEMBER_SOURCE
from unknow.code_analysis.domain.taint import UNKNOWN_TEXT, UNTAINTED, AbstractValue
from unknow.code_analysis.rules.command_injection import format_command_line, get_executed_command
from unknow.code_analysis.rules.taint_sinks import check_call_sink
from unknow.code_analysis.tables import hazards as h
from unknow.code_analysis.tables.name_patterns import (
    NameTable,
    compile_keyword_pattern,
    make_name_set,
    split_identifier_words,
)

_SECRET_KEYWORDS = compile_keyword_pattern(
    "secret token credential password passwd private_key api_key ssh_key key_(file|path) pem env"
)
_PRIVATE_KEYWORDS = compile_keyword_pattern(
    "owner private confidential sensitive key backup payroll payslip salar* medical patient personal"
)
_PUBLIC_KEYWORDS = compile_keyword_pattern("public* publish* pub certificate website static")
_OPENERS = make_name_set("open *.{open,ZipFile,GzipFile,File}")
_CREATED_PATH_ARGUMENTS = NameTable(
    [
        ("*.{write_text,write_bytes,touch}", "self"),
        ("shutil.{copy,copy2,copyfile,move} urllib.request.urlretrieve", "1"),
        ("*.{save,savefig,to_csv,to_excel,to_json} sqlite3.connect logging.FileHandler shelve.open", "0"),
        ("shutil.make_archive *.extractall", "0"),
    ]
)
_MODE_ARGUMENTS = NameTable(
    [
        ("os.{chmod,fchmod,lchmod,mkdir,makedirs,mkfifo,mknod}", "1 mode"),
        ("{os,dbm,dbm.*}.open", "2 mode"),
        ("pathlib.*.{chmod,mkdir,touch}", "0 mode"),
        ("*.{chmod,mkdir}", "1 0 mode"),
    ]
)
_DECIMAL_MODE_TYPOS = {400, 440, 444, 600, 640, 644, 660, 700, 750, 755}
_WORLD_WRITABLE_COMMAND = re.compile(
    r"\b(?:chmod +(?:-\w+ +)*|(?:install|mkdir) .*-m *)(?:[0-7]?[0-7]{2}[2367]\b|[ugo]*[ao][ugo]*[+=][rx]*w)"
    r"|\bsetfacl .*\bo(?:ther)?::?r?w|\bi?cacls .*\b(?:Everyone|Users):[(A-Z)]*[FMW]"
)
_GRANT_TO_ALL = re.compile(r"\s*GRANT (?:ALL|INSERT|UPDATE|DELETE).* TO PUBLIC\b", re.IGNORECASE)
_WORLD_READABLE_COMMAND = re.compile(r"\bchmod +(?:-\w+ +)*(?:[0-7]?[0-7]{2}[45]\b|[ugo]*[ao][ugo]*[+=]r)")


def check_call(call: CallSite) -> None:
    """Check the permissions that call sets and the archives that it extracts, and record file writes."""
    if (path := get_written_path(call)) is not None:
        call.frame.record_effect("opened", call.node, path.text)
        if "opener" not in call.keywords and _writes_secret_file(call, path):
            call.frame.record_effect("plain secret", call.node)
    if selectors := _MODE_ARGUMENTS.get(call.dotted_name):
        _check_mode(call, call.get_argument(selectors))
    elif call.dotted_name == "os.umask":
        masks = call.get_argument("0").int_constants
        if all(mask & stat.S_IROTH for mask in masks):
            call.frame.record_effect("restricted", call.node)
        if any(not mask & stat.S_IWOTH for mask in masks):
            call.report_finding("permissions", 732, "With this umask, new files are world-writable.")
    elif call.method in ("extractall", "extract", "unpack_archive"):
        _check_archive(call)
    elif (command := get_executed_command(call)) is not None:
        text = format_command_line(command)
        if _WORLD_WRITABLE_COMMAND.search(text):
            call.report_finding("permissions", 732, "The command lets every user write the file.")
        elif _WORLD_READABLE_COMMAND.search(text) and _is_secret_path(call, command):
            call.report_finding("permissions", 732, "The command lets every user read a secret.")
    elif call.method == "execute" and _GRANT_TO_ALL.match(call.get_argument("0").text):
        call.report_finding("permissions", 732, "Every user of the database may change the data.")
    elif call.keywords or call.method == "make_public":
        _check_permission_keywords(call)


def _check_permission_keywords(call: CallSite) -> None:
    if any(
        is_world_writable_mode(bits)
        for mode in call.get_arguments("mode permissions")
        for bits in mode.int_constants
    ):
        call.report_finding("permissions", 732, "The mode lets every user write it.")
    acl = call.keywords.get("ACL") or call.get_argument("ExtraArgs").get_field("ACL") or UNTAINTED
    is_public = call.method == "make_public" or call.get_argument("public_access").text in (
        "container",
        "blob",
    )
    if is_public or acl.text.startswith(("public-read", "authenticated-read")):
        name = call.get_argument("Key 0")
        is_intentional = "write" not in acl.text and not (
            _is_secret_path(call, name) or _PRIVATE_KEYWORDS.search(split_identifier_words(name.text))
        )
        call.report_finding("permissions", 732, "The object is publicly accessible.", is_note=is_intentional)


def is_world_writable_mode(bits: int) -> bool:
    """Return whether bits, which may be any integer, is a plausible file mode that is world-writable."""
    return bits & 0o602 == 0o602 and bits <= 0o177777


def get_written_path(call: CallSite) -> AbstractValue | None:
    """Return the path that call creates or opens for writing, or None."""
    if call.dotted_name == "os.open":
        return (
            call.get_argument("0")
            if "O_CREAT" in call.get_argument("1").dotted_name
            and "O_EXCL" not in call.get_argument("1").dotted_name
            else None
        )
    if selectors := _CREATED_PATH_ARGUMENTS.get(call.dotted_name):
        return call.get_argument(selectors)
    if call.dotted_name in _OPENERS:
        is_method = call.dotted_name.startswith("pathlib.")
        mode = call.get_argument("0 mode" if is_method else "1 mode").text
        return (
            call.get_argument("self" if is_method else "0 file")
            if {"w", "a", "+"} & set(mode) and len(mode) <= 5
            else None
        )
    return None


def _writes_secret_file(call: CallSite, path: AbstractValue) -> bool:
    name_words = split_identifier_words(f"{call.frame.name} {path.text.replace(UNKNOWN_TEXT, ' ')}")
    return (
        "random" not in path.tags
        and bool(_SECRET_KEYWORDS.search(name_words))
        and not _PUBLIC_KEYWORDS.search(name_words)
    )


def _is_secret_path(call: CallSite, path: AbstractValue) -> bool:
    function, path_words = call.frame.function, split_identifier_words(format_command_line(path))
    parameters = split_identifier_words(" ".join(p.arg for p in function.node.args.args)) if function else ""
    if (
        _PUBLIC_KEYWORDS.search(f"{split_identifier_words(call.frame.name)} {path_words}")
        and "private" not in path_words
    ):
        return False
    return bool(
        _SECRET_KEYWORDS.search(f"{call.frame.description_words} {path_words} {parameters}")
        or _PRIVATE_KEYWORDS.search(call.frame.description_words)
    )


def _check_mode(call: CallSite, mode: AbstractValue) -> None:
    check_call_sink(call, h.FILE_MODE, mode)
    path = call.get_argument("self" if call.dotted_name.startswith("pathlib.") else "0")
    is_secret = (
        _SECRET_KEYWORDS.search(split_identifier_words(path.text))
        if "dir" in call.method
        else _is_secret_path(call, path)
    )
    for bits in mode.int_constants:
        if bits in _DECIMAL_MODE_TYPOS:
            call.report_finding("permissions", 732, f"The mode {bits} is decimal, so it means {bits:#o}.")
        elif bits & stat.S_IWOTH or (bits & stat.S_IWGRP and "chmod" in call.method and is_secret):
            call.report_finding("permissions", 732, f"Mode {bits & 0o7777:#o} lets other users write it.")
        elif bits & stat.S_ISUID and bits & stat.S_IXOTH:
            call.report_finding(
                "permissions", 732, f"Mode {bits & 0o7777:#o} lets every user run it as its owner."
            )
        elif bits & stat.S_IROTH and is_secret:
            call.report_finding("permissions", 732, f"Mode {bits & 0o7777:#o} lets every user read a secret.")
    if call.get_arguments("2 mode" if call.dotted_name == "os.open" else "1 mode") or "chmod" in call.method:
        call.frame.record_effect("restricted", call.node)


def _check_archive(call: CallSite) -> None:
    archive, member = (
        call.receiver,
        call.get_argument("0 member" if call.method == "extract" else "1 members"),
    )
    is_checked = any(fact.source == ARCHIVE_MEMBER_SOURCE for fact in call.frame.state.facts)
    is_filtered = (
        call.get_argument("filter").text in ("data", "tar")
        or "filter" in call.get_argument("filter").dotted_name
    )
    if archive.dotted_name.startswith("tarfile.") or call.dotted_name == "shutil.unpack_archive":
        is_member_sanitized = bool(member.taints) and not member.get_unsanitized_taints(h.PATH)
        if not (is_filtered or is_member_sanitized or _are_member_paths_validated(call)):
            call.report_finding("archive", 22, f"`{call.display_name}` extracts to unchecked member paths.")
    elif archive.dotted_name.startswith("zipfile.") and call.method == "extractall" and not is_checked:
        call.frame.record_effect("unpacked", call.node)


def _are_member_paths_validated(call: CallSite) -> bool:
    traits = frozenset().union(
        *(fact.traits for fact in call.frame.state.facts if fact.source == ARCHIVE_MEMBER_SOURCE)
    )
    return h.PATH.is_mitigated_by(traits)
