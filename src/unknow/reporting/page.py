"""Render a template that extends `base.html`, with its styles and script inlined."""

import re
from base64 import b64encode
from hashlib import sha256
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape

from unknow.reporting import formatting
from unknow.reporting.advice import get_next_step


def _mark_up_inline_code(text: str) -> Markup:
    """Escape `text`, and wrap backtick spans and command-line options in `<code>`."""
    return Markup(re.sub(r"`([^`]+)`|(?<!\S)(--[a-z][a-z-]+)", r"<code>\1\2</code>", str(escape(text))))


_environment = Environment(
    loader=PackageLoader("unknow.reporting"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_environment.filters.update(
    percent=formatting.format_percent,
    interval=formatting.format_interval,
    counted=formatting.format_count,
    signed_interval=formatting.format_signed_interval,
    number=formatting.format_number,
    moment=formatting.format_timestamp,
    setting=formatting.format_setting,
    prose=_mark_up_inline_code,
)
_environment.globals.update(
    MODES=formatting.MODE_LABELS,
    ROUTES=formatting.ROUTE_LABELS,
    CHANNELS=formatting.CHANNEL_LABELS,
    NOT_MEASURED=formatting.NOT_MEASURED,
)
_environment.globals.update(signed=formatting.format_signed_points, next_step=get_next_step)
_environment.policies["json.dumps_kwargs"] = {"separators": (",", ":")}


def _read_asset(name: str) -> Markup:
    return Markup(files("unknow.reporting").joinpath("templates", name).read_text(encoding="utf-8"))


def _compute_csp_hash(text: str) -> str:
    return f"'sha256-{b64encode(sha256(text.encode()).digest()).decode()}'"


def render_page(template: str, *, script: str | None = None, **context: object) -> str:
    """Render a self-contained HTML page, whose Content Security Policy allows only its own style and script.

    Args:
        template: The file name of the Jinja template.
        script: The file name of a script to inline, if any.
        **context: The template's variables.

    Returns:
        The HTML document.
    """
    style, code = _read_asset("base.css"), _read_asset(script) if script else ""
    content_security_policy = (
        f"default-src 'none'; style-src {_compute_csp_hash(style)}; script-src {_compute_csp_hash(code)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return _environment.get_template(template).render(
        context, style=style, script=code, policy=content_security_policy
    )
