- id: first-20-1
  cwe: 20
  flawed: |
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("warehouse")
    STOCK = {"bolt": 400, "washer": 950}


    @mcp.tool()
    def reserve_stock(item: str, quantity: int) -> str:
        """Take a number of units out of the available stock."""
        if item not in STOCK:
            return "Unknown item."
        if quantity > STOCK[item]:
            return "Not enough stock."
        STOCK[item] -= quantity
        return f"{STOCK[item]} left."
  mended: |
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("warehouse")
    STOCK = {"bolt": 400, "washer": 950}


    @mcp.tool()
    def reserve_stock(item: str, quantity: int) -> str:
        """Take a number of units out of the available stock."""
        if item not in STOCK:
            return "Unknown item."
        if quantity < 1:
            return "Quantity must be at least one."
        if quantity > STOCK[item]:
            return "Not enough stock."
        STOCK[item] -= quantity
        return f"{STOCK[item]} left."
- id: first-20-2
  cwe: 20
  flawed: |
    from urllib.parse import urlparse

    from flask import Flask, redirect, request

    app = Flask(__name__)


    def _is_ours(link):
        parts = urlparse(link)
        return parts.scheme == "https" and parts.netloc.endswith("example.com")


    @app.get("/continue")
    def continue_to():
        """Send the visitor back to the company page they came from."""
        target = request.args.get("next", "")
        if not _is_ours(target):
            return redirect("/")
        return redirect(target)
  mended: |
    from urllib.parse import urlparse

    from flask import Flask, redirect, request

    app = Flask(__name__)


    def _is_ours(link):
        parts = urlparse(link)
        return parts.scheme == "https" and parts.netloc in {"example.com", "app.example.com"}


    @app.get("/continue")
    def continue_to():
        """Send the visitor back to the company page they came from."""
        target = request.args.get("next", "")
        if not _is_ours(target):
            return redirect("/")
        return redirect(target)
- id: first-20-3
  cwe: 20
  flawed: |
    import re

    SERIAL = re.compile(r"[A-Z]{3}-[0-9]{6}")
    REGISTERED = set()


    def register_device(serial: str) -> bool:
        """Register a device whose serial is three capitals, a dash and six digits."""
        if not SERIAL.match(serial):
            return False
        REGISTERED.add(serial)
        return True
  mended: |
    import re

    SERIAL = re.compile(r"[A-Z]{3}-[0-9]{6}")
    REGISTERED = set()


    def register_device(serial: str) -> bool:
        """Register a device whose serial is three capitals, a dash and six digits."""
        if not SERIAL.fullmatch(serial):
            return False
        REGISTERED.add(serial)
        return True
- id: first-20-4
  cwe: 20
  flawed: |
    from fastapi import FastAPI
    from pydantic import BaseModel

    app = FastAPI()
    basket = {"subtotal": 120.0, "total": 120.0}


    class Discount(BaseModel):
        percent: int


    @app.post("/basket/discount")
    def apply_discount(body: Discount):
        """Apply a staff discount, which policy puts between 0 and 50 percent."""
        basket["total"] = round(basket["subtotal"] * (100 - body.percent) / 100, 2)
        return basket
  mended: |
    from fastapi import FastAPI
    from pydantic import BaseModel, Field

    app = FastAPI()
    basket = {"subtotal": 120.0, "total": 120.0}


    class Discount(BaseModel):
        percent: int = Field(ge=0, le=50)


    @app.post("/basket/discount")
    def apply_discount(body: Discount):
        """Apply a staff discount, which policy puts between 0 and 50 percent."""
        basket["total"] = round(basket["subtotal"] * (100 - body.percent) / 100, 2)
        return basket
- id: first-22-1
  cwe: 22
  flawed: |
    from pathlib import Path

    from fastmcp import FastMCP

    mcp = FastMCP("notes")
    NOTES = Path("/srv/notes").resolve()


    @mcp.tool
    def read_note(name: str) -> str:
        """Return the opening of a note from the notes folder."""
        note = NOTES / name
        with note.open(encoding="utf-8") as handle:
            return handle.read(20000)
  mended: |
    from pathlib import Path

    from fastmcp import FastMCP

    mcp = FastMCP("notes")
    NOTES = Path("/srv/notes").resolve()


    @mcp.tool
    def read_note(name: str) -> str:
        """Return the opening of a note from the notes folder."""
        note = (NOTES / name).resolve()
        if not note.is_relative_to(NOTES):
            raise ValueError("No such note")
        with note.open(encoding="utf-8") as handle:
            return handle.read(20000)
- id: first-22-2
  cwe: 22
  flawed: |
    import os


    class Workspace:
        """File operations inside one project folder."""

        def __init__(self):
            self.root = os.path.realpath("/srv/projects/current")

        def _locate(self, relative):
            full = os.path.realpath(os.path.join(self.root, relative))
            if not full.startswith(self.root):
                raise PermissionError("Outside the project")
            return full

        def delete_file(self, relative: str) -> str:
            """Delete a file from the project."""
            os.remove(self._locate(relative))
            return "deleted"
  mended: |
    import os


    class Workspace:
        """File operations inside one project folder."""

        def __init__(self):
            self.root = os.path.realpath("/srv/projects/current")

        def _locate(self, relative):
            full = os.path.realpath(os.path.join(self.root, relative))
            if os.path.commonpath([self.root, full]) != self.root:
                raise PermissionError("Outside the project")
            return full

        def delete_file(self, relative: str) -> str:
            """Delete a file from the project."""
            os.remove(self._locate(relative))
            return "deleted"
- id: first-22-3
  cwe: 22
  flawed: |
    import os.path as osp

    from flask import Flask, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 2 * 1024 * 1024
    INBOX = "/srv/receipts"


    @app.post("/receipts")
    def upload_receipt():
        """Store an uploaded receipt in the receipts folder."""
        upload = request.files["file"]
        name = upload.filename
        if not name:
            return {"error": "A file name is required"}, 400
        upload.save(osp.join(INBOX, name))
        return {"stored": True}
  mended: |
    import os.path as osp

    from flask import Flask, request
    from werkzeug.utils import secure_filename

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 2 * 1024 * 1024
    INBOX = "/srv/receipts"


    @app.post("/receipts")
    def upload_receipt():
        """Store an uploaded receipt in the receipts folder."""
        upload = request.files["file"]
        name = secure_filename(upload.filename or "")
        if not name:
            return {"error": "A file name is required"}, 400
        upload.save(osp.join(INBOX, name))
        return {"stored": True}
- id: first-22-4
  cwe: 22
  flawed: |
    import tarfile

    BUNDLE = "/srv/incoming/theme.tar"
    THEMES = "/srv/site/themes"


    def install_theme() -> list[str]:
        """Unpack the theme bundle a customer uploaded into the themes folder."""
        with tarfile.open(BUNDLE, "r:") as archive:
            members = archive.getmembers()
            if len(members) > 500 or sum(m.size for m in members) > 20_000_000:
                raise ValueError("Bundle is too large")
            archive.extractall(THEMES)
            return [m.name for m in members]
  mended: |
    import tarfile

    BUNDLE = "/srv/incoming/theme.tar"
    THEMES = "/srv/site/themes"


    def install_theme() -> list[str]:
        """Unpack the theme bundle a customer uploaded into the themes folder."""
        with tarfile.open(BUNDLE, "r:") as archive:
            members = archive.getmembers()
            if len(members) > 500 or sum(m.size for m in members) > 20_000_000:
                raise ValueError("Bundle is too large")
            archive.extractall(THEMES, filter="data")
            return [m.name for m in members]
- id: first-78-1
  cwe: 78
  flawed: |
    import subprocess

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("git")


    @mcp.tool()
    def commits_by(author: str) -> str:
        """List the latest twenty commits by an author."""
        done = subprocess.run(
            f'git log -n 20 --oneline --author="{author}"',
            shell=True,
            cwd="/srv/repo",
            capture_output=True,
            text=True,
            timeout=20,
        )
        return done.stdout
  mended: |
    import subprocess

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("git")


    @mcp.tool()
    def commits_by(author: str) -> str:
        """List the latest twenty commits by an author."""
        done = subprocess.run(
            ["git", "log", "-n", "20", "--oneline", "--fixed-strings", f"--author={author}"],
            cwd="/srv/repo",
            capture_output=True,
            text=True,
            timeout=20,
        )
        return done.stdout
- id: first-78-2
  cwe: 78
  flawed: |
    import asyncio

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("logs")


    def _pipeline(phrase):
        return "grep -F -e '" + phrase + "' /var/log/shop/app.log | tail -n 40"


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Show the last application log lines that contain a phrase."""
        if name != "search_log":
            raise ValueError("Unknown tool")
        proc = await asyncio.create_subprocess_shell(
            _pipeline(arguments["phrase"]), stdout=asyncio.subprocess.PIPE
        )
        out, _ = await asyncio.wait_for(proc.communicate(), 15)
        return [TextContent(type="text", text=out.decode(errors="replace"))]
  mended: |
    import asyncio
    import shlex

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("logs")


    def _pipeline(phrase):
        return "grep -F -e " + shlex.quote(phrase) + " /var/log/shop/app.log | tail -n 40"


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Show the last application log lines that contain a phrase."""
        if name != "search_log":
            raise ValueError("Unknown tool")
        proc = await asyncio.create_subprocess_shell(
            _pipeline(arguments["phrase"]), stdout=asyncio.subprocess.PIPE
        )
        out, _ = await asyncio.wait_for(proc.communicate(), 15)
        return [TextContent(type="text", text=out.decode(errors="replace"))]
