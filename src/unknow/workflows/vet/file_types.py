"""Classify files as Python source, executable code that `vet` cannot analyze, or data."""

import re
from pathlib import Path

PYTHON_SUFFIXES = (".py", ".pyw")
HEADER_BYTES = 256

_SOURCE_SUFFIXES = {
    "JavaScript": "js mjs cjs jsx vue svelte coffee",
    "TypeScript": "ts mts cts tsx",
    "shell": "sh bash zsh ksh csh fish command nu awk",
    "Windows script": "bat cmd ps1 psm1 vbs wsf",
    "C or C++": "c cc cpp cxx cu m mm",
    "Cython": "pyx pxi",
    "JVM": "java kt kts scala groovy clj cljs",
    ".NET": "cs csx fs fsx vb",
    "Go": "go",
    "Rust": "rs",
    "Ruby": "rb",
    "PHP": "php phtml",
    "Perl": "pl pm",
    "non-Python": "swift lua r jl dart ex exs erl hs ml nim zig cr tcl rkt lisp f90 mojo hy applescript scpt",
}
_COMPILED_SUFFIXES = "pyc pyo pyd so dll dylib exe node wasm class jar war beam"
_PACKAGE_SUFFIXES = "whl egg pyz pyzw pex phar mcpb dxt"
_COMPILED_REASON = "compiled code, which cannot be checked"
_REASON_BY_SUFFIX = {
    **{
        f".{suffix}": f"{language} source; only Python is checked"
        for language, suffixes in _SOURCE_SUFFIXES.items()
        for suffix in suffixes.split()
    },
    **{f".{suffix}": _COMPILED_REASON for suffix in _COMPILED_SUFFIXES.split()},
    **{f".{suffix}": "a packaged program. Unpack it" for suffix in _PACKAGE_SUFFIXES.split()},
    ".ipynb": "a notebook. Export it as a script",
}
# ELF, WebAssembly, Mach-O, Java class or universal binary, Windows PE.
_BINARY_MAGIC = re.compile(rb"\x7fELF|\0asm|[\xce\xcf]\xfa\xed\xfe|\xca\xfe\xba\xbe|MZ[\x90\x78P]\0")
_PYTHON_SHEBANG = re.compile(rb"#!\s*(?:\S*/)?(?:env\s+(?:-\S+\s+|\w+=\S*\s+)*)?(?:python|pypy|uv run)")
_PTH_IMPORT = re.compile(rb"^import[ \t]", re.MULTILINE)
_MAX_PTH_BYTES = 1024**2
_CI_DIRECTORIES = frozenset(
    ".github .gitlab .gitea .forgejo .circleci .buildkite .azure-pipelines .ci .devcontainer .githooks "
    ".husky".split()
)
_CI_FILES = frozenset(".gitlab-ci.yml .travis.yml azure-pipelines.yml bitbucket-pipelines.yml".split())
_SHELL_SUFFIXES = ("", ".sh", ".bash", ".bat", ".cmd", ".ps1")
_BUILD_SCRIPT_STEM = re.compile(
    r"(?:run[-_])?(?:build|release|publish|bump|lint|format|tests?|coverage|clean)"
    r"(?:[-_](?:docs|version|wheels?|package|all))?"
)


def is_python_source(path: Path, header: bytes) -> bool:
    """Return whether `path` has a Python suffix, or its first bytes, `header`, are a Python shebang."""
    return path.suffix.lower() in PYTHON_SUFFIXES or bool(_PYTHON_SHEBANG.match(header))


def has_unsupported_suffix(name: str) -> bool:
    """Return whether the file name `name` is that of code in another language, or of compiled code."""
    return Path(name).suffix.lower() in _REASON_BY_SUFFIX


def is_ci_file(relative_path: Path) -> bool:
    """Return whether `relative_path` configures CI, Git hooks or a development container."""
    return relative_path.name in _CI_FILES or not _CI_DIRECTORIES.isdisjoint(relative_path.parts[:-1])


def is_build_script(relative_path: Path, header: bytes) -> bool:
    """Return whether `relative_path`, which starts with `header`, is a script such as `release.sh`."""
    if relative_path.suffix not in _SHELL_SUFFIXES or _BINARY_MAGIC.match(header):
        return False
    is_shell_script = bool(relative_path.suffix or re.match(rb"#!.*sh\b", header))
    return is_shell_script and (
        relative_path.parts[0] == "ci" or bool(_BUILD_SCRIPT_STEM.fullmatch(relative_path.stem))
    )


def describe_unsupported_code(path: Path, header: bytes) -> str:
    """Identify executable code that is not Python source.

    Args:
        path: A regular file.
        header: Its first `HEADER_BYTES` bytes.

    Returns:
        The reason why the file cannot be checked, or "" for Python source and for data.

    Raises:
        OSError: If a `.pth` file cannot be read.
    """
    if _BINARY_MAGIC.match(header):
        return _COMPILED_REASON
    if reason := _REASON_BY_SUFFIX.get(path.suffix.lower()):
        return reason
    if is_python_source(path, header):
        return ""
    if header.startswith(b"#!"):
        return "a script for another interpreter; only Python is checked"
    if path.suffix == ".pth" and b"\0" not in header:  # PyTorch checkpoints share the suffix.
        with path.open("rb") as file:
            if _PTH_IMPORT.search(file.read(_MAX_PTH_BYTES)):
                return "a path configuration file, whose import lines run when Python starts"
    return ""


def is_documentation_asset(relative_path: Path) -> bool:
    """Return whether `relative_path` is Sphinx's `make.bat`, or a script of HTML docs or coverage."""
    directories = set(relative_path.parts[:-1])
    in_docs = bool(directories & {"doc", "docs"})
    if relative_path.suffix == ".js":
        asset_directories = {"_static", "_build", "build", "javascripts", "assets"}
        is_mkdocs_asset = relative_path.parts[:3] == ("site", "assets", "javascripts")
        return (
            is_mkdocs_asset or "htmlcov" in directories or (in_docs and bool(directories & asset_directories))
        )
    return in_docs and relative_path.name == "make.bat"