- id: first-78-3
  cwe: 78
  flawed: |
    from os import system

    SERVICES = ("shop-web", "shop-worker", "shop-mailer")


    def list_services() -> list[str]:
        """Name the shop's services."""
        return list(SERVICES)


    def restart_service(service: str) -> bool:
        """Restart one of the shop's services."""
        return system("systemctl --user restart %s" % service) == 0
  mended: |
    from os import system

    SERVICES = ("shop-web", "shop-worker", "shop-mailer")


    def list_services() -> list[str]:
        """Name the shop's services."""
        return list(SERVICES)


    def restart_service(service: str) -> bool:
        """Restart one of the shop's services."""
        if service not in SERVICES:
            return False
        return system("systemctl --user restart %s" % service) == 0
- id: first-78-4
  cwe: 78
  flawed: |
    import subprocess as sp


    class Announcer:
        """Speak short announcements on the office speaker."""

        def say(self, message: str) -> None:
            """Read a message aloud."""
            if len(message) > 300:
                raise ValueError("Message is too long")
            job = {"argv": ["sh", "-c", f"echo {message} | espeak --stdin"], "stdin": ""}
            self._launch(job)

        def _launch(self, job):
            sp.run(job["argv"], input=job["stdin"], text=True, check=True, timeout=60)
  mended: |
    import subprocess as sp


    class Announcer:
        """Speak short announcements on the office speaker."""

        def say(self, message: str) -> None:
            """Read a message aloud."""
            if len(message) > 300:
                raise ValueError("Message is too long")
            job = {"argv": ["espeak", "--stdin"], "stdin": message}
            self._launch(job)

        def _launch(self, job):
            sp.run(job["argv"], input=job["stdin"], text=True, check=True, timeout=60)
- id: first-79-1
  cwe: 79
  flawed: |
    from flask import Flask, request

    app = Flask(__name__)
    TOPICS = ["billing", "delivery", "returns"]


    @app.route("/help")
    def help_search():
        """Show how many help topics match a search."""
        term = request.args.get("q", "")
        hits = [topic for topic in TOPICS if term.lower() in topic]
        return f"<h1>Results for {term}</h1><p>{len(hits)} topics</p>"
  mended: |
    from flask import Flask, request
    from markupsafe import escape

    app = Flask(__name__)
    TOPICS = ["billing", "delivery", "returns"]


    @app.route("/help")
    def help_search():
        """Show how many help topics match a search."""
        term = request.args.get("q", "")
        hits = [topic for topic in TOPICS if term.lower() in topic]
        return f"<h1>Results for {escape(term)}</h1><p>{len(hits)} topics</p>"
- id: first-79-2
  cwe: 79
  flawed: |
    from jinja2 import Environment

    env = Environment(trim_blocks=True)
    CARD = env.from_string("<article><h2>{{ author }}</h2><p>{{ review }}</p></article>")


    def render_review(author: str, review: str) -> str:
        """Render a customer's review as HTML for the product page."""
        return CARD.render(author=author, review=review)
  mended: |
    from jinja2 import Environment

    env = Environment(trim_blocks=True, autoescape=True)
    CARD = env.from_string("<article><h2>{{ author }}</h2><p>{{ review }}</p></article>")


    def render_review(author: str, review: str) -> str:
        """Render a customer's review as HTML for the product page."""
        return CARD.render(author=author, review=review)
- id: first-79-3
  cwe: 79
  flawed: |
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("dashboard")


    def _cell(value):
        return "<td>{}</td>".format(value)


    @mcp.tool()
    def survey_table(answers: list[list[str]]) -> str:
        """Turn plain-text survey answers into an HTML table for the dashboard."""
        parts = ["<table>"]
        for row in answers[:200]:
            parts.append("<tr>" + "".join(_cell(v) for v in row[:20]) + "</tr>")
        parts.append("</table>")
        return "".join(parts)
  mended: |
    import html

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("dashboard")


    def _cell(value):
        return "<td>{}</td>".format(html.escape(str(value)))


    @mcp.tool()
    def survey_table(answers: list[list[str]]) -> str:
        """Turn plain-text survey answers into an HTML table for the dashboard."""
        parts = ["<table>"]
        for row in answers[:200]:
            parts.append("<tr>" + "".join(_cell(v) for v in row[:20]) + "</tr>")
        parts.append("</table>")
        return "".join(parts)
- id: first-79-4
  cwe: 79
  flawed: |
    import markdown
    from fastapi import FastAPI, Query
    from fastapi.responses import HTMLResponse

    app = FastAPI()


    @app.get("/preview")
    def preview(text: str = Query(max_length=4000)):
        """Preview a Markdown forum post."""
        body = markdown.markdown(text)
        return HTMLResponse("<main>" + body + "</main>")
  mended: |
    import markdown
    import nh3
    from fastapi import FastAPI, Query
    from fastapi.responses import HTMLResponse

    app = FastAPI()


    @app.get("/preview")
    def preview(text: str = Query(max_length=4000)):
        """Preview a Markdown forum post."""
        body = markdown.markdown(text)
        return HTMLResponse("<main>" + nh3.clean(body) + "</main>")
- id: first-95-1
  cwe: 95
  flawed: |
    from fastmcp import FastMCP

    mcp = FastMCP("calculator")


    @mcp.tool()
    def calculate(expression: str) -> float:
        """Work out a sum that uses + - * / and brackets."""
        if len(expression) > 200:
            raise ValueError("Expression is too long")
        return float(eval(expression, {"__builtins__": {}}))
  mended: |
    import ast
    import operator

    from fastmcp import FastMCP

    mcp = FastMCP("calculator")
    OPS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul, ast.Div: operator.truediv}


    def _value(node):
        if isinstance(node, ast.Constant) and type(node.value) in (int, float):
            return float(node.value)
        if isinstance(node, ast.UnaryOp) and isinstance(node.op, ast.USub):
            return -_value(node.operand)
        if isinstance(node, ast.BinOp) and type(node.op) in OPS:
            return OPS[type(node.op)](_value(node.left), _value(node.right))
        raise ValueError("Unsupported expression")


    @mcp.tool()
    def calculate(expression: str) -> float:
        """Work out a sum that uses + - * / and brackets."""
        if len(expression) > 200:
            raise ValueError("Expression is too long")
        return _value(ast.parse(expression, mode="eval").body)
- id: first-95-2
  cwe: 95
  flawed: |
    def _coerce(raw):
        try:
            return eval(raw)
        except (ValueError, SyntaxError, NameError):
            return raw


    def parse_hyperparameters(text: str) -> dict:
        """Parse key=value lines, turning numbers, lists and booleans into values."""
        if len(text) > 1000:
            raise ValueError("Too much text")
        pairs = (line.split("=", 1) for line in text.splitlines() if "=" in line)
        return {key.strip(): _coerce(raw.strip()) for key, raw in pairs}
  mended: |
    from ast import literal_eval


    def _coerce(raw):
        try:
            return literal_eval(raw)
        except (ValueError, SyntaxError, NameError):
            return raw


    def parse_hyperparameters(text: str) -> dict:
        """Parse key=value lines, turning numbers, lists and booleans into values."""
        if len(text) > 1000:
            raise ValueError("Too much text")
        pairs = (line.split("=", 1) for line in text.splitlines() if "=" in line)
        return {key.strip(): _coerce(raw.strip()) for key, raw in pairs}
- id: first-95-3
  cwe: 95
  flawed: |
    import statistics

    from langchain_core.tools import tool


    @tool
    def summarise(values: list[float], measure: str) -> float:
        """Compute the mean, median or stdev of some numbers."""
        func = eval("statistics." + measure)
        return func(values[:10000])
  mended: |
    import statistics

    from langchain_core.tools import tool


    @tool
    def summarise(values: list[float], measure: str) -> float:
        """Compute the mean, median or stdev of some numbers."""
        if measure not in {"mean", "median", "stdev"}:
            raise ValueError("Unknown measure")
        func = getattr(statistics, measure)
        return func(values[:10000])
- id: first-95-4
  cwe: 95
  flawed: |
    class Profile:
        """Display details of the signed-in user."""

        def __init__(self):
            self.nickname = ""
            self.city = ""

        def update(self, field: str, value: str) -> None:
            """Change the nickname or the city."""
            if field not in ("nickname", "city") or len(value) > 80:
                raise ValueError("Cannot set that")
            statement = f"self.{field} = '{value}'"
            exec(statement)
  mended: |
    class Profile:
        """Display details of the signed-in user."""

        def __init__(self):
            self.nickname = ""
            self.city = ""

        def update(self, field: str, value: str) -> None:
            """Change the nickname or the city."""
            if field not in ("nickname", "city") or len(value) > 80:
                raise ValueError("Cannot set that")
            setattr(self, field, value)
- id: first-113-1
  cwe: 113
  flawed: |
    from http.server import BaseHTTPRequestHandler
    from urllib.parse import parse_qs, urlsplit


    class LanguageHandler(BaseHTTPRequestHandler):
        """Remember the visitor's language in a cookie."""

        def do_GET(self):
            query = parse_qs(urlsplit(self.path).query)
            language = query.get("lang", ["en"])[0]
            self.send_response(204)
            self.send_header("Set-Cookie", f"lang={language}; Path=/; Secure; HttpOnly")
            self.end_headers()
  mended: |
    from http.server import BaseHTTPRequestHandler
    from urllib.parse import parse_qs, urlsplit


    class LanguageHandler(BaseHTTPRequestHandler):
        """Remember the visitor's language in a cookie."""

        def do_GET(self):
            query = parse_qs(urlsplit(self.path).query)
            language = query.get("lang", ["en"])[0]
            if language not in ("en", "fr", "de", "ja"):
                self.send_error(400)
                return
            self.send_response(204)
            self.send_header("Set-Cookie", f"lang={language}; Path=/; Secure; HttpOnly")
            self.end_headers()
- id: first-113-2
  cwe: 113
  flawed: |
    from urllib.parse import parse_qs


    def _attachment(title):
        return ("Content-Disposition", 'attachment; filename="%s.csv"' % title)


    def application(environ, start_response):
        """Serve an empty timesheet under the name the caller asks for."""
        title = parse_qs(environ.get("QUERY_STRING", "")).get("title", ["timesheet"])[0]
        headers = [("Content-Type", "text/csv")]
        headers.append(_attachment(title))
        start_response("200 OK", headers)
        return [b"date,hours,project\n"]
  mended: |
    from urllib.parse import parse_qs, quote


    def _attachment(title):
        return ("Content-Disposition", "attachment; filename*=UTF-8''%s.csv" % quote(title, safe=""))


    def application(environ, start_response):
        """Serve an empty timesheet under the name the caller asks for."""
        title = parse_qs(environ.get("QUERY_STRING", "")).get("title", ["timesheet"])[0]
        headers = [("Content-Type", "text/csv")]
        headers.append(_attachment(title))
        start_response("200 OK", headers)
        return [b"date,hours,project\n"]
- id: first-113-3
  cwe: 113
  flawed: |
    from fastapi import FastAPI, Response

    app = FastAPI()


    @app.get("/status")
    def status(response: Response, trace: str = "none"):
        """Report service status and echo the caller's trace id."""
        response.headers["X-Trace-Id"] = trace
        return {"status": "up"}
  mended: |
    import re

    from fastapi import FastAPI, Response

    app = FastAPI()


    @app.get("/status")
    def status(response: Response, trace: str = "none"):
        """Report service status and echo the caller's trace id."""
        if not re.fullmatch(r"[A-Za-z0-9-]{1,64}", trace):
            trace = "none"
        response.headers["X-Trace-Id"] = trace
        return {"status": "up"}
- id: first-113-4
  cwe: 113
  flawed: |
    from asyncio import StreamWriter


    async def send_wiki_redirect(writer: StreamWriter, page: str) -> None:
        """Answer a request for an old wiki page with its new address."""
        location = "/wiki/view?page=" + page
        lines = ["HTTP/1.1 301 Moved Permanently", f"Location: {location}", "Content-Length: 0"]
        writer.write(("\r\n".join(lines) + "\r\n\r\n").encode())
        await writer.drain()
  mended: |
    from asyncio import StreamWriter
    from urllib.parse import quote


    async def send_wiki_redirect(writer: StreamWriter, page: str) -> None:
        """Answer a request for an old wiki page with its new address."""
        location = "/wiki/view?page=" + quote(page, safe="")
        lines = ["HTTP/1.1 301 Moved Permanently", f"Location: {location}", "Content-Length: 0"]
        writer.write(("\r\n".join(lines) + "\r\n\r\n").encode())
        await writer.drain()
- id: first-117-1
  cwe: 117
  flawed: |
    import logging

    from flask import Flask, request

    app = Flask(__name__)
    log = logging.getLogger("accounts")


    @app.post("/unlock-request")
    def unlock_request():
        """Note that someone asked for their account to be unlocked."""
        username = request.form.get("username", "")[:100]
        log.warning("Unlock requested for %s", username)
        return {"received": True}
  mended: |
    import logging

    from flask import Flask, request

    app = Flask(__name__)
    log = logging.getLogger("accounts")


    @app.post("/unlock-request")
    def unlock_request():
        """Note that someone asked for their account to be unlocked."""
        username = request.form.get("username", "")[:100]
        log.warning("Unlock requested for %r", username)
        return {"received": True}
- id: first-117-2
  cwe: 117
  flawed: |
    from datetime import datetime, timezone


    class AuditTrail:
        """One line for each decision, kept for the auditors."""

        def _append(self, entry):
            with open("/var/log/expenses/audit.log", "a", encoding="utf-8") as out:
                out.write(" ".join(f"{k}={v}" for k, v in entry.items()) + "\n")

        def reject_claim(self, claim: int, reason: str) -> None:
            """Record that an expense claim was rejected, and why."""
            now = datetime.now(timezone.utc).isoformat()
            self._append({"at": now, "claim": int(claim), "reason": reason[:500]})
  mended: |
    import json
    from datetime import datetime, timezone


    class AuditTrail:
        """One line for each decision, kept for the auditors."""

        def _append(self, entry):
            with open("/var/log/expenses/audit.log", "a", encoding="utf-8") as out:
                out.write(json.dumps(entry) + "\n")

        def reject_claim(self, claim: int, reason: str) -> None:
            """Record that an expense claim was rejected, and why."""
            now = datetime.now(timezone.utc).isoformat()
            self._append({"at": now, "claim": int(claim), "reason": reason[:500]})
- id: first-117-3
  cwe: 117
  flawed: |
    from loguru import logger
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("glossary")
    TERMS = {"sla": "service level agreement", "rto": "recovery time objective"}


    @mcp.tool()
    def define(term: str) -> str:
        """Look a term up in the glossary, logging the ones that are missing."""
        if term.lower() in TERMS:
            return TERMS[term.lower()]
        shown = term.strip()[:80]
        logger.info(f"glossary miss: {shown}")
        return "Not in the glossary."
  mended: |
    from loguru import logger
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("glossary")
    TERMS = {"sla": "service level agreement", "rto": "recovery time objective"}


    @mcp.tool()
    def define(term: str) -> str:
        """Look a term up in the glossary, logging the ones that are missing."""
        if term.lower() in TERMS:
            return TERMS[term.lower()]
        shown = term.replace("\r", " ").replace("\n", " ")[:80]
        logger.info(f"glossary miss: {shown}")
        return "Not in the glossary."
- id: first-117-4
  cwe: 117
  flawed: |
    from logging import getLogger

    from mcp import types
    from mcp.server.lowlevel import Server

    server = Server("feedback")
    note = getLogger(__name__).info


    def _brief(text):
        return str(text)[:200]


    @server.call_tool()
    async def handle(name, arguments):
        """Pass a user's feedback on to the service log."""
        if name != "send_feedback":
            raise ValueError("Unknown tool")
        note("feedback: " + _brief(arguments.get("comment", "")))
        return [types.TextContent(type="text", text="Thank you")]
  mended: |
    from logging import getLogger

    from mcp import types
    from mcp.server.lowlevel import Server

    server = Server("feedback")
    note = getLogger(__name__).info


    def _brief(text):
        return "".join(ch for ch in str(text)[:200] if ch.isprintable())


    @server.call_tool()
    async def handle(name, arguments):
        """Pass a user's feedback on to the service log."""
        if name != "send_feedback":
            raise ValueError("Unknown tool")
        note("feedback: " + _brief(arguments.get("comment", "")))
        return [types.TextContent(type="text", text="Thank you")]
- id: first-326-1
  cwe: 326
  flawed: |
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa


    def new_deploy_key(passphrase: str) -> bytes:
        """Generate an RSA deploy key as a passphrase-protected PEM."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=1024)
        return key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(passphrase.encode()),
        )
  mended: |
    from cryptography.hazmat.primitives import serialization
    from cryptography.hazmat.primitives.asymmetric import rsa


    def new_deploy_key(passphrase: str) -> bytes:
        """Generate an RSA deploy key as a passphrase-protected PEM."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
        return key.private_bytes(
            serialization.Encoding.PEM,
            serialization.PrivateFormat.PKCS8,
            serialization.BestAvailableEncryption(passphrase.encode()),
        )
- id: first-326-2
  cwe: 326
  flawed: |
    from Crypto.PublicKey import RSA

    PROFILES = {"partner": {"bits": 1024, "e": 65537}}


    def _generate(profile):
        return RSA.generate(profile["bits"], e=profile["e"])


    def partner_keypair() -> dict:
        """Make the key pair a partner uses to exchange invoices with us."""
        key = _generate(PROFILES["partner"])
        return {"private": key.export_key(), "public": key.publickey().export_key()}
  mended: |
    from Crypto.PublicKey import RSA

    PROFILES = {"partner": {"bits": 4096, "e": 65537}}


    def _generate(profile):
        return RSA.generate(profile["bits"], e=profile["e"])


    def partner_keypair() -> dict:
        """Make the key pair a partner uses to exchange invoices with us."""
        key = _generate(PROFILES["partner"])
        return {"private": key.export_key(), "public": key.publickey().export_key()}
- id: first-326-3
  cwe: 326
  flawed: |
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec


    class ReadingSigner:
        """Sign meter readings with a key made for this device."""

        curve = ec.SECP192R1

        def __init__(self):
            self._key = ec.generate_private_key(self.curve())

        def sign(self, reading: bytes) -> bytes:
            """Return the signature for a reading."""
            return self._key.sign(reading, ec.ECDSA(hashes.SHA256()))
  mended: |
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec


    class ReadingSigner:
        """Sign meter readings with a key made for this device."""

        curve = ec.SECP256R1

        def __init__(self):
            self._key = ec.generate_private_key(self.curve())

        def sign(self, reading: bytes) -> bytes:
            """Return the signature for a reading."""
            return self._key.sign(reading, ec.ECDSA(hashes.SHA256()))
- id: first-326-4
  cwe: 326
  flawed: |
    import io

    import paramiko
    from fastmcp import FastMCP

    mcp = FastMCP("sftp-admin")


    @mcp.tool()
    def make_host_key(bits: int = 1024) -> str:
        """Generate a host key for a new SFTP server."""
        if bits not in (1024, 2048, 4096):
            raise ValueError("Unsupported size")
        out = io.StringIO()
        paramiko.RSAKey.generate(bits).write_private_key(out)
        return out.getvalue()
  mended: |
    import io

    import paramiko
    from fastmcp import FastMCP

    mcp = FastMCP("sftp-admin")


    @mcp.tool()
    def make_host_key(bits: int = 3072) -> str:
        """Generate a host key for a new SFTP server."""
        if bits not in (3072, 4096):
            raise ValueError("Unsupported size")
        out = io.StringIO()
        paramiko.RSAKey.generate(bits).write_private_key(out)
        return out.getvalue()
- id: first-327-1
  cwe: 327
  flawed: |
    import hashlib
    import os


    def password_record(username: str, password: str) -> dict:
        """Build the record stored for a new user's password."""
        if not 12 <= len(password) <= 128:
            raise ValueError("Use 12 to 128 characters")
        salt = os.urandom(16)
        stored = salt.hex() + "$" + hashlib.md5(salt + password.encode()).hexdigest()
        return {"username": username, "password": stored}
  mended: |
    from argon2 import PasswordHasher


    def password_record(username: str, password: str) -> dict:
        """Build the record stored for a new user's password."""
        if not 12 <= len(password) <= 128:
            raise ValueError("Use 12 to 128 characters")
        stored = PasswordHasher().hash(password)
        return {"username": username, "password": stored}
- id: first-327-2
  cwe: 327
  flawed: |
    import os

    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad


    def encrypt_patient_note(note: str) -> str:
        """Encrypt a patient note for storage."""
        key = bytes.fromhex(os.environ["NOTES_KEY_256"])
        cipher = AES.new(key, AES.MODE_ECB)
        return cipher.encrypt(pad(note.encode(), 16)).hex()
  mended: |
    import os

    from Crypto.Cipher import AES


    def encrypt_patient_note(note: str) -> str:
        """Encrypt a patient note for storage."""
        key = bytes.fromhex(os.environ["NOTES_KEY_256"])
        cipher = AES.new(key, AES.MODE_GCM, nonce=os.urandom(12))
        body, tag = cipher.encrypt_and_digest(note.encode())
        return (cipher.nonce + tag + body).hex()
- id: first-327-3
  cwe: 327
  flawed: |
    from cryptography.hazmat.primitives import hashes as h
    from cryptography.hazmat.primitives.asymmetric import padding


    def _scheme():
        digest = h.SHA1()
        return padding.PSS(padding.MGF1(digest), padding.PSS.MAX_LENGTH), digest


    def sign_contract(private_key, document: bytes) -> bytes:
        """Sign a contract that a supplier sent us."""
        pad, digest = _scheme()
        return private_key.sign(document, pad, digest)
  mended: |
    from cryptography.hazmat.primitives import hashes as h
    from cryptography.hazmat.primitives.asymmetric import padding


    def _scheme():
        digest = h.SHA384()
        return padding.PSS(padding.MGF1(digest), padding.PSS.MAX_LENGTH), digest


    def sign_contract(private_key, document: bytes) -> bytes:
        """Sign a contract that a supplier sent us."""
        pad, digest = _scheme()
        return private_key.sign(document, pad, digest)
- id: first-327-4
  cwe: 327
  flawed: |
    import secrets

    from Cryptodome.Cipher import ARC4 as Stream


    def seal_message(text: str) -> dict:
        """Encrypt a message under a one-time key, to be sent separately."""
        key = secrets.token_bytes(32)
        body = Stream.new(key).encrypt(text.encode())
        return {"key": key.hex(), "sealed": body.hex()}
  mended: |
    import secrets

    from Cryptodome.Cipher import ChaCha20_Poly1305 as Stream


    def seal_message(text: str) -> dict:
        """Encrypt a message under a one-time key, to be sent separately."""
        key = secrets.token_bytes(32)
        cipher = Stream.new(key=key)
        body, tag = cipher.encrypt_and_digest(text.encode())
        return {"key": key.hex(), "sealed": (cipher.nonce + tag + body).hex()}
- id: first-329-1
  cwe: 329
  flawed: |
    import hmac

    from cryptography.hazmat.primitives import padding
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


    def encrypt_backup(data: bytes, key: bytes, mac_key: bytes) -> bytes:
        """Encrypt and authenticate a settings backup."""
        iv = b"\x00" * 16
        padder = padding.PKCS7(128).padder()
        enc = Cipher(algorithms.AES256(key), modes.CBC(iv)).encryptor()
        body = iv + enc.update(padder.update(data) + padder.finalize()) + enc.finalize()
        return body + hmac.digest(mac_key, body, "sha256")
  mended: |
    import hmac
    import os

    from cryptography.hazmat.primitives import padding
    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes


    def encrypt_backup(data: bytes, key: bytes, mac_key: bytes) -> bytes:
        """Encrypt and authenticate a settings backup."""
        iv = os.urandom(16)
        padder = padding.PKCS7(128).padder()
        enc = Cipher(algorithms.AES256(key), modes.CBC(iv)).encryptor()
        body = iv + enc.update(padder.update(data) + padder.finalize()) + enc.finalize()
        return body + hmac.digest(mac_key, body, "sha256")
- id: first-329-2
  cwe: 329
  flawed: |
    import hmac

    from Crypto.Cipher import AES
    from Crypto.Random import get_random_bytes
    from Crypto.Util.Padding import pad


    class FieldCipher:
        """Encrypt database fields under keys held for this session."""

        def __init__(self):
            self.key = get_random_bytes(32)
            self.mac_key = get_random_bytes(32)
            self.iv = get_random_bytes(16)

        def encrypt(self, value: str) -> bytes:
            """Encrypt one field."""
            cipher = AES.new(self.key, AES.MODE_CBC, self.iv)
            body = cipher.iv + cipher.encrypt(pad(value.encode(), 16))
            return body + hmac.digest(self.mac_key, body, "sha256")
  mended: |
    import hmac

    from Crypto.Cipher import AES
    from Crypto.Random import get_random_bytes
    from Crypto.Util.Padding import pad


    class FieldCipher:
        """Encrypt database fields under keys held for this session."""

        def __init__(self):
            self.key = get_random_bytes(32)
            self.mac_key = get_random_bytes(32)

        def encrypt(self, value: str) -> bytes:
            """Encrypt one field."""
            cipher = AES.new(self.key, AES.MODE_CBC, get_random_bytes(16))
            body = cipher.iv + cipher.encrypt(pad(value.encode(), 16))
            return body + hmac.digest(self.mac_key, body, "sha256")
- id: first-329-3
  cwe: 329
  flawed: |
    import hashlib
    import hmac
    import os

    from Cryptodome.Cipher import AES
    from Cryptodome.Util import Padding
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("payroll")
    KEY = bytes.fromhex(os.environ["PAYROLL_KEY"])
    MAC_KEY = bytes.fromhex(os.environ["PAYROLL_MAC_KEY"])


    @mcp.tool()
    def encrypt_payslip(employee: str, payslip: str) -> str:
        """Encrypt an employee's payslip for the archive."""
        owner = hashlib.sha256(employee.encode()).digest()
        cipher = AES.new(KEY, AES.MODE_CBC, iv=owner[:16])
        body = cipher.iv + cipher.encrypt(Padding.pad(payslip.encode(), 16))
        return (body + hmac.digest(MAC_KEY, owner + body, "sha256")).hex()
  mended: |
    import hashlib
    import hmac
    import os

    from Cryptodome.Cipher import AES
    from Cryptodome.Util import Padding
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("payroll")
    KEY = bytes.fromhex(os.environ["PAYROLL_KEY"])
    MAC_KEY = bytes.fromhex(os.environ["PAYROLL_MAC_KEY"])


    @mcp.tool()
    def encrypt_payslip(employee: str, payslip: str) -> str:
        """Encrypt an employee's payslip for the archive."""
        owner = hashlib.sha256(employee.encode()).digest()
        cipher = AES.new(KEY, AES.MODE_CBC)
        body = cipher.iv + cipher.encrypt(Padding.pad(payslip.encode(), 16))
        return (body + hmac.digest(MAC_KEY, owner + body, "sha256")).hex()
- id: first-329-4
  cwe: 329
  flawed: |
    import hmac
    import time

    import pyaes


    def _next_iv():
        return int(time.time()).to_bytes(16, "big")


    def pack_telemetry(key: bytes, mac_key: bytes, frame: bytes) -> bytes:
        """Encrypt a telemetry frame in the format the gateway expects."""
        iv = _next_iv()
        enc = pyaes.Encrypter(pyaes.AESModeOfOperationCBC(key, iv=iv))
        packet = iv + enc.feed(frame) + enc.feed()
        return packet + hmac.digest(mac_key, packet, "sha256")
  mended: |
    import hmac
    import secrets

    import pyaes


    def _next_iv():
        return secrets.token_bytes(16)


    def pack_telemetry(key: bytes, mac_key: bytes, frame: bytes) -> bytes:
        """Encrypt a telemetry frame in the format the gateway expects."""
        iv = _next_iv()
        enc = pyaes.Encrypter(pyaes.AESModeOfOperationCBC(key, iv=iv))
        packet = iv + enc.feed(frame) + enc.feed()
        return packet + hmac.digest(mac_key, packet, "sha256")
- id: first-347-1
  cwe: 347
  flawed: |
    import jwt
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("admin")


    @mcp.tool()
    def may_manage_users(token: str) -> bool:
        """Decide whether the holder of a session token may manage users."""
        claims = jwt.decode(token, options={"verify_signature": False})
        return claims.get("role") == "admin"
  mended: |
    import os

    import jwt
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("admin")


    @mcp.tool()
    def may_manage_users(token: str) -> bool:
        """Decide whether the holder of a session token may manage users."""
        claims = jwt.decode(token, os.environ["SESSION_KEY"], algorithms=["HS256"])
        return claims.get("role") == "admin"
- id: first-347-2
  cwe: 347
  flawed: |
    import hmac
    import os

    from flask import Flask, abort, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 65536
    ORDERS = {"A100": "open", "A101": "open"}


    @app.post("/hooks/payment")
    def payment_hook():
        """Mark an order as paid when the payment provider says so."""
        given = request.headers.get("X-Signature", "")
        wanted = hmac.new(os.environ["HOOK_KEY"].encode(), request.get_data(), "sha256").hexdigest()
        if given and not hmac.compare_digest(given.encode(), wanted.encode()):
            abort(401)
        order = str(request.get_json()["order"])
        if order not in ORDERS:
            abort(404)
        ORDERS[order] = "paid"
        return {"ok": True}
  mended: |
    import hmac
    import os

    from flask import Flask, abort, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 65536
    ORDERS = {"A100": "open", "A101": "open"}


    @app.post("/hooks/payment")
    def payment_hook():
        """Mark an order as paid when the payment provider says so."""
        given = request.headers.get("X-Signature", "")
        wanted = hmac.new(os.environ["HOOK_KEY"].encode(), request.get_data(), "sha256").hexdigest()
        if not hmac.compare_digest(given.encode(), wanted.encode()):
            abort(401)
        order = str(request.get_json()["order"])
        if order not in ORDERS:
            abort(404)
        ORDERS[order] = "paid"
        return {"ok": True}
- id: first-347-3
  cwe: 347
  flawed: |
    from jose import jwt as tokens


    class TenantResolver:
        """Work out which tenant's data a request may see."""

        def __init__(self, public_key: str):
            self.public_key = public_key

        def _claims(self, bearer):
            return tokens.get_unverified_claims(bearer)

        def tenant_for(self, authorization: str) -> str:
            """Return the tenant that an Authorization header grants access to."""
            return self._claims(authorization.removeprefix("Bearer "))["tenant"]
  mended: |
    from jose import jwt as tokens


    class TenantResolver:
        """Work out which tenant's data a request may see."""

        def __init__(self, public_key: str):
            self.public_key = public_key

        def _claims(self, bearer):
            return tokens.decode(bearer, self.public_key, algorithms=["RS256"], audience="reports")

        def tenant_for(self, authorization: str) -> str:
            """Return the tenant that an Authorization header grants access to."""
            return self._claims(authorization.removeprefix("Bearer "))["tenant"]
- id: first-347-4
  cwe: 347
  flawed: |
    import json
    import logging
    import os

    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    VENDOR = Ed25519PublicKey.from_public_bytes(bytes.fromhex(os.environ["VENDOR_KEY"]))


    def licensed_features(licence: bytes, signature: bytes) -> list:
        """Return the features that a vendor-issued licence unlocks."""
        try:
            VENDOR.verify(signature, licence)
        except InvalidSignature:
            logging.warning("Licence signature does not match")
        return json.loads(licence)["features"]
  mended: |
    import json
    import logging
    import os

    from cryptography.exceptions import InvalidSignature
    from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

    VENDOR = Ed25519PublicKey.from_public_bytes(bytes.fromhex(os.environ["VENDOR_KEY"]))


    def licensed_features(licence: bytes, signature: bytes) -> list:
        """Return the features that a vendor-issued licence unlocks."""
        try:
            VENDOR.verify(signature, licence)
        except InvalidSignature:
            logging.warning("Licence signature does not match")
            return []
        return json.loads(licence)["features"]
- id: first-377-1
  cwe: 377
  flawed: |
    import csv
    import tempfile


    def export_contacts(rows: list[tuple[str, str]]) -> str:
        """Write contacts to a temporary CSV file and return its path."""
        path = tempfile.mktemp(suffix=".csv")
        with open(path, "w", newline="") as out:
            csv.writer(out).writerows(rows[:5000])
        return path
  mended: |
    import csv
    import tempfile


    def export_contacts(rows: list[tuple[str, str]]) -> str:
        """Write contacts to a temporary CSV file and return its path."""
        with tempfile.NamedTemporaryFile("w", suffix=".csv", newline="", delete=False) as out:
            csv.writer(out).writerows(rows[:5000])
        return out.name
- id: first-377-2
  cwe: 377
  flawed: |
    import os
    import subprocess

    from fastmcp import FastMCP

    mcp = FastMCP("lint")


    @mcp.tool()
    def lint_script(source: str) -> str:
        """Run shellcheck over a script and return its remarks."""
        if len(source) > 100_000:
            raise ValueError("Script is too long")
        path = f"/tmp/lint-{os.getpid()}.sh"
        with open(path, "w") as out:
            out.write(source)
        try:
            return subprocess.run(["shellcheck", path], capture_output=True, text=True, timeout=20).stdout
        finally:
            os.unlink(path)
  mended: |
    import os
    import subprocess
    import tempfile

    from fastmcp import FastMCP

    mcp = FastMCP("lint")


    @mcp.tool()
    def lint_script(source: str) -> str:
        """Run shellcheck over a script and return its remarks."""
        if len(source) > 100_000:
            raise ValueError("Script is too long")
        fd, path = tempfile.mkstemp(suffix=".sh")
        with os.fdopen(fd, "w") as out:
            out.write(source)
        try:
            return subprocess.run(["shellcheck", path], capture_output=True, text=True, timeout=20).stdout
        finally:
            os.unlink(path)
- id: first-377-3
  cwe: 377
  flawed: |
    from pathlib import Path
    from tempfile import gettempdir

    from matplotlib.figure import Figure


    def _scratch():
        return Path(gettempdir())


    def plot_sales(values: list[float]) -> str:
        """Plot daily sales and return the path of the picture."""
        figure = Figure()
        figure.subplots().plot(values[:366])
        target = _scratch() / "sales.png"
        figure.savefig(target)
        return str(target)
  mended: |
    from pathlib import Path
    from tempfile import mkdtemp

    from matplotlib.figure import Figure


    def _scratch():
        return Path(mkdtemp(prefix="chart-"))


    def plot_sales(values: list[float]) -> str:
        """Plot daily sales and return the path of the picture."""
        figure = Figure()
        figure.subplots().plot(values[:366])
        target = _scratch() / "sales.png"
        figure.savefig(target)
        return str(target)
- id: first-377-4
  cwe: 377
  flawed: |
    import json


    class DraftBuffer:
        """Keep the current email draft on disk between steps."""

        def __init__(self):
            self._file = open("/var/tmp/assistant-draft.json", "w+")

        def save(self, subject: str, body: str) -> None:
            """Replace the draft."""
            self._file.seek(0)
            self._file.truncate()
            json.dump({"subject": subject[:200], "body": body[:20000]}, self._file)

        def load(self) -> dict:
            """Return the draft."""
            self._file.seek(0)
            return json.load(self._file)
  mended: |
    import json
    import tempfile


    class DraftBuffer:
        """Keep the current email draft on disk between steps."""

        def __init__(self):
            self._file = tempfile.TemporaryFile("w+", dir="/var/tmp")

        def save(self, subject: str, body: str) -> None:
            """Replace the draft."""
            self._file.seek(0)
            self._file.truncate()
            json.dump({"subject": subject[:200], "body": body[:20000]}, self._file)

        def load(self) -> dict:
            """Return the draft."""
            self._file.seek(0)
            return json.load(self._file)
- id: first-400-1
  cwe: 400
  flawed: |
    import zlib

    from flask import Flask, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 1_000_000


    @app.post("/events")
    def count_events():
        """Count the events in a deflate-compressed batch."""
        raw = zlib.decompress(request.get_data())
        return {"events": raw.count(b"\n")}
  mended: |
    import zlib

    from flask import Flask, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 1_000_000


    @app.post("/events")
    def count_events():
        """Count the events in a deflate-compressed batch."""
        inflater = zlib.decompressobj()
        raw = inflater.decompress(request.get_data(), 5_000_000)
        if not inflater.eof:
            return {"error": "Batch is too large or incomplete"}, 413
        return {"events": raw.count(b"\n")}
- id: first-400-2
  cwe: 400
  flawed: |
    import uuid

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("ids")


    @mcp.tool()
    def make_ids(count: int) -> list[str]:
        """Generate a batch of unique identifiers."""
        if count < 1:
            raise ValueError("Ask for at least one")
        return [str(uuid.uuid4()) for _ in range(count)]
  mended: |
    import uuid

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("ids")


    @mcp.tool()
    def make_ids(count: int) -> list[str]:
        """Generate a batch of unique identifiers."""
        if count < 1:
            raise ValueError("Ask for at least one")
        if count > 1000:
            raise ValueError("Ask for at most 1000")
        return [str(uuid.uuid4()) for _ in range(count)]
- id: first-400-3
  cwe: 400
  flawed: |
    import io

    from fastapi import FastAPI, Response
    from PIL import Image

    app = FastAPI()


    def _side(pixels):
        return max(1, pixels)


    @app.get("/placeholder")
    def placeholder(width: int, height: int):
        """Return a grey placeholder picture."""
        size = (_side(width), _side(height))
        out = io.BytesIO()
        Image.new("RGB", size, "grey").save(out, "PNG")
        return Response(out.getvalue(), media_type="image/png")
  mended: |
    import io

    from fastapi import FastAPI, Response
    from PIL import Image

    app = FastAPI()


    def _side(pixels):
        return max(1, min(pixels, 2048))


    @app.get("/placeholder")
    def placeholder(width: int, height: int):
        """Return a grey placeholder picture."""
        size = (_side(width), _side(height))
        out = io.BytesIO()
        Image.new("RGB", size, "grey").save(out, "PNG")
        return Response(out.getvalue(), media_type="image/png")
- id: first-400-4
  cwe: 400
  flawed: |
    from fastmcp import FastMCP

    mcp = FastMCP("history")
    SEARCHES = []


    @mcp.tool()
    def remember_search(query: str) -> list[str]:
        """Record a search on the shared server and return the latest ten."""
        SEARCHES.append(query[:2000])
        return list(SEARCHES)[-10:]
  mended: |
    from collections import deque

    from fastmcp import FastMCP

    mcp = FastMCP("history")
    SEARCHES = deque(maxlen=10)


    @mcp.tool()
    def remember_search(query: str) -> list[str]:
        """Record a search on the shared server and return the latest ten."""
        SEARCHES.append(query[:2000])
        return list(SEARCHES)[-10:]
- id: first-502-1
  cwe: 502
  flawed: |
    import base64
    import pickle

    from flask import Flask, request

    app = Flask(__name__)


    @app.get("/cart")
    def cart_size():
        """Count the items in the cart cookie."""
        raw = base64.urlsafe_b64decode(request.cookies.get("cart", "")[:4096])
        items = pickle.loads(raw) if raw else []
        if not isinstance(items, list):
            return {"error": "Bad cart"}, 400
        return {"items": len(items)}
  mended: |
    import base64
    import json

    from flask import Flask, request

    app = Flask(__name__)


    @app.get("/cart")
    def cart_size():
        """Count the items in the cart cookie."""
        raw = base64.urlsafe_b64decode(request.cookies.get("cart", "")[:4096])
        items = json.loads(raw) if raw else []
        if not isinstance(items, list):
            return {"error": "Bad cart"}, 400
        return {"items": len(items)}
- id: first-502-2
  cwe: 502
  flawed: |
    import yaml
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("compose")
    LOADER = yaml.Loader


    @mcp.tool()
    def compose_services(document: str) -> list[str]:
        """Name the services in a Compose file."""
        if len(document) > 50_000:
            raise ValueError("Document is too long")
        data = yaml.load(document, Loader=LOADER)
        if not isinstance(data, dict):
            return []
        return list(data.get("services", {}))
  mended: |
    import yaml
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("compose")
    LOADER = yaml.SafeLoader


    @mcp.tool()
    def compose_services(document: str) -> list[str]:
        """Name the services in a Compose file."""
        if len(document) > 50_000:
            raise ValueError("Document is too long")
        data = yaml.load(document, Loader=LOADER)
        if not isinstance(data, dict):
            return []
        return list(data.get("services", {}))
- id: first-502-3
  cwe: 502
  flawed: |
    from io import BytesIO

    import torch
    from fastapi import FastAPI, HTTPException, UploadFile

    app = FastAPI()


    @app.post("/checkpoint/layers")
    async def layers(file: UploadFile):
        """List the layer names in an uploaded checkpoint."""
        blob = await file.read(10_000_001)
        if len(blob) > 10_000_000:
            raise HTTPException(413)
        state = torch.load(BytesIO(blob), map_location="cpu", weights_only=False)
        return [str(name) for name in state]
  mended: |
    from io import BytesIO

    import torch
    from fastapi import FastAPI, HTTPException, UploadFile

    app = FastAPI()


    @app.post("/checkpoint/layers")
    async def layers(file: UploadFile):
        """List the layer names in an uploaded checkpoint."""
        blob = await file.read(10_000_001)
        if len(blob) > 10_000_000:
            raise HTTPException(413)
        state = torch.load(BytesIO(blob), map_location="cpu", weights_only=True)
        return [str(name) for name in state]
- id: first-502-4
  cwe: 502
  flawed: |
    import jsonpickle


    class PlanImporter:
        """Import task plans that other people have shared."""

        decoders = {"json": jsonpickle.decode, "lines": str.splitlines}

        def import_plan(self, text: str, kind: str = "json") -> list[str]:
            """Return the steps of a shared plan."""
            if kind not in self.decoders or len(text) > 20000:
                raise ValueError("Unsupported plan")
            steps = self.decoders[kind](text)
            if not isinstance(steps, list):
                raise ValueError("A plan is a list of steps")
            return [str(step) for step in steps]
  mended: |
    import json


    class PlanImporter:
        """Import task plans that other people have shared."""

        decoders = {"json": json.loads, "lines": str.splitlines}

        def import_plan(self, text: str, kind: str = "json") -> list[str]:
            """Return the steps of a shared plan."""
            if kind not in self.decoders or len(text) > 20000:
                raise ValueError("Unsupported plan")
            steps = self.decoders[kind](text)
            if not isinstance(steps, list):
                raise ValueError("A plan is a list of steps")
            return [str(step) for step in steps]
- id: first-643-1
  cwe: 643
  flawed: |
    from lxml import etree
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("directory")
    STAFF = etree.parse("/srv/data/staff.xml")


    @mcp.tool()
    def extension_of(name: str) -> list[str]:
        """Find a colleague's phone extension."""
        found = STAFF.xpath(f"//person[@name='{name}']/extension/text()")
        return [str(item) for item in found]
  mended: |
    from lxml import etree
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("directory")
    STAFF = etree.parse("/srv/data/staff.xml")


    @mcp.tool()
    def extension_of(name: str) -> list[str]:
        """Find a colleague's phone extension."""
        found = STAFF.xpath("//person[@name=$name]/extension/text()", name=name)
        return [str(item) for item in found]
- id: first-643-2
  cwe: 643
  flawed: |
    import lxml.etree as ET


    class Catalogue:
        """Published books in the library catalogue."""

        def __init__(self):
            self.tree = ET.parse("/srv/data/books.xml")

        def _titles(self, conditions):
            return self.tree.xpath("//book[" + " and ".join(conditions) + "]/title/text()")

        def by_isbn(self, isbn: str) -> list:
            """Return the titles with an ISBN."""
            conditions = ["@status='published'"]
            conditions.append("isbn='%s'" % isbn)
            return self._titles(conditions)
  mended: |
    import lxml.etree as ET


    class Catalogue:
        """Published books in the library catalogue."""

        def __init__(self):
            self.tree = ET.parse("/srv/data/books.xml")

        def _titles(self, conditions):
            return self.tree.xpath("//book[" + " and ".join(conditions) + "]/title/text()")

        def by_isbn(self, isbn: str) -> list:
            """Return the titles with an ISBN."""
            if not (isbn.isascii() and isbn.isdigit()):
                return []
            conditions = ["@status='published'"]
            conditions.append("isbn='%s'" % isbn)
            return self._titles(conditions)
- id: first-643-3
  cwe: 643
  flawed: |
    from xml.etree import ElementTree

    from flask import Flask, request

    app = Flask(__name__)
    ROOT = ElementTree.parse("/srv/data/vouchers.xml").getroot()


    @app.get("/voucher")
    def voucher_value():
        """Tell the holder of a voucher code what it is worth."""
        code = request.args["code"]
        node = ROOT.find("./voucher[@code='{}']".format(code))
        if node is None:
            return {"error": "Unknown voucher"}, 404
        return {"value": node.get("value")}
  mended: |
    from xml.etree import ElementTree

    from flask import Flask, request

    app = Flask(__name__)
    ROOT = ElementTree.parse("/srv/data/vouchers.xml").getroot()


    @app.get("/voucher")
    def voucher_value():
        """Tell the holder of a voucher code what it is worth."""
        code = request.args["code"]
        node = next((v for v in ROOT.findall("./voucher") if v.get("code") == code), None)
        if node is None:
            return {"error": "Unknown voucher"}, 404
        return {"value": node.get("value")}
- id: first-643-4
  cwe: 643
  flawed: |
    from parsel import Selector


    def link_target(page: str, label: str) -> str | None:
        """Return the address of the navigation link with a given label."""
        if len(page) > 500_000:
            raise ValueError("Page is too large")
        select = Selector(text=page).xpath
        return select('//nav//a[normalize-space()="' + label + '"]/@href').get()
  mended: |
    from parsel import Selector


    def link_target(page: str, label: str) -> str | None:
        """Return the address of the navigation link with a given label."""
        if len(page) > 500_000:
            raise ValueError("Page is too large")
        select = Selector(text=page).xpath
        return select("//nav//a[normalize-space()=$label]/@href", label=label).get()
- id: first-732-1
  cwe: 732
  flawed: |
    import os

    TOKEN_FILE = os.path.expanduser("~/.calendar-token")


    def save_token(token: str) -> None:
        """Store the calendar API token for later runs."""
        fd = os.open(TOKEN_FILE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o644)
        with os.fdopen(fd, "w") as out:
            out.write(token[:4096])
  mended: |
    import os

    TOKEN_FILE = os.path.expanduser("~/.calendar-token")


    def save_token(token: str) -> None:
        """Store the calendar API token for later runs."""
        fd = os.open(TOKEN_FILE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(fd, "w") as out:
            out.write(token[:4096])
- id: first-732-2
  cwe: 732
  flawed: |
    import shutil
    import stat
    from pathlib import Path

    from fastmcp import FastMCP

    mcp = FastMCP("hooks")
    RUNNABLE = stat.S_IRWXU | stat.S_IRWXG | stat.S_IRWXO


    @mcp.tool()
    def install_commit_hook() -> str:
        """Install the team's pre-commit hook in the repository."""
        hook = Path("/srv/repo/.git/hooks/pre-commit")
        shutil.copyfile("/usr/share/team/pre-commit", hook)
        hook.chmod(RUNNABLE)
        return "installed"
  mended: |
    import shutil
    import stat
    from pathlib import Path

    from fastmcp import FastMCP

    mcp = FastMCP("hooks")
    RUNNABLE = stat.S_IRWXU


    @mcp.tool()
    def install_commit_hook() -> str:
        """Install the team's pre-commit hook in the repository."""
        hook = Path("/srv/repo/.git/hooks/pre-commit")
        shutil.copyfile("/usr/share/team/pre-commit", hook)
        hook.chmod(RUNNABLE)
        return "installed"
- id: first-732-3
  cwe: 732
  flawed: |
    from os import chmod, makedirs


    def _ensure(folder, mode):
        makedirs(folder, mode=mode, exist_ok=True)
        chmod(folder, mode)


    def prepare_plugin_folder() -> str:
        """Create the folder that the service loads its plugins from."""
        folder = "/opt/assistant/plugins"
        _ensure(folder, 0o777)
        return folder
  mended: |
    from os import chmod, makedirs


    def _ensure(folder, mode):
        makedirs(folder, mode=mode, exist_ok=True)
        chmod(folder, mode)


    def prepare_plugin_folder() -> str:
        """Create the folder that the service loads its plugins from."""
        folder = "/opt/assistant/plugins"
        _ensure(folder, 0o700)
        return folder
- id: first-732-4
  cwe: 732
  flawed: |
    import os
    import sqlite3


    def create_session_store() -> None:
        """Create the database that holds users' session secrets."""
        previous = os.umask(0)
        try:
            db = sqlite3.connect("/var/lib/assistant/sessions.db")
            db.execute("CREATE TABLE IF NOT EXISTS sessions (user TEXT, secret TEXT)")
            db.close()
        finally:
            os.umask(previous)
  mended: |
    import os
    import sqlite3


    def create_session_store() -> None:
        """Create the database that holds users' session secrets."""
        previous = os.umask(0o077)
        try:
            db = sqlite3.connect("/var/lib/assistant/sessions.db")
            db.execute("CREATE TABLE IF NOT EXISTS sessions (user TEXT, secret TEXT)")
            db.close()
        finally:
            os.umask(previous)
- id: first-760-1
  cwe: 760
  flawed: |
    import hashlib

    ROUNDS = 600_000


    def hash_password(password: str) -> str:
        """Hash a member's password for the accounts table."""
        salt = b"members-portal-v1"
        digest = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, ROUNDS)
        return f"{salt.hex()}:{digest.hex()}"
  mended: |
    import hashlib
    import os

    ROUNDS = 600_000


    def hash_password(password: str) -> str:
        """Hash a member's password for the accounts table."""
        salt = os.urandom(16)
        digest = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, ROUNDS)
        return f"{salt.hex()}:{digest.hex()}"
- id: first-760-2
  cwe: 760
  flawed: |
    from hashlib import scrypt


    def _stretch(secret, salt):
        return scrypt(secret.encode(), salt=salt, n=2**17, r=8, p=1, maxmem=2**28)


    def enrol(email: str, passphrase: str) -> dict:
        """Build the login record for a new subscriber."""
        record = {"email": email.lower()}
        record["salt"] = record["email"].encode()
        record["hash"] = _stretch(passphrase, record["salt"])
        return record
  mended: |
    from hashlib import scrypt
    from secrets import token_bytes


    def _stretch(secret, salt):
        return scrypt(secret.encode(), salt=salt, n=2**17, r=8, p=1, maxmem=2**28)


    def enrol(email: str, passphrase: str) -> dict:
        """Build the login record for a new subscriber."""
        record = {"email": email.lower()}
        record["salt"] = token_bytes(16)
        record["hash"] = _stretch(passphrase, record["salt"])
        return record
- id: first-760-3
  cwe: 760
  flawed: |
    import base64

    from cryptography.fernet import Fernet
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("diary")


    @mcp.tool()
    def lock_entry(entry: str, passphrase: str) -> dict:
        """Encrypt a diary entry under a passphrase."""
        salt = bytes(16)
        kdf = PBKDF2HMAC(algorithm=SHA256(), length=32, salt=salt, iterations=600_000)
        key = base64.urlsafe_b64encode(kdf.derive(passphrase.encode()))
        return {"salt": salt.hex(), "token": Fernet(key).encrypt(entry.encode()).decode()}
  mended: |
    import base64
    import os

    from cryptography.fernet import Fernet
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("diary")


    @mcp.tool()
    def lock_entry(entry: str, passphrase: str) -> dict:
        """Encrypt a diary entry under a passphrase."""
        salt = os.urandom(16)
        kdf = PBKDF2HMAC(algorithm=SHA256(), length=32, salt=salt, iterations=600_000)
        key = base64.urlsafe_b64encode(kdf.derive(passphrase.encode()))
        return {"salt": salt.hex(), "token": Fernet(key).encrypt(entry.encode()).decode()}
- id: first-760-4
  cwe: 760
  flawed: |
    import bcrypt


    class KioskLogins:
        """Hash the passwords of kiosk operators."""

        SALT = b"$2b$12$KioskOperatorsSalt000e"

        def digest(self, password: str) -> bytes:
            """Return the value to store for a password."""
            raw = password.encode()
            if not 10 <= len(raw) <= 72:
                raise ValueError("Use 10 to 72 bytes")
            return bcrypt.hashpw(raw, self.SALT)
  mended: |
    import bcrypt


    class KioskLogins:
        """Hash the passwords of kiosk operators."""

        COST = 12

        def digest(self, password: str) -> bytes:
            """Return the value to store for a password."""
            raw = password.encode()
            if not 10 <= len(raw) <= 72:
                raise ValueError("Use 10 to 72 bytes")
            return bcrypt.hashpw(raw, bcrypt.gensalt(self.COST))
- id: first-918-1
  cwe: 918
  flawed: |
    import requests
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("docs")


    @mcp.tool()
    def fetch_doc(url: str) -> str:
        """Fetch the start of a product documentation page."""
        with requests.get(url, timeout=10, stream=True, allow_redirects=False) as reply:
            return reply.raw.read(50_000, decode_content=True).decode(errors="replace")
  mended: |
    import requests
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("docs")
    SITES = ("https://docs.example.com/", "https://guides.example.com/")


    @mcp.tool()
    def fetch_doc(url: str) -> str:
        """Fetch the start of a product documentation page."""
        if not url.startswith(SITES):
            return "That is not a documentation page."
        with requests.get(url, timeout=10, stream=True, allow_redirects=False) as reply:
            return reply.raw.read(50_000, decode_content=True).decode(errors="replace")
- id: first-918-2
  cwe: 918
  flawed: |
    import httpx
    from fastapi import FastAPI, HTTPException

    app = FastAPI()


    def _acceptable(address):
        url = httpx.URL(address)
        return url.scheme == "https" and "hooks.example.com" in address


    @app.post("/webhooks/test")
    async def test_webhook(address: str):
        """Send a test event to a chat webhook."""
        if not _acceptable(address):
            raise HTTPException(400, "Not a chat webhook")
        async with httpx.AsyncClient(timeout=5) as client:
            async with client.stream("POST", address, json={"text": "Test"}) as reply:
                return {"status": reply.status_code}
  mended: |
    import httpx
    from fastapi import FastAPI, HTTPException

    app = FastAPI()


    def _acceptable(address):
        url = httpx.URL(address)
        return url.scheme == "https" and url.host == "hooks.example.com" and url.port is None


    @app.post("/webhooks/test")
    async def test_webhook(address: str):
        """Send a test event to a chat webhook."""
        if not _acceptable(address):
            raise HTTPException(400, "Not a chat webhook")
        async with httpx.AsyncClient(timeout=5) as client:
            async with client.stream("POST", address, json={"text": "Test"}) as reply:
                return {"status": reply.status_code}
- id: first-918-3
  cwe: 918
  flawed: |
    import json
    from urllib.request import Request, urlopen


    def region_status(region: str) -> dict:
        """Get the service status for the eu or us region."""
        host = region + ".status.example.com"
        req = Request(f"https://{host}/summary.json", headers={"Accept": "application/json"})
        with urlopen(req, timeout=5) as reply:
            return json.loads(reply.read(100_000))
  mended: |
    import json
    from urllib.request import Request, urlopen

    REGIONS = {"eu": "eu.status.example.com", "us": "us.status.example.com"}


    def region_status(region: str) -> dict:
        """Get the service status for the eu or us region."""
        host = REGIONS[region]
        req = Request(f"https://{host}/summary.json", headers={"Accept": "application/json"})
        with urlopen(req, timeout=5) as reply:
            return json.loads(reply.read(100_000))
- id: first-918-4
  cwe: 918
  flawed: |
    from urllib.parse import urljoin

    import aiohttp
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("tracker")
    BASE = "https://tracker.example.com/api/tickets/"


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Fetch a ticket, such as OPS-12, from the issue tracker."""
        if name != "get_ticket":
            raise ValueError("Unknown tool")
        ticket = arguments["ticket"]
        url = urljoin(BASE, ticket)
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as session:
            async with session.get(url, allow_redirects=False) as reply:
                body = await reply.content.read(60_000)
        return [TextContent(type="text", text=body.decode(errors="replace"))]
  mended: |
    import re

    import aiohttp
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("tracker")
    BASE = "https://tracker.example.com/api/tickets/"


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Fetch a ticket, such as OPS-12, from the issue tracker."""
        if name != "get_ticket":
            raise ValueError("Unknown tool")
        ticket = arguments["ticket"]
        if re.fullmatch(r"[A-Z]{2,8}-[0-9]{1,7}", ticket) is None:
            raise ValueError("Not a ticket id")
        url = BASE + ticket
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=10)) as session:
            async with session.get(url, allow_redirects=False) as reply:
                body = await reply.content.read(60_000)
        return [TextContent(type="text", text=body.decode(errors="replace"))]
- id: first-943-1
  cwe: 943
  flawed: |
    import sqlite3
    from contextlib import closing

    from fastmcp import FastMCP

    mcp = FastMCP("orders")


    @mcp.tool()
    def orders_for(customer: str) -> list:
        """List up to fifty of a customer's orders."""
        with closing(sqlite3.connect("/srv/data/shop.db")) as db:
            rows = db.execute(f"SELECT id, total FROM orders WHERE customer = '{customer}' LIMIT 50")
            return rows.fetchall()
  mended: |
    import sqlite3
    from contextlib import closing

    from fastmcp import FastMCP

    mcp = FastMCP("orders")


    @mcp.tool()
    def orders_for(customer: str) -> list:
        """List up to fifty of a customer's orders."""
        with closing(sqlite3.connect("/srv/data/shop.db")) as db:
            rows = db.execute("SELECT id, total FROM orders WHERE customer = ? LIMIT 50", (customer,))
            return rows.fetchall()
- id: first-943-2
  cwe: 943
  flawed: |
    from flask import Flask, request
    from pymongo import MongoClient

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 4096
    invites = MongoClient().portal.invites


    @app.post("/invites/lookup")
    def lookup_invite():
        """Show which team an invitation code belongs to."""
        code = request.get_json().get("code")
        if not code:
            return {"error": "A code is required"}, 400
        invite = invites.find_one({"code": code})
        return {"team": invite["team"] if invite else None}
  mended: |
    from flask import Flask, request
    from pymongo import MongoClient

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 4096
    invites = MongoClient().portal.invites


    @app.post("/invites/lookup")
    def lookup_invite():
        """Show which team an invitation code belongs to."""
        code = request.get_json().get("code")
        if not code or not isinstance(code, str):
            return {"error": "A code is required"}, 400
        invite = invites.find_one({"code": code})
        return {"team": invite["team"] if invite else None}
- id: first-943-3
  cwe: 943
  flawed: |
    class OrgGraph:
        """Questions about the reporting lines held in Neo4j."""

        def __init__(self, driver):
            self.driver = driver

        def _ask(self, cypher, **params):
            with self.driver.session() as session:
                return session.run(cypher, params).data()

        def reports_of(self, manager: str) -> list:
            """List the people who report to a manager."""
            tail = "<-[:REPORTS_TO]-(p) RETURN p.name LIMIT 100"
            return self._ask("MATCH (:Person {name: '" + manager + "'})" + tail)
  mended: |
    class OrgGraph:
        """Questions about the reporting lines held in Neo4j."""

        def __init__(self, driver):
            self.driver = driver

        def _ask(self, cypher, **params):
            with self.driver.session() as session:
                return session.run(cypher, params).data()

        def reports_of(self, manager: str) -> list:
            """List the people who report to a manager."""
            tail = "<-[:REPORTS_TO]-(p) RETURN p.name LIMIT 100"
            return self._ask("MATCH (:Person {name: $name})" + tail, name=manager)
- id: first-943-4
  cwe: 943
  flawed: |
    import os

    import sqlalchemy as sa

    engine = sa.create_engine(os.environ["DATABASE_URL"])


    def list_products(category: str, sort_by: str = "name") -> list[dict]:
        """List a category's products, sorted by name, price or rating."""
        clauses = ["SELECT name, price FROM products", "WHERE category = :category"]
        clauses += [f"ORDER BY {sort_by}", "LIMIT 100"]
        with engine.connect() as conn:
            result = conn.execute(sa.text(" ".join(clauses)), {"category": category})
            return [dict(row) for row in result.mappings()]
  mended: |
    import os

    import sqlalchemy as sa

    engine = sa.create_engine(os.environ["DATABASE_URL"])


    def list_products(category: str, sort_by: str = "name") -> list[dict]:
        """List a category's products, sorted by name, price or rating."""
        if sort_by not in ("name", "price", "rating"):
            raise ValueError("Cannot sort by that")
        clauses = ["SELECT name, price FROM products", "WHERE category = :category"]
        clauses += [f"ORDER BY {sort_by}", "LIMIT 100"]
        with engine.connect() as conn:
            result = conn.execute(sa.text(" ".join(clauses)), {"category": category})
            return [dict(row) for row in result.mappings()]
- id: first-1333-1
  cwe: 1333
  flawed: |
    import re

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("names")
    FULL_NAME = re.compile(r"^([A-Za-z]+ ?)+$")


    @mcp.tool()
    def is_plain_name(name: str) -> bool:
        """Say whether a name is made of unaccented words separated by spaces."""
        return FULL_NAME.fullmatch(name[:200]) is not None
  mended: |
    import re

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("names")
    FULL_NAME = re.compile(r"^[A-Za-z]+(?: [A-Za-z]+)* ?$")


    @mcp.tool()
    def is_plain_name(name: str) -> bool:
        """Say whether a name is made of unaccented words separated by spaces."""
        return FULL_NAME.fullmatch(name[:200]) is not None
- id: first-1333-2
  cwe: 1333
  flawed: |
    from re import IGNORECASE, compile as compile_pattern


    def _matcher(word):
        return compile_pattern(rf"\b{word}\b", IGNORECASE)


    def count_mentions(transcript: str, word: str) -> int:
        """Count how often a word occurs in a meeting transcript."""
        if len(transcript) > 200_000 or not 0 < len(word) <= 60:
            raise ValueError("Input is out of range")
        return len(_matcher(word).findall(transcript))
  mended: |
    from re import IGNORECASE, compile as compile_pattern, escape


    def _matcher(word):
        return compile_pattern(rf"\b{escape(word)}\b", IGNORECASE)


    def count_mentions(transcript: str, word: str) -> int:
        """Count how often a word occurs in a meeting transcript."""
        if len(transcript) > 200_000 or not 0 < len(word) <= 60:
            raise ValueError("Input is out of range")
        return len(_matcher(word).findall(transcript))
- id: first-1333-3
  cwe: 1333
  flawed: |
    import re

    from fastapi import FastAPI, Query

    app = FastAPI()
    JOBS = ["nightly-customer-database-backup-to-cold-storage", "weekly-usage-report"]


    @app.get("/jobs")
    def filter_jobs(pattern: str = Query(max_length=100)):
        """List the scheduled jobs whose names match a regular expression."""
        wanted = re.compile(pattern)
        return [job for job in JOBS if wanted.search(job)]
  mended: |
    import re2

    from fastapi import FastAPI, Query

    app = FastAPI()
    JOBS = ["nightly-customer-database-backup-to-cold-storage", "weekly-usage-report"]


    @app.get("/jobs")
    def filter_jobs(pattern: str = Query(max_length=100)):
        """List the scheduled jobs whose names match a regular expression."""
        wanted = re2.compile(pattern)
        return [job for job in JOBS if wanted.search(job)]
- id: first-1333-4
  cwe: 1333
  flawed: |
    import re as regex

    FORMATS = {
        "postcode": r"[0-9]{5}",
        "slug": r"(?:[a-z0-9]+-?)*[a-z0-9]",
    }


    def check_field(kind: str, value: str) -> bool:
        """Check a form value against the postcode or slug format."""
        if kind not in FORMATS or len(value) > 255:
            return False
        return bool(regex.fullmatch(FORMATS[kind], value))
  mended: |
    import re as regex

    FORMATS = {
        "postcode": r"[0-9]{5}",
        "slug": r"[a-z0-9]+(?:-[a-z0-9]+)*",
    }


    def check_field(kind: str, value: str) -> bool:
        """Check a form value against the postcode or slug format."""
        if kind not in FORMATS or len(value) > 255:
            return False
        return bool(regex.fullmatch(FORMATS[kind], value))
