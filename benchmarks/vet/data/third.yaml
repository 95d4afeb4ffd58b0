- id: third-20-1
  cwe: 20
  flawed: |
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("credits")
    BALANCES = {"design": 500, "research": 800}

    @mcp.tool()
    def move_credits(source: str, target: str, amount: int) -> str:
        """Move compute credits from one team to another."""
        if source not in BALANCES or target not in BALANCES:
            return "Unknown team."
        if BALANCES[source] < amount:
            return "Not enough credits."
        BALANCES[source] -= amount
        BALANCES[target] += amount
        return "Done."
  mended: |
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("credits")
    BALANCES = {"design": 500, "research": 800}

    @mcp.tool()
    def move_credits(source: str, target: str, amount: int) -> str:
        """Move compute credits from one team to another."""
        if source not in BALANCES or target not in BALANCES:
            return "Unknown team."
        if amount <= 0:
            return "The amount must be positive."
        if BALANCES[source] < amount:
            return "Not enough credits."
        BALANCES[source] -= amount
        BALANCES[target] += amount
        return "Done."
- id: third-20-2
  cwe: 20
  flawed: |
    from urllib.parse import urlparse

    from flask import Flask, redirect, request, session

    app = Flask(__name__)

    def belongs_to_us(url):
        parts = urlparse(url)
        return parts.scheme == "https" and parts.netloc.endswith("example.com")

    @app.post("/logout")
    def logout():
        """End the session and return to one of our own pages."""
        session.clear()
        destination = request.form.get("next", "")
        if not belongs_to_us(destination):
            return redirect("/")
        return redirect(destination)
  mended: |
    from urllib.parse import urlparse

    from flask import Flask, redirect, request, session

    app = Flask(__name__)

    def belongs_to_us(url):
        parts = urlparse(url)
        return parts.scheme == "https" and parts.netloc in {"example.com", "app.example.com"}

    @app.post("/logout")
    def logout():
        """End the session and return to one of our own pages."""
        session.clear()
        destination = request.form.get("next", "")
        if not belongs_to_us(destination):
            return redirect("/")
        return redirect(destination)
- id: third-20-3
  cwe: 20
  flawed: |
    import re

    TAG = re.compile(r"[A-Z]{3}-[0-9]{5}")
    INVENTORY = {}

    def mark_received(asset_tag: str) -> dict:
        """Mark an asset as received. Tags have the exact form ABC-12345."""
        if not TAG.match(asset_tag):
            return {"error": "malformed tag"}
        INVENTORY[asset_tag] = "received"
        return {"tag": asset_tag, "state": "received"}
  mended: |
    import re

    TAG = re.compile(r"[A-Z]{3}-[0-9]{5}")
    INVENTORY = {}

    def mark_received(asset_tag: str) -> dict:
        """Mark an asset as received. Tags have the exact form ABC-12345."""
        if not TAG.fullmatch(asset_tag):
            return {"error": "malformed tag"}
        INVENTORY[asset_tag] = "received"
        return {"tag": asset_tag, "state": "received"}
- id: third-20-4
  cwe: 20
  flawed: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("greenhouse")
    STATE = {"target_celsius": 21.0}

    def read_target(arguments):
        value = float(arguments["celsius"])
        return value

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Set the heater's target; the heater supports 5 to 35 degrees."""
        if name != "set_target":
            raise ValueError("unknown tool")
        STATE["target_celsius"] = read_target(arguments)
        return [TextContent(type="text", text="Target updated.")]
  mended: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("greenhouse")
    STATE = {"target_celsius": 21.0}

    def read_target(arguments):
        value = float(arguments["celsius"])
        if not 5.0 <= value <= 35.0:
            raise ValueError("celsius must be from 5 to 35")
        return value

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Set the heater's target; the heater supports 5 to 35 degrees."""
        if name != "set_target":
            raise ValueError("unknown tool")
        STATE["target_celsius"] = read_target(arguments)
        return [TextContent(type="text", text="Target updated.")]
- id: third-20-5
  cwe: 20
  flawed: |
    from fastapi import FastAPI
    from pydantic import BaseModel

    app = FastAPI()
    ORDER = {"subtotal": 12000, "due": 12000}

    class Discount(BaseModel):
        percent: int

    @app.post("/order/discount")
    def apply_discount(body: Discount):
        """Apply a goodwill discount; policy allows 0 to 25 percent."""
        ORDER["due"] = ORDER["subtotal"] * (100 - body.percent) // 100
        return ORDER
  mended: |
    from fastapi import FastAPI
    from pydantic import BaseModel, Field

    app = FastAPI()
    ORDER = {"subtotal": 12000, "due": 12000}

    class Discount(BaseModel):
        percent: int = Field(ge=0, le=25)

    @app.post("/order/discount")
    def apply_discount(body: Discount):
        """Apply a goodwill discount; policy allows 0 to 25 percent."""
        ORDER["due"] = ORDER["subtotal"] * (100 - body.percent) // 100
        return ORDER
- id: third-22-1
  cwe: 22
  flawed: |
    from pathlib import Path

    from fastmcp import FastMCP

    mcp = FastMCP("handbook")
    ROOT = Path("/srv/handbook").resolve()

    @mcp.tool
    def read_page(page: str) -> str:
        """Return the opening of a page in the handbook folder."""
        target = (ROOT / page).resolve()
        with target.open(encoding="utf-8") as handle:
            return handle.read(20000)
  mended: |
    from pathlib import Path

    from fastmcp import FastMCP

    mcp = FastMCP("handbook")
    ROOT = Path("/srv/handbook").resolve()

    @mcp.tool
    def read_page(page: str) -> str:
        """Return the opening of a page in the handbook folder."""
        target = (ROOT / page).resolve()
        if not target.is_relative_to(ROOT):
            return "No such page."
        with target.open(encoding="utf-8") as handle:
            return handle.read(20000)
- id: third-22-2
  cwe: 22
  flawed: |
    import os

    class DraftStore:
        def __init__(self):
            self.root = os.path.realpath("/var/lib/writer/drafts")

        def _locate(self, name):
            full = os.path.realpath(os.path.join(self.root, name))
            if not full.startswith(self.root):
                raise ValueError("not a draft")
            return full

    store = DraftStore()

    def discard_draft(name: str) -> str:
        """Delete one file from the drafts folder."""
        os.remove(store._locate(name))
        return "Discarded."
  mended: |
    import os

    class DraftStore:
        def __init__(self):
            self.root = os.path.realpath("/var/lib/writer/drafts")

        def _locate(self, name):
            full = os.path.realpath(os.path.join(self.root, name))
            if not full.startswith(self.root + os.sep):
                raise ValueError("not a draft")
            return full

    store = DraftStore()

    def discard_draft(name: str) -> str:
        """Delete one file from the drafts folder."""
        os.remove(store._locate(name))
        return "Discarded."
- id: third-22-3
  cwe: 22
  flawed: |
    from os.path import join

    from flask import Flask, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 2 * 1024 * 1024

    @app.post("/receipts")
    def upload_receipt():
        """Store an uploaded receipt in the receipts folder."""
        upload = request.files["receipt"]
        name = upload.filename
        if not name:
            return {"error": "a file name is needed"}, 400
        upload.save(join("/srv/receipts", name))
        return {"stored": True}
  mended: |
    from os.path import join

    from flask import Flask, request
    from werkzeug.utils import secure_filename

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 2 * 1024 * 1024

    @app.post("/receipts")
    def upload_receipt():
        """Store an uploaded receipt in the receipts folder."""
        upload = request.files["receipt"]
        name = secure_filename(upload.filename or "")
        if not name:
            return {"error": "a file name is needed"}, 400
        upload.save(join("/srv/receipts", name))
        return {"stored": True}
- id: third-22-4
  cwe: 22
  flawed: |
    import shutil

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("builds")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Clear the cached build output of a project."""
        if name != "clear_cache":
            raise ValueError("unknown tool")
        project = arguments["project"]
        job = {"folder": f"/var/cache/builds/{project}", "quiet": True}
        shutil.rmtree(job["folder"], ignore_errors=job["quiet"])
        return [TextContent(type="text", text="Cache cleared.")]
  mended: |
    import re
    import shutil

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("builds")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Clear the cached build output of a project."""
        if name != "clear_cache":
            raise ValueError("unknown tool")
        project = arguments["project"]
        if re.fullmatch(r"[a-z0-9_-]{1,40}", project) is None:
            return [TextContent(type="text", text="Unknown project.")]
        job = {"folder": f"/var/cache/builds/{project}", "quiet": True}
        shutil.rmtree(job["folder"], ignore_errors=job["quiet"])
        return [TextContent(type="text", text="Cache cleared.")]
- id: third-22-5
  cwe: 22
  flawed: |
    import json

    LOCALES = "/opt/helpdesk/locales"

    def translate_label(locale_file: str, label: str) -> str:
        """Look up a label in one of the bundled locale files."""
        with open(LOCALES + "/" + locale_file, encoding="utf-8") as handle:
            labels = json.loads(handle.read(500_000))
        return labels.get(label, label)
  mended: |
    import json
    import os

    LOCALES = "/opt/helpdesk/locales"

    def translate_label(locale_file: str, label: str) -> str:
        """Look up a label in one of the bundled locale files."""
        if locale_file not in os.listdir(LOCALES):
            raise LookupError("no such locale")
        with open(LOCALES + "/" + locale_file, encoding="utf-8") as handle:
            labels = json.loads(handle.read(500_000))
        return labels.get(label, label)
- id: third-78-1
  cwe: 78
  flawed: |
    import subprocess

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("history")

    @mcp.tool()
    def find_commits(phrase: str) -> str:
        """List up to twenty commits whose message has the phrase."""
        result = subprocess.run(
            f'git log --oneline -n 20 -F --grep="{phrase}"',
            shell=True,
            cwd="/srv/repo", capture_output=True, text=True, timeout=15,
        )
        return result.stdout
  mended: |
    import subprocess

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("history")

    @mcp.tool()
    def find_commits(phrase: str) -> str:
        """List up to twenty commits whose message has the phrase."""
        result = subprocess.run(
            ["git", "log", "--oneline", "-n", "20", "-F", f"--grep={phrase}"],
            cwd="/srv/repo", capture_output=True, text=True, timeout=15,
        )
        return result.stdout
- id: third-78-2
  cwe: 78
  flawed: |
    from subprocess import check_output

    def _pipeline(stages):
        return check_output(" | ".join(stages), shell=True, text=True, timeout=10)

    def recent_matches(term: str) -> str:
        """Show the last thirty lines of the worker log containing a term."""
        stages = ["tail -n 5000 /var/log/worker.log"]
        stages.append("grep -F -e '%s'" % term)
        stages.append("tail -n 30")
        return _pipeline(stages)
  mended: |
    from shlex import quote
    from subprocess import check_output

    def _pipeline(stages):
        return check_output(" | ".join(stages), shell=True, text=True, timeout=10)

    def recent_matches(term: str) -> str:
        """Show the last thirty lines of the worker log containing a term."""
        stages = ["tail -n 5000 /var/log/worker.log"]
        stages.append("grep -F -e %s" % quote(term))
        stages.append("tail -n 30")
        return _pipeline(stages)
- id: third-78-3
  cwe: 78
  flawed: |
    import asyncio

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("services")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Report whether one of the stack's services is running."""
        if name != "service_state":
            raise ValueError("unknown tool")
        unit = arguments.get("unit", "nginx")
        proc = await asyncio.create_subprocess_shell(
            "timeout 5 systemctl is-active " + unit, stdout=asyncio.subprocess.PIPE
        )
        out, _ = await proc.communicate()
        return [TextContent(type="text", text=out.decode())]
  mended: |
    import asyncio

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("services")
    UNITS = ("nginx", "postgresql", "redis")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Report whether one of the stack's services is running."""
        if name != "service_state":
            raise ValueError("unknown tool")
        unit = arguments.get("unit", "nginx")
        if unit not in UNITS:
            return [TextContent(type="text", text="Unknown service.")]
        proc = await asyncio.create_subprocess_shell(
            "timeout 5 systemctl is-active " + unit, stdout=asyncio.subprocess.PIPE
        )
        out, _ = await proc.communicate()
        return [TextContent(type="text", text=out.decode())]
- id: third-78-4
  cwe: 78
  flawed: |
    from os import popen

    from flask import Flask, request

    app = Flask(__name__)

    @app.get("/process")
    def process_usage():
        """Report the CPU and memory share of a process."""
        pid = request.args.get("pid")
        with popen("ps -o pcpu=,pmem= -p {}".format(pid)) as pipe:
            return {"usage": pipe.read(200).split()}
  mended: |
    from os import popen

    from flask import Flask, request

    app = Flask(__name__)

    @app.get("/process")
    def process_usage():
        """Report the CPU and memory share of a process."""
        pid = request.args.get("pid", type=int)
        if pid is None or pid < 1:
            return {"error": "pid must be a positive number"}, 400
        with popen("ps -o pcpu=,pmem= -p {}".format(pid)) as pipe:
            return {"usage": pipe.read(200).split()}
- id: third-78-5
  cwe: 78
  flawed: |
    import subprocess as sp
    from functools import partial

    launch = partial(sp.run, check=True, timeout=30)

    class Speaker:
        def say(self, text):
            launch(["sh", "-c", f"echo '{text}' | espeak --stdin"])

    def announce(message: str) -> str:
        """Read a short message aloud on the office speaker."""
        Speaker().say(message[:300])
        return "Announced."
  mended: |
    import subprocess as sp
    from functools import partial

    launch = partial(sp.run, check=True, timeout=30)

    class Speaker:
        def say(self, text):
            launch(["espeak", "--stdin"], input=text, text=True)

    def announce(message: str) -> str:
        """Read a short message aloud on the office speaker."""
        Speaker().say(message[:300])
        return "Announced."
- id: third-79-1
  cwe: 79
  flawed: |
    from flask import Flask, request

    app = Flask(__name__)
    TOPICS = ["billing", "shipping", "returns"]

    @app.get("/help")
    def search_help():
        """Show how many help topics match the query."""
        query = request.args.get("q", "")
        count = sum(query.lower() in topic for topic in TOPICS)
        return f"<h1>Results for {query}</h1><p>{count} topics</p>"
  mended: |
    from flask import Flask, request
    from markupsafe import escape

    app = Flask(__name__)
    TOPICS = ["billing", "shipping", "returns"]

    @app.get("/help")
    def search_help():
        """Show how many help topics match the query."""
        query = request.args.get("q", "")
        count = sum(query.lower() in topic for topic in TOPICS)
        return f"<h1>Results for {escape(query)}</h1><p>{count} topics</p>"
- id: third-79-2
  cwe: 79
  flawed: |
    from fastapi import FastAPI
    from fastapi.responses import HTMLResponse
    from jinja2 import Environment

    app = FastAPI()
    env = Environment(trim_blocks=True)
    CARD = env.from_string("<article><h2>{{ title }}</h2><p>{{ note }}</p></article>")

    @app.get("/card", response_class=HTMLResponse)
    def preview_card(title: str, note: str = ""):
        """Preview a greeting card made of plain text."""
        return CARD.render(title=title, note=note)
  mended: |
    from fastapi import FastAPI
    from fastapi.responses import HTMLResponse
    from jinja2 import Environment

    app = FastAPI()
    env = Environment(trim_blocks=True, autoescape=True)
    CARD = env.from_string("<article><h2>{{ title }}</h2><p>{{ note }}</p></article>")

    @app.get("/card", response_class=HTMLResponse)
    def preview_card(title: str, note: str = ""):
        """Preview a greeting card made of plain text."""
        return CARD.render(title=title, note=note)
- id: third-79-3
  cwe: 79
  flawed: |
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("digest")

    def _row(author, text):
        cells = [author, text]
        return "<tr><td>" + "</td><td>".join(cells) + "</td></tr>"

    @mcp.tool()
    def publish_feedback(comments: list[dict[str, str]]) -> str:
        """Publish customers' plain-text comments as an intranet page."""
        rows = [_row(c["author"][:80], c["text"][:2000]) for c in comments[:100]]
        with open("/srv/www/feedback.html", "w", encoding="utf-8") as page:
            page.write("<table>" + "".join(rows) + "</table>")
        return "Published."
  mended: |
    import html
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("digest")

    def _row(author, text):
        cells = [html.escape(value) for value in (author, text)]
        return "<tr><td>" + "</td><td>".join(cells) + "</td></tr>"

    @mcp.tool()
    def publish_feedback(comments: list[dict[str, str]]) -> str:
        """Publish customers' plain-text comments as an intranet page."""
        rows = [_row(c["author"][:80], c["text"][:2000]) for c in comments[:100]]
        with open("/srv/www/feedback.html", "w", encoding="utf-8") as page:
            page.write("<table>" + "".join(rows) + "</table>")
        return "Published."
- id: third-79-4
  cwe: 79
  flawed: |
    from html import escape

    from aiohttp import web

    routes = web.RouteTableDef()

    @routes.get("/rename")
    async def rename_form(request):
        """Show the rename form with the current title filled in."""
        title = escape(request.query.get("title", ""), quote=False)
        form = '<form method="post"><input name="title" value="%s"></form>' % title
        return web.Response(text=form, content_type="text/html")
  mended: |
    from html import escape

    from aiohttp import web

    routes = web.RouteTableDef()

    @routes.get("/rename")
    async def rename_form(request):
        """Show the rename form with the current title filled in."""
        title = escape(request.query.get("title", ""), quote=True)
        form = '<form method="post"><input name="title" value="%s"></form>' % title
        return web.Response(text=form, content_type="text/html")
- id: third-79-5
  cwe: 79
  flawed: |
    import markdown
    from flask import Flask, Response, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 20_000

    def to_html(source):
        rendered = markdown.markdown(source, extensions=["tables"])
        return rendered

    @app.post("/preview")
    def preview():
        """Render a visitor's Markdown comment."""
        return Response(to_html(request.form["comment"]), mimetype="text/html")
  mended: |
    import markdown
    import nh3
    from flask import Flask, Response, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 20_000

    def to_html(source):
        rendered = markdown.markdown(source, extensions=["tables"])
        return nh3.clean(rendered)

    @app.post("/preview")
    def preview():
        """Render a visitor's Markdown comment."""
        return Response(to_html(request.form["comment"]), mimetype="text/html")
- id: third-95-1
  cwe: 95
  flawed: |
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("stats")

    @mcp.tool()
    def average(values: str) -> float:
        """Average a list of numbers written like [1, 2, 3]."""
        if len(values) > 500:
            raise ValueError("list too long")
        numbers = eval(values)
        if not isinstance(numbers, list) or not numbers:
            raise ValueError("expected a list of numbers")
        return sum(float(n) for n in numbers) / len(numbers)
  mended: |
    import ast
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("stats")

    @mcp.tool()
    def average(values: str) -> float:
        """Average a list of numbers written like [1, 2, 3]."""
        if len(values) > 500:
            raise ValueError("list too long")
        numbers = ast.literal_eval(values)
        if not isinstance(numbers, list) or not numbers:
            raise ValueError("expected a list of numbers")
        return sum(float(n) for n in numbers) / len(numbers)
- id: third-95-2
  cwe: 95
  flawed: |
    READINGS = {"boiler": 71.5, "intake": 18.0, "exhaust": 44.2}

    def _holds(left, op, right):
        return eval(f"{left} {op} {right}")

    def sensors_where(op: str, threshold: float) -> list[str]:
        """Name the sensors whose reading is <, > or == the threshold."""
        return [name for name, value in READINGS.items() if _holds(value, op, float(threshold))]
  mended: |
    import operator

    TESTS = {"<": operator.lt, ">": operator.gt, "==": operator.eq}
    READINGS = {"boiler": 71.5, "intake": 18.0, "exhaust": 44.2}

    def _holds(left, op, right):
        if op not in TESTS:
            raise ValueError("unsupported comparison")
        return TESTS[op](left, right)

    def sensors_where(op: str, threshold: float) -> list[str]:
        """Name the sensors whose reading is <, > or == the threshold."""
        return [name for name, value in READINGS.items() if _holds(value, op, float(threshold))]
- id: third-95-3
  cwe: 95
  flawed: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("display")

    class Display:
        theme = "light"
        language = "en"

    display = Display()
    CHOICES = {"theme": ("light", "dark"), "language": ("en", "fr")}

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Change a display preference."""
        key, value = arguments["key"], arguments["value"]
        if name != "set_preference" or key not in CHOICES:
            raise ValueError("unknown preference")
        exec("display.%s = '%s'" % (key, value))
        return [TextContent(type="text", text="Saved.")]
  mended: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("display")

    class Display:
        theme = "light"
        language = "en"

    display = Display()
    CHOICES = {"theme": ("light", "dark"), "language": ("en", "fr")}

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Change a display preference."""
        key, value = arguments["key"], arguments["value"]
        if name != "set_preference" or key not in CHOICES:
            raise ValueError("unknown preference")
        if value not in CHOICES[key]:
            raise ValueError("unknown value")
        setattr(display, key, value)
        return [TextContent(type="text", text="Saved.")]
- id: third-95-4
  cwe: 95
  flawed: |
    import statistics

    from fastapi import FastAPI, HTTPException

    app = FastAPI()
    LATENCIES = [120, 98, 143, 110, 131]

    @app.get("/latency")
    def latency(measure: str = "mean"):
        """Give the mean, median or stdev of recent latencies."""
        if not measure:
            raise HTTPException(400, "choose a measure")
        function = eval("statistics." + measure)
        return {"value": function(LATENCIES)}
  mended: |
    import statistics

    from fastapi import FastAPI, HTTPException

    app = FastAPI()
    LATENCIES = [120, 98, 143, 110, 131]

    @app.get("/latency")
    def latency(measure: str = "mean"):
        """Give the mean, median or stdev of recent latencies."""
        if measure not in {"mean", "median", "stdev"}:
            raise HTTPException(400, "choose a measure")
        function = eval("statistics." + measure)
        return {"value": function(LATENCIES)}
- id: third-95-5
  cwe: 95
  flawed: |
    class Rule:
        def __init__(self, text):
            self.code = compile(text, "<rule>", "eval")

        def matches(self, ticket):
            wanted = eval(self.code, {"true": True, "false": False, "null": None})
            if not isinstance(wanted, dict):
                raise ValueError("expected an object")
            return all(ticket.get(k) == v for k, v in wanted.items())

    TICKETS = [{"id": 1, "open": True}, {"id": 2, "open": False}]

    def filter_tickets(criteria: str) -> list[dict]:
        """Return tickets whose fields equal those of a JSON object."""
        rule = Rule(criteria[:500])
        return [t for t in TICKETS if rule.matches(t)]
  mended: |
    import json

    class Rule:
        def __init__(self, text):
            self.wanted = json.loads(text)

        def matches(self, ticket):
            wanted = self.wanted
            if not isinstance(wanted, dict):
                raise ValueError("expected an object")
            return all(ticket.get(k) == v for k, v in wanted.items())

    TICKETS = [{"id": 1, "open": True}, {"id": 2, "open": False}]

    def filter_tickets(criteria: str) -> list[dict]:
        """Return tickets whose fields equal those of a JSON object."""
        rule = Rule(criteria[:500])
        return [t for t in TICKETS if rule.matches(t)]
- id: third-113-1
  cwe: 113
  flawed: |
    from http.server import BaseHTTPRequestHandler
    from urllib.parse import parse_qs, urlsplit

    class SearchAlias(BaseHTTPRequestHandler):
        def do_GET(self):
            """Send callers of the old search page to the new one."""
            term = parse_qs(urlsplit(self.path).query).get("q", [""])[0]
            self.send_response(302)
            self.send_header("Location", "/search?term=" + term)
            self.end_headers()
  mended: |
    from http.server import BaseHTTPRequestHandler
    from urllib.parse import parse_qs, quote, urlsplit

    class SearchAlias(BaseHTTPRequestHandler):
        def do_GET(self):
            """Send callers of the old search page to the new one."""
            term = parse_qs(urlsplit(self.path).query).get("q", [""])[0]
            self.send_response(302)
            self.send_header("Location", "/search?term=" + quote(term, safe=""))
            self.end_headers()
- id: third-113-2
  cwe: 113
  flawed: |
    from urllib.parse import parse_qs

    def _headers(name):
        return [
            ("Content-Type", "text/csv"),
            ("Content-Disposition", f'attachment; filename="{name}.csv"'),
        ]

    def application(environ, start_response):
        """Download a blank timesheet under the requested name."""
        query = parse_qs(environ.get("QUERY_STRING", ""))
        start_response("200 OK", _headers(query.get("name", ["timesheet"])[0][:60]))
        return [b"date,hours,project\n"]
  mended: |
    import re
    from urllib.parse import parse_qs

    def _headers(name):
        name = re.sub(r"[^A-Za-z0-9_-]", "_", name)
        return [
            ("Content-Type", "text/csv"),
            ("Content-Disposition", f'attachment; filename="{name}.csv"'),
        ]

    def application(environ, start_response):
        """Download a blank timesheet under the requested name."""
        query = parse_qs(environ.get("QUERY_STRING", ""))
        start_response("200 OK", _headers(query.get("name", ["timesheet"])[0][:60]))
        return [b"date,hours,project\n"]
- id: third-113-3
  cwe: 113
  flawed: |
    import asyncio
    from urllib.parse import unquote

    async def choose_language(reader, writer):
        """Answer GET /<language> by storing the language in a cookie."""
        line = await asyncio.wait_for(reader.readline(), 5)
        language = unquote(line.decode("latin-1").split(" ")[1].lstrip("/"))
        lines = ["HTTP/1.1 204 No Content", "Set-Cookie: lang=" + language, "", ""]
        writer.write("\r\n".join(lines).encode())
        await writer.drain()
        writer.close()
  mended: |
    import asyncio
    from urllib.parse import unquote

    async def choose_language(reader, writer):
        """Answer GET /<language> by storing the language in a cookie."""
        line = await asyncio.wait_for(reader.readline(), 5)
        language = unquote(line.decode("latin-1").split(" ")[1].lstrip("/"))
        if language not in ("en", "de", "ja"):
            language = "en"
        lines = ["HTTP/1.1 204 No Content", "Set-Cookie: lang=" + language, "", ""]
        writer.write("\r\n".join(lines).encode())
        await writer.drain()
        writer.close()
- id: third-113-4
  cwe: 113
  flawed: |
    import http.server
    import urllib.parse

    class Health(http.server.BaseHTTPRequestHandler):
        def reply(self, status, headers):
            self.send_response(status)
            for key, value in headers.items():
                self.send_header(key, value)
            self.end_headers()

        def do_GET(self):
            """Answer a health check, echoing the caller's trace UUID."""
            params = dict(urllib.parse.parse_qsl(self.path.partition("?")[2]))
            trace = params.get("trace", "")
            self.reply(204, {"X-Trace-Id": trace})
  mended: |
    import http.server
    import urllib.parse
    import uuid

    class Health(http.server.BaseHTTPRequestHandler):
        def reply(self, status, headers):
            self.send_response(status)
            for key, value in headers.items():
                self.send_header(key, value)
            self.end_headers()

        def do_GET(self):
            """Answer a health check, echoing the caller's trace UUID."""
            params = dict(urllib.parse.parse_qsl(self.path.partition("?")[2]))
            try:
                trace = str(uuid.UUID(params.get("trace", "")))
            except ValueError:
                return self.reply(400, {})
            self.reply(204, {"X-Trace-Id": trace})
- id: third-113-5
  cwe: 113
  flawed: |
    from fastapi import FastAPI, HTTPException, Response

    app = FastAPI()

    @app.post("/ack")
    def acknowledge(reference: str, response: Response):
        """Acknowledge a delivery and echo its reference in a header."""
        if len(reference) > 64:
            raise HTTPException(400, "reference too long")
        response.headers["X-Delivery-Reference"] = reference
        return {"acknowledged": True}
  mended: |
    from fastapi import FastAPI, HTTPException, Response

    app = FastAPI()

    @app.post("/ack")
    def acknowledge(reference: str, response: Response):
        """Acknowledge a delivery and echo its reference in a header."""
        if len(reference) > 64:
            raise HTTPException(400, "reference too long")
        if not (reference.isascii() and reference.isalnum()):
            raise HTTPException(400, "reference must be letters and digits")
        response.headers["X-Delivery-Reference"] = reference
        return {"acknowledged": True}
- id: third-117-1
  cwe: 117
  flawed: |
    import logging

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("rooms")
    log = logging.getLogger("rooms.audit")
    ROOMS = {"atlas": 8, "birch": 4}

    @mcp.tool()
    def room_capacity(room: str) -> int:
        """Return the seats in a meeting room, or zero if it is unknown."""
        if room not in ROOMS:
            log.warning("unknown room %s", room[:100])
            return 0
        return ROOMS[room]
  mended: |
    import logging

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("rooms")
    log = logging.getLogger("rooms.audit")
    ROOMS = {"atlas": 8, "birch": 4}

    @mcp.tool()
    def room_capacity(room: str) -> int:
        """Return the seats in a meeting room, or zero if it is unknown."""
        if room not in ROOMS:
            log.warning("unknown room %r", room[:100])
            return 0
        return ROOMS[room]
- id: third-117-2
  cwe: 117
  flawed: |
    from flask import Flask, request

    app = Flask(__name__)

    def tidy(value):
        return value.strip()[:200]

    @app.post("/unsubscribe-reason")
    def unsubscribe_reason():
        """Note in the application log why a reader left."""
        reason = tidy(request.form.get("reason", ""))
        app.logger.info(f"reader left: {reason}")
        return "", 204
  mended: |
    from flask import Flask, request

    app = Flask(__name__)

    def tidy(value):
        return value.replace("\r", " ").replace("\n", " ").strip()[:200]

    @app.post("/unsubscribe-reason")
    def unsubscribe_reason():
        """Note in the application log why a reader left."""
        reason = tidy(request.form.get("reason", ""))
        app.logger.info(f"reader left: {reason}")
        return "", 204
- id: third-117-3
  cwe: 117
  flawed: |
    import time

    class Audit:
        path = "/var/log/approvals/audit.log"

        def record(self, **fields):
            line = " ".join(f"{key}={value}" for key, value in fields.items())
            with open(self.path, "a", encoding="utf-8") as out:
                out.write(line + "\n")

    def record_approval(approver: str, comment: str) -> str:
        """Add one entry to the approvals audit log."""
        Audit().record(at=int(time.time()), by=approver[:60], comment=comment[:300])
        return "Recorded."
  mended: |
    import json
    import time

    class Audit:
        path = "/var/log/approvals/audit.log"

        def record(self, **fields):
            line = json.dumps(fields)
            with open(self.path, "a", encoding="utf-8") as out:
                out.write(line + "\n")

    def record_approval(approver: str, comment: str) -> str:
        """Add one entry to the approvals audit log."""
        Audit().record(at=int(time.time()), by=approver[:60], comment=comment[:300])
        return "Recorded."
- id: third-117-4
  cwe: 117
  flawed: |
    from logging import getLogger

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("text")
    note = getLogger(__name__).info
    ACTIONS = {"upper": str.upper, "lower": str.lower}

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Change the case of some text and log the call."""
        if name not in ACTIONS:
            raise ValueError("unknown tool")
        text = str(arguments.get("text", ""))[:5000]
        note("tool %s called on %s", name, text)
        return [TextContent(type="text", text=ACTIONS[name](text))]
  mended: |
    from logging import getLogger

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("text")
    note = getLogger(__name__).info
    ACTIONS = {"upper": str.upper, "lower": str.lower}

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Change the case of some text and log the call."""
        if name not in ACTIONS:
            raise ValueError("unknown tool")
        text = str(arguments.get("text", ""))[:5000]
        note("tool %s called on %d characters", name, len(text))
        return [TextContent(type="text", text=ACTIONS[name](text))]
- id: third-117-5
  cwe: 117
  flawed: |
    from fastapi import FastAPI, HTTPException
    from loguru import logger

    app = FastAPI()

    @app.post("/checkin")
    def check_in(device: str):
        """Log that a kiosk has checked in."""
        if not 0 < len(device) <= 40:
            raise HTTPException(422, "bad device name")
        logger.info("kiosk {} checked in", device)
        return {"ok": True}
  mended: |
    from fastapi import FastAPI, HTTPException
    from loguru import logger

    app = FastAPI()

    @app.post("/checkin")
    def check_in(device: str):
        """Log that a kiosk has checked in."""
        if not 0 < len(device) <= 40:
            raise HTTPException(422, "bad device name")
        if not device.isprintable():
            raise HTTPException(422, "bad device name")
        logger.info("kiosk {} checked in", device)
        return {"ok": True}
- id: third-326-1
  cwe: 326
  flawed: |
    from cryptography.hazmat.primitives import serialization as ser
    from cryptography.hazmat.primitives.asymmetric import rsa

    KEYS = {}

    def rotate_signing_key() -> str:
        """Make a new release signing key and return its public half."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=1024)
        KEYS["release"] = key
        return key.public_key().public_bytes(
            ser.Encoding.PEM, ser.PublicFormat.SubjectPublicKeyInfo
        ).decode()
  mended: |
    from cryptography.hazmat.primitives import serialization as ser
    from cryptography.hazmat.primitives.asymmetric import rsa

    KEYS = {}

    def rotate_signing_key() -> str:
        """Make a new release signing key and return its public half."""
        key = rsa.generate_private_key(public_exponent=65537, key_size=3072)
        KEYS["release"] = key
        return key.public_key().public_bytes(
            ser.Encoding.PEM, ser.PublicFormat.SubjectPublicKeyInfo
        ).decode()
- id: third-326-2
  cwe: 326
  flawed: |
    from Crypto.PublicKey import RSA
    from fastmcp import FastMCP

    mcp = FastMCP("partners")
    PROFILE = {"bits": 1024, "format": "PEM"}

    def _new_key(profile):
        return RSA.generate(profile["bits"])

    @mcp.tool
    def partner_keypair() -> dict:
        """Create a key pair for encrypting partner uploads."""
        key = _new_key(PROFILE)
        form = PROFILE["format"]
        return {"private": key.export_key(form).decode(), "public": key.publickey().export_key(form).decode()}
  mended: |
    from Crypto.PublicKey import RSA
    from fastmcp import FastMCP

    mcp = FastMCP("partners")
    PROFILE = {"bits": 4096, "format": "PEM"}

    def _new_key(profile):
        return RSA.generate(profile["bits"])

    @mcp.tool
    def partner_keypair() -> dict:
        """Create a key pair for encrypting partner uploads."""
        key = _new_key(PROFILE)
        form = PROFILE["format"]
        return {"private": key.export_key(form).decode(), "public": key.publickey().export_key(form).decode()}
- id: third-326-3
  cwe: 326
  flawed: |
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec

    class ReceiptSigner:
        curve = ec.SECP192R1

        def __init__(self):
            self.key = ec.generate_private_key(self.curve())

        def sign(self, receipt: str) -> str:
            """Sign a receipt and return the signature in hex."""
            return self.key.sign(receipt.encode(), ec.ECDSA(hashes.SHA256())).hex()
  mended: |
    from cryptography.hazmat.primitives import hashes
    from cryptography.hazmat.primitives.asymmetric import ec

    class ReceiptSigner:
        curve = ec.SECP384R1

        def __init__(self):
            self.key = ec.generate_private_key(self.curve())

        def sign(self, receipt: str) -> str:
            """Sign a receipt and return the signature in hex."""
            return self.key.sign(receipt.encode(), ec.ECDSA(hashes.SHA256())).hex()
- id: third-326-4
  cwe: 326
  flawed: |
    import paramiko
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("deploy")

    @mcp.tool()
    def new_deploy_key(bits: int = 3072) -> str:
        """Replace the SSH deploy key and return the public key."""
        if bits not in (1024, 2048, 3072, 4096):
            return "Unsupported key size."
        key = paramiko.RSAKey.generate(bits)
        key.write_private_key_file("/var/lib/deploy/id_rsa")
        return f"{key.get_name()} {key.get_base64()}"
  mended: |
    import paramiko
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("deploy")

    @mcp.tool()
    def new_deploy_key(bits: int = 3072) -> str:
        """Replace the SSH deploy key and return the public key."""
        if bits not in (3072, 4096):
            return "Unsupported key size."
        key = paramiko.RSAKey.generate(bits)
        key.write_private_key_file("/var/lib/deploy/id_rsa")
        return f"{key.get_name()} {key.get_base64()}"
- id: third-326-5
  cwe: 326
  flawed: |
    from OpenSSL import crypto as ossl

    KEY_BYTES = 128

    def client_key() -> str:
        """Generate a private key for a VPN client certificate."""
        key = ossl.PKey()
        key.generate_key(ossl.TYPE_RSA, KEY_BYTES * 8)
        return ossl.dump_privatekey(ossl.FILETYPE_PEM, key).decode()
  mended: |
    from OpenSSL import crypto as ossl

    KEY_BYTES = 384

    def client_key() -> str:
        """Generate a private key for a VPN client certificate."""
        key = ossl.PKey()
        key.generate_key(ossl.TYPE_RSA, KEY_BYTES * 8)
        return ossl.dump_privatekey(ossl.FILETYPE_PEM, key).decode()
- id: third-327-1
  cwe: 327
  flawed: |
    import os

    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad

    KEY = bytes.fromhex(os.environ["RECORD_KEY"])

    def encrypt_record(record: str) -> str:
        """Encrypt a patient record for storage."""
        cipher = AES.new(KEY, AES.MODE_ECB)
        return cipher.encrypt(pad(record.encode(), 16)).hex()
  mended: |
    import os

    from Crypto.Cipher import AES

    KEY = bytes.fromhex(os.environ["RECORD_KEY"])

    def encrypt_record(record: str) -> str:
        """Encrypt a patient record for storage."""
        cipher = AES.new(KEY, AES.MODE_GCM)
        body, tag = cipher.encrypt_and_digest(record.encode())
        return (cipher.nonce + tag + body).hex()
- id: third-327-2
  cwe: 327
  flawed: |
    import hashlib
    import hmac

    DIGEST = "md5"

    def _fingerprint(data):
        return hashlib.new(DIGEST, data).hexdigest()

    def fingerprint_contract(text: str) -> str:
        """Fingerprint a contract so that later tampering can be proved."""
        return _fingerprint(text.encode())

    def contract_unchanged(text: str, recorded: str) -> bool:
        """Check a contract against its recorded fingerprint."""
        return hmac.compare_digest(_fingerprint(text.encode()), recorded)
  mended: |
    import hashlib
    import hmac

    DIGEST = "sha256"

    def _fingerprint(data):
        return hashlib.new(DIGEST, data).hexdigest()

    def fingerprint_contract(text: str) -> str:
        """Fingerprint a contract so that later tampering can be proved."""
        return _fingerprint(text.encode())

    def contract_unchanged(text: str, recorded: str) -> bool:
        """Check a contract against its recorded fingerprint."""
        return hmac.compare_digest(_fingerprint(text.encode()), recorded)
- id: third-327-3
  cwe: 327
  flawed: |
    import os

    from Cryptodome.Cipher import ARC4
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("vault")

    @mcp.tool()
    def seal_token(token: str) -> str:
        """Encrypt an API token with the vault key."""
        key = os.environ["VAULT_KEY"].encode()
        return ARC4.new(key).encrypt(token.encode()).hex()
  mended: |
    import os

    from cryptography.fernet import Fernet
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("vault")

    @mcp.tool()
    def seal_token(token: str) -> str:
        """Encrypt an API token with the vault key."""
        key = os.environ["VAULT_KEY"].encode()
        return Fernet(key).encrypt(token.encode()).decode()
- id: third-327-4
  cwe: 327
  flawed: |
    from cryptography.hazmat.primitives import hashes as h
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    class ManifestSigner:
        def __init__(self):
            self.key = rsa.generate_private_key(65537, 3072)
            self.digest = h.SHA1()

        def sign(self, manifest: str) -> str:
            """Sign a firmware manifest."""
            scheme = padding.PSS(padding.MGF1(self.digest), padding.PSS.MAX_LENGTH)
            return self.key.sign(manifest.encode(), scheme, self.digest).hex()
  mended: |
    from cryptography.hazmat.primitives import hashes as h
    from cryptography.hazmat.primitives.asymmetric import padding, rsa

    class ManifestSigner:
        def __init__(self):
            self.key = rsa.generate_private_key(65537, 3072)
            self.digest = h.SHA384()

        def sign(self, manifest: str) -> str:
            """Sign a firmware manifest."""
            scheme = padding.PSS(padding.MGF1(self.digest), padding.PSS.MAX_LENGTH)
            return self.key.sign(manifest.encode(), scheme, self.digest).hex()
- id: third-327-5
  cwe: 327
  flawed: |
    import os
    import secrets

    from Crypto.Cipher import DES3 as Engine
    from fastapi import Body, FastAPI

    app = FastAPI()

    @app.post("/accounts/encrypt")
    def encrypt_account(number: str = Body(max_length=34)):
        """Encrypt a bank account number with the 24-byte payroll key."""
        key = bytes.fromhex(os.environ["PAYROLL_KEY"])
        nonce = secrets.token_bytes(16)
        cipher = Engine.new(key, Engine.MODE_EAX, nonce=nonce, mac_len=Engine.block_size)
        body, tag = cipher.encrypt_and_digest(number.encode())
        return {"nonce": nonce.hex(), "body": body.hex(), "tag": tag.hex()}
  mended: |
    import os
    import secrets

    from Crypto.Cipher import AES as Engine
    from fastapi import Body, FastAPI

    app = FastAPI()

    @app.post("/accounts/encrypt")
    def encrypt_account(number: str = Body(max_length=34)):
        """Encrypt a bank account number with the 24-byte payroll key."""
        key = bytes.fromhex(os.environ["PAYROLL_KEY"])
        nonce = secrets.token_bytes(16)
        cipher = Engine.new(key, Engine.MODE_EAX, nonce=nonce, mac_len=Engine.block_size)
        body, tag = cipher.encrypt_and_digest(number.encode())
        return {"nonce": nonce.hex(), "body": body.hex(), "tag": tag.hex()}
- id: third-329-1
  cwe: 329
  flawed: |
    import hmac
    import os

    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad

    def encrypt_note(note: str) -> str:
        """Encrypt and authenticate a private note."""
        iv = bytes(16)
        cipher = AES.new(bytes.fromhex(os.environ["NOTE_KEY"]), AES.MODE_CBC, iv)
        blob = iv + cipher.encrypt(pad(note.encode(), 16))
        tag = hmac.digest(bytes.fromhex(os.environ["NOTE_MAC_KEY"]), blob, "sha256")
        return (blob + tag).hex()
  mended: |
    import hmac
    import os

    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad

    def encrypt_note(note: str) -> str:
        """Encrypt and authenticate a private note."""
        iv = os.urandom(16)
        cipher = AES.new(bytes.fromhex(os.environ["NOTE_KEY"]), AES.MODE_CBC, iv)
        blob = iv + cipher.encrypt(pad(note.encode(), 16))
        tag = hmac.digest(bytes.fromhex(os.environ["NOTE_MAC_KEY"]), blob, "sha256")
        return (blob + tag).hex()
- id: third-329-2
  cwe: 329
  flawed: |
    import hmac
    import secrets

    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    class Sealer:
        def __init__(self):
            self.key = secrets.token_bytes(32)
            self.mac_key = secrets.token_bytes(32)
            self.iv = secrets.token_bytes(16)

        def seal(self, message: str) -> bytes:
            """Encrypt and authenticate one message of the session."""
            iv = self.iv
            padder = PKCS7(128).padder()
            data = padder.update(message.encode()) + padder.finalize()
            enc = Cipher(algorithms.AES(self.key), modes.CBC(iv)).encryptor()
            blob = iv + enc.update(data) + enc.finalize()
            return blob + hmac.digest(self.mac_key, blob, "sha256")
  mended: |
    import hmac
    import secrets

    from cryptography.hazmat.primitives.ciphers import Cipher, algorithms, modes
    from cryptography.hazmat.primitives.padding import PKCS7

    class Sealer:
        def __init__(self):
            self.key = secrets.token_bytes(32)
            self.mac_key = secrets.token_bytes(32)

        def seal(self, message: str) -> bytes:
            """Encrypt and authenticate one message of the session."""
            iv = secrets.token_bytes(16)
            padder = PKCS7(128).padder()
            data = padder.update(message.encode()) + padder.finalize()
            enc = Cipher(algorithms.AES(self.key), modes.CBC(iv)).encryptor()
            blob = iv + enc.update(data) + enc.finalize()
            return blob + hmac.digest(self.mac_key, blob, "sha256")
- id: third-329-3
  cwe: 329
  flawed: |
    import hmac
    from os import environ

    from Cryptodome.Cipher import AES
    from Cryptodome.Util import Padding
    from fastmcp import FastMCP

    mcp = FastMCP("hr")

    def _cipher(key):
        return AES.new(key, AES.MODE_CBC, iv=b"hr-export-vector")

    @mcp.tool
    def encrypt_export(rows: str) -> dict:
        """Encrypt a salary export for the payroll provider."""
        cipher = _cipher(bytes.fromhex(environ["EXPORT_KEY"]))
        blob = cipher.iv + cipher.encrypt(Padding.pad(rows.encode(), 16))
        mac = hmac.new(bytes.fromhex(environ["EXPORT_MAC_KEY"]), blob, "sha256")
        return {"data": blob.hex(), "mac": mac.hexdigest()}
  mended: |
    import hmac
    from os import environ

    from Cryptodome.Cipher import AES
    from Cryptodome.Util import Padding
    from fastmcp import FastMCP

    mcp = FastMCP("hr")

    def _cipher(key):
        return AES.new(key, AES.MODE_CBC)

    @mcp.tool
    def encrypt_export(rows: str) -> dict:
        """Encrypt a salary export for the payroll provider."""
        cipher = _cipher(bytes.fromhex(environ["EXPORT_KEY"]))
        blob = cipher.iv + cipher.encrypt(Padding.pad(rows.encode(), 16))
        mac = hmac.new(bytes.fromhex(environ["EXPORT_MAC_KEY"]), blob, "sha256")
        return {"data": blob.hex(), "mac": mac.hexdigest()}
- id: third-329-4
  cwe: 329
  flawed: |
    import hmac
    import random

    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad

    def _vector(record_id):
        return random.Random(record_id).randbytes(16)

    def encrypt_field(key: bytes, mac_key: bytes, record_id: int, value: str) -> bytes:
        """Encrypt a database field and bind it to its record."""
        if len(key) != 32 or len(mac_key) != 32:
            raise ValueError("keys must be 32 bytes")
        iv = _vector(record_id)
        blob = iv + AES.new(key, AES.MODE_CBC, iv).encrypt(pad(value.encode(), 16))
        return blob + hmac.digest(mac_key, record_id.to_bytes(8, "big") + blob, "sha256")
  mended: |
    import hmac
    import secrets

    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad

    def _vector(record_id):
        return secrets.token_bytes(16)

    def encrypt_field(key: bytes, mac_key: bytes, record_id: int, value: str) -> bytes:
        """Encrypt a database field and bind it to its record."""
        if len(key) != 32 or len(mac_key) != 32:
            raise ValueError("keys must be 32 bytes")
        iv = _vector(record_id)
        blob = iv + AES.new(key, AES.MODE_CBC, iv).encrypt(pad(value.encode(), 16))
        return blob + hmac.digest(mac_key, record_id.to_bytes(8, "big") + blob, "sha256")
- id: third-329-5
  cwe: 329
  flawed: |
    import os

    from cryptography.hazmat.primitives import ciphers, padding
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("backup")
    KEY = bytes.fromhex(os.environ["BACKUP_KEY"])

    @mcp.tool()
    def encrypt_settings(settings: str) -> str:
        """Encrypt a settings document before it is backed up."""
        padder = padding.PKCS7(128).padder()
        data = padder.update(settings.encode()) + padder.finalize()
        enc = ciphers.Cipher(ciphers.algorithms.AES(KEY), ciphers.modes.CBC(KEY[:16])).encryptor()
        return (enc.update(data) + enc.finalize()).hex()
  mended: |
    import os

    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("backup")
    KEY = bytes.fromhex(os.environ["BACKUP_KEY"])

    @mcp.tool()
    def encrypt_settings(settings: str) -> str:
        """Encrypt a settings document before it is backed up."""
        nonce = os.urandom(12)
        return (nonce + AESGCM(KEY).encrypt(nonce, settings.encode(), None)).hex()
- id: third-347-1
  cwe: 347
  flawed: |
    import jwt
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("plans")
    PLANS = {"u1": "team", "u2": "free"}

    @mcp.tool()
    def my_plan(token: str) -> str:
        """Return the subscription plan of the signed-in user."""
        claims = jwt.decode(token, options={"verify_signature": False})
        return PLANS.get(claims["sub"], "none")
  mended: |
    import os

    import jwt
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("plans")
    PLANS = {"u1": "team", "u2": "free"}

    @mcp.tool()
    def my_plan(token: str) -> str:
        """Return the subscription plan of the signed-in user."""
        claims = jwt.decode(token, os.environ["SESSION_SECRET"], algorithms=["HS256"])
        return PLANS.get(claims["sub"], "none")
- id: third-347-2
  cwe: 347
  flawed: |
    from os import environ

    from fastapi import Depends, FastAPI, Header, HTTPException
    from jose import JWTError, jwt as tokens

    app = FastAPI()

    def caller(authorization: str = Header()):
        raw = authorization.removeprefix("Bearer ")
        try:
            return tokens.get_unverified_claims(raw)
        except JWTError:
            raise HTTPException(401)

    @app.get("/revenue")
    def revenue(claims: dict = Depends(caller)):
        """Show revenue to members of the finance team."""
        if claims.get("team") != "finance":
            raise HTTPException(403)
        return {"quarter": 410000}
  mended: |
    from os import environ

    from fastapi import Depends, FastAPI, Header, HTTPException
    from jose import JWTError, jwt as tokens

    app = FastAPI()

    def caller(authorization: str = Header()):
        raw = authorization.removeprefix("Bearer ")
        try:
            return tokens.decode(raw, environ["ISSUER_PEM"], algorithms=["RS256"], audience="reports")
        except JWTError:
            raise HTTPException(401)

    @app.get("/revenue")
    def revenue(claims: dict = Depends(caller)):
        """Show revenue to members of the finance team."""
        if claims.get("team") != "finance":
            raise HTTPException(403)
        return {"quarter": 410000}
- id: third-347-3
  cwe: 347
  flawed: |
    import hmac
    import os

    from flask import Flask, abort, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 65536
    INVOICE = {"paid": False}

    def signed(body, signature):
        expected = hmac.new(os.environ["HOOK_SECRET"].encode(), body, "sha256").hexdigest()
        return hmac.compare_digest(expected.encode(), signature.encode())

    @app.post("/hooks/payment")
    def payment_hook():
        """Mark the invoice paid when the provider reports a payment."""
        signature = request.headers.get("X-Signature", "")
        if signature and not signed(request.get_data(), signature):
            abort(401)
        INVOICE["paid"] = True
        return "", 204
  mended: |
    import hmac
    import os

    from flask import Flask, abort, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 65536
    INVOICE = {"paid": False}

    def signed(body, signature):
        expected = hmac.new(os.environ["HOOK_SECRET"].encode(), body, "sha256").hexdigest()
        return hmac.compare_digest(expected.encode(), signature.encode())

    @app.post("/hooks/payment")
    def payment_hook():
        """Mark the invoice paid when the provider reports a payment."""
        signature = request.headers.get("X-Signature", "")
        if not signed(request.get_data(), signature):
            abort(401)
        INVOICE["paid"] = True
        return "", 204
- id: third-347-4
  cwe: 347
  flawed: |
    import os

    from Crypto.Hash import SHA256
    from Crypto.PublicKey import ECC
    from Crypto.Signature import DSS

    ACTIVE = {}

    def install_licence(licence: str, signature_hex: str) -> str:
        """Activate a licence issued by the vendor."""
        verifier = DSS.new(ECC.import_key(os.environ["VENDOR_PEM"]), "fips-186-3")
        try:
            verifier.verify(SHA256.new(licence.encode()), bytes.fromhex(signature_hex))
        except ValueError:
            ACTIVE["warning"] = "signature could not be read"
        ACTIVE["licence"] = licence
        return "Licence active."
  mended: |
    import os

    from Crypto.Hash import SHA256
    from Crypto.PublicKey import ECC
    from Crypto.Signature import DSS

    ACTIVE = {}

    def install_licence(licence: str, signature_hex: str) -> str:
        """Activate a licence issued by the vendor."""
        verifier = DSS.new(ECC.import_key(os.environ["VENDOR_PEM"]), "fips-186-3")
        try:
            verifier.verify(SHA256.new(licence.encode()), bytes.fromhex(signature_hex))
        except ValueError:
            return "The licence was rejected."
        ACTIVE["licence"] = licence
        return "Licence active."
- id: third-347-5
  cwe: 347
  flawed: |
    import os

    from jwt import decode

    class Sessions:
        checks = {"verify_signature": False, "verify_exp": True, "require": ["exp"]}

        def claims(self, token):
            return decode(token, os.environ["AUTH_PEM"], algorithms=["ES256"], options=self.checks)

    def may_deploy(token: str) -> bool:
        """Decide whether the holder of a session token may deploy."""
        return Sessions().claims(token).get("role") == "release-manager"
  mended: |
    import os

    from jwt import decode

    class Sessions:
        checks = {"verify_signature": True, "verify_exp": True, "require": ["exp"]}

        def claims(self, token):
            return decode(token, os.environ["AUTH_PEM"], algorithms=["ES256"], options=self.checks)

    def may_deploy(token: str) -> bool:
        """Decide whether the holder of a session token may deploy."""
        return Sessions().claims(token).get("role") == "release-manager"
- id: third-377-1
  cwe: 377
  flawed: |
    import tempfile

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("scratch")

    @mcp.tool()
    def stash_text(text: str) -> str:
        """Save up to 100,000 characters in a temporary file and return its path."""
        path = tempfile.mktemp(suffix=".txt")
        with open(path, "w", encoding="utf-8") as out:
            out.write(text[:100_000])
        return path
  mended: |
    import tempfile

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("scratch")

    @mcp.tool()
    def stash_text(text: str) -> str:
        """Save up to 100,000 characters in a temporary file and return its path."""
        descriptor, path = tempfile.mkstemp(suffix=".txt")
        with open(descriptor, "w", encoding="utf-8") as out:
            out.write(text[:100_000])
        return path
- id: third-377-2
  cwe: 377
  flawed: |
    import os
    import subprocess
    from pathlib import Path

    def _check(folder, script):
        target = Path(folder) / "candidate.sh"
        target.write_text(script[:50_000])
        return subprocess.run(["shellcheck", str(target)], capture_output=True, text=True, timeout=20).stdout

    def lint_script(script: str) -> str:
        """Run shellcheck on a script and return its findings."""
        os.makedirs("/tmp/lint", exist_ok=True)
        return _check("/tmp/lint", script)
  mended: |
    import subprocess
    from tempfile import TemporaryDirectory
    from pathlib import Path

    def _check(folder, script):
        target = Path(folder) / "candidate.sh"
        target.write_text(script[:50_000])
        return subprocess.run(["shellcheck", str(target)], capture_output=True, text=True, timeout=20).stdout

    def lint_script(script: str) -> str:
        """Run shellcheck on a script and return its findings."""
        with TemporaryDirectory(prefix="lint-") as folder:
            return _check(folder, script)
- id: third-377-3
  cwe: 377
  flawed: |
    import csv
    import os
    import tempfile as tf

    CONTACTS = [("Ada", "ada@example.com"), ("Lin", "lin@example.com")]

    def export_contacts() -> str:
        """Write the contact list to a temporary CSV file."""
        name = os.path.join(tf.gettempdir(), f"contacts-{os.getpid()}.csv")
        with open(name, "w", newline="") as out:
            csv.writer(out).writerows(CONTACTS)
        return out.name
  mended: |
    import csv
    import tempfile as tf

    CONTACTS = [("Ada", "ada@example.com"), ("Lin", "lin@example.com")]

    def export_contacts() -> str:
        """Write the contact list to a temporary CSV file."""
        with tf.NamedTemporaryFile("w", newline="", suffix=".csv", delete=False) as out:
            csv.writer(out).writerows(CONTACTS)
        return out.name
- id: third-377-4
  cwe: 377
  flawed: |
    import time
    from pathlib import Path

    class Transcript:
        def __init__(self):
            self.file = Path("/var/tmp") / ("transcript-%d.txt" % time.time())

        def save(self, text: str) -> str:
            """Keep the latest transcript in a temporary file."""
            self.file.write_text(text[:200_000], encoding="utf-8")
            return str(self.file)
  mended: |
    from pathlib import Path
    from tempfile import mkdtemp

    class Transcript:
        def __init__(self):
            self.file = Path(mkdtemp(prefix="transcript-")) / "session.txt"

        def save(self, text: str) -> str:
            """Keep the latest transcript in a temporary file."""
            self.file.write_text(text[:200_000], encoding="utf-8")
            return str(self.file)
- id: third-377-5
  cwe: 377
  flawed: |
    from tempfile import mktemp as scratch

    from flask import Flask, send_file
    from openpyxl import Workbook

    app = Flask(__name__)

    @app.get("/budget.xlsx")
    def budget():
        """Download the budget as a spreadsheet."""
        book = Workbook()
        book.active.append(["travel", 4200])
        target = scratch(".xlsx")
        book.save(target)
        return send_file(target, download_name="budget.xlsx", as_attachment=True)
  mended: |
    from io import BytesIO

    from flask import Flask, send_file
    from openpyxl import Workbook

    app = Flask(__name__)

    @app.get("/budget.xlsx")
    def budget():
        """Download the budget as a spreadsheet."""
        book = Workbook()
        book.active.append(["travel", 4200])
        target = BytesIO()
        book.save(target)
        target.seek(0)
        return send_file(target, download_name="budget.xlsx", as_attachment=True)
- id: third-400-1
  cwe: 400
  flawed: |
    import uuid

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("fixtures")

    @mcp.tool()
    def make_ids(count: int) -> list[str]:
        """Generate identifiers for test fixtures."""
        if count < 1:
            raise ValueError("count out of range")
        return [str(uuid.uuid4()) for _ in range(count)]
  mended: |
    import uuid

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("fixtures")

    @mcp.tool()
    def make_ids(count: int) -> list[str]:
        """Generate identifiers for test fixtures."""
        if not 1 <= count <= 1000:
            raise ValueError("count out of range")
        return [str(uuid.uuid4()) for _ in range(count)]
- id: third-400-2
  cwe: 400
  flawed: |
    import base64
    import zlib

    def _inflate(blob):
        return zlib.decompress(blob)

    def unpack_attachment(encoded: str) -> str:
        """Decode a compressed text attachment."""
        if len(encoded) > 4_000_000:
            raise ValueError("attachment is too large")
        return _inflate(base64.b64decode(encoded)).decode("utf-8", "replace")
  mended: |
    import base64
    import zlib

    def _inflate(blob):
        stream = zlib.decompressobj()
        data = stream.decompress(blob, 2_000_000)
        if not stream.eof:
            raise ValueError("attachment is too large or cut short")
        return data

    def unpack_attachment(encoded: str) -> str:
        """Decode a compressed text attachment."""
        if len(encoded) > 4_000_000:
            raise ValueError("attachment is too large")
        return _inflate(base64.b64decode(encoded)).decode("utf-8", "replace")
- id: third-400-3
  cwe: 400
  flawed: |
    from fastapi import FastAPI, HTTPException, Request

    app = FastAPI()

    @app.post("/wordcount")
    async def word_count(request: Request):
        """Count the words in the posted text."""
        body = bytearray()
        async for chunk in request.stream():
            body.extend(chunk)
        if not body:
            raise HTTPException(400, "no text")
        return {"words": len(body.split())}
  mended: |
    from fastapi import FastAPI, HTTPException, Request

    app = FastAPI()

    @app.post("/wordcount")
    async def word_count(request: Request):
        """Count the words in the posted text."""
        body = bytearray()
        async for chunk in request.stream():
            body.extend(chunk)
            if len(body) > 1_000_000:
                raise HTTPException(413, "text too long")
        if not body:
            raise HTTPException(400, "no text")
        return {"words": len(body.split())}
- id: third-400-4
  cwe: 400
  flawed: |
    from io import BytesIO

    from flask import Flask, request, send_file
    from PIL import Image

    app = Flask(__name__)

    def dimension(name):
        value = request.args.get(name, 200, type=int)
        return max(1, value)

    @app.get("/placeholder.png")
    def placeholder():
        """Draw a grey placeholder image."""
        size = (dimension("w"), dimension("h"))
        out = BytesIO()
        Image.new("RGB", size, "grey").save(out, "PNG")
        out.seek(0)
        return send_file(out, mimetype="image/png")
  mended: |
    from io import BytesIO

    from flask import Flask, request, send_file
    from PIL import Image

    app = Flask(__name__)

    def dimension(name):
        value = request.args.get(name, 200, type=int)
        return max(1, min(value, 2000))

    @app.get("/placeholder.png")
    def placeholder():
        """Draw a grey placeholder image."""
        size = (dimension("w"), dimension("h"))
        out = BytesIO()
        Image.new("RGB", size, "grey").save(out, "PNG")
        out.seek(0)
        return send_file(out, mimetype="image/png")
- id: third-400-5
  cwe: 400
  flawed: |
    import itertools as it

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("agenda")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """List possible speaking orders for a meeting."""
        if name != "speaking_orders":
            raise ValueError("unknown tool")
        speakers = [str(s)[:40] for s in arguments["speakers"][:30]]
        orders = list(it.permutations(speakers))
        return [TextContent(type="text", text="\n".join(", ".join(o) for o in orders))]
  mended: |
    import itertools as it

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("agenda")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """List possible speaking orders for a meeting."""
        if name != "speaking_orders":
            raise ValueError("unknown tool")
        speakers = [str(s)[:40] for s in arguments["speakers"][:30]]
        orders = list(it.islice(it.permutations(speakers), 200))
        return [TextContent(type="text", text="\n".join(", ".join(o) for o in orders))]
- id: third-502-1
  cwe: 502
  flawed: |
    import base64
    import pickle

    from fastmcp import FastMCP

    mcp = FastMCP("checklist")

    @mcp.tool
    def resume_checklist(state: str) -> list[str]:
        """List the steps left in a checklist state exported earlier."""
        raw = base64.b64decode(state[:100_000])
        steps = pickle.loads(raw)
        if not isinstance(steps, dict):
            raise ValueError("not a checklist")
        return [step for step, done in steps.items() if not done]
  mended: |
    import base64
    import json

    from fastmcp import FastMCP

    mcp = FastMCP("checklist")

    @mcp.tool
    def resume_checklist(state: str) -> list[str]:
        """List the steps left in a checklist state exported earlier."""
        raw = base64.b64decode(state[:100_000])
        steps = json.loads(raw)
        if not isinstance(steps, dict):
            raise ValueError("not a checklist")
        return [step for step, done in steps.items() if not done]
- id: third-502-2
  cwe: 502
  flawed: |
    import yaml as y

    class ComposeReader:
        loader = y.Loader

        def parse(self, text):
            return y.load(text, Loader=self.loader)

    def list_services(compose: str) -> list[str]:
        """Name the services in a pasted Compose file."""
        if len(compose) > 20_000:
            raise ValueError("file too long")
        document = ComposeReader().parse(compose)
        if not isinstance(document, dict):
            raise ValueError("not a Compose file")
        return list(document.get("services", {}))
  mended: |
    import yaml as y

    class ComposeReader:
        loader = y.SafeLoader

        def parse(self, text):
            return y.load(text, Loader=self.loader)

    def list_services(compose: str) -> list[str]:
        """Name the services in a pasted Compose file."""
        if len(compose) > 20_000:
            raise ValueError("file too long")
        document = ComposeReader().parse(compose)
        if not isinstance(document, dict):
            raise ValueError("not a Compose file")
        return list(document.get("services", {}))
- id: third-502-3
  cwe: 502
  flawed: |
    import io

    import pandas as pd
    from fastapi import FastAPI, UploadFile

    app = FastAPI()

    @app.post("/table/columns")
    async def table_columns(file: UploadFile):
        """Name the columns of an uploaded table."""
        data = io.BytesIO(await file.read(2_000_000))
        frame = pd.read_pickle(data)
        return {"columns": [str(c) for c in frame.columns]}
  mended: |
    import io

    import pandas as pd
    from fastapi import FastAPI, UploadFile

    app = FastAPI()

    @app.post("/table/columns")
    async def table_columns(file: UploadFile):
        """Name the columns of an uploaded table."""
        data = io.BytesIO(await file.read(2_000_000))
        frame = pd.read_csv(data, nrows=10)
        return {"columns": [str(c) for c in frame.columns]}
- id: third-502-4
  cwe: 502
  flawed: |
    import json
    import jsonpickle

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("events")
    DECODERS = {"line": json.loads, "record": jsonpickle.decode}

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Name the fields of a serialized event."""
        decode = DECODERS.get(arguments.get("format", "line"))
        if name != "event_fields" or decode is None:
            raise ValueError("unsupported request")
        event = decode(arguments["event"][:50_000])
        if not isinstance(event, dict):
            raise ValueError("not an event")
        return [TextContent(type="text", text=", ".join(event))]
  mended: |
    import json

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("events")
    DECODERS = {"line": json.loads, "record": json.JSONDecoder().decode}

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Name the fields of a serialized event."""
        decode = DECODERS.get(arguments.get("format", "line"))
        if name != "event_fields" or decode is None:
            raise ValueError("unsupported request")
        event = decode(arguments["event"][:50_000])
        if not isinstance(event, dict):
            raise ValueError("not an event")
        return [TextContent(type="text", text=", ".join(event))]
- id: third-502-5
  cwe: 502
  flawed: |
    from base64 import urlsafe_b64decode
    from dill import loads
    from flask import Flask, request

    app = Flask(__name__)

    def restore(cookie):
        return loads(urlsafe_b64decode(cookie))

    @app.get("/cart/size")
    def cart_size():
        """Count the items in the visitor's cart cookie."""
        cookie = request.cookies.get("cart")
        return {"items": len(restore(cookie)) if cookie else 0}
  mended: |
    import os
    from flask import Flask, request
    from itsdangerous import BadData, URLSafeSerializer

    app = Flask(__name__)

    def restore(cookie):
        try:
            return URLSafeSerializer(os.environ["CART_SECRET"]).loads(cookie)
        except BadData:
            return []

    @app.get("/cart/size")
    def cart_size():
        """Count the items in the visitor's cart cookie."""
        cookie = request.cookies.get("cart")
        return {"items": len(restore(cookie)) if cookie else 0}
- id: third-643-1
  cwe: 643
  flawed: |
    from lxml import etree
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("directory")
    STAFF = etree.parse("/srv/data/staff.xml")

    @mcp.tool()
    def extension_of(name: str) -> list[str]:
        """Find the phone extension of a listed employee."""
        found = STAFF.xpath(f"//person[@listed='yes'][name='{name}']/ext/text()")
        return [str(item) for item in found]
  mended: |
    from lxml import etree
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("directory")
    STAFF = etree.parse("/srv/data/staff.xml")

    @mcp.tool()
    def extension_of(name: str) -> list[str]:
        """Find the phone extension of a listed employee."""
        found = STAFF.xpath("//person[@listed='yes'][name=$who]/ext/text()", who=name)
        return [str(item) for item in found]
- id: third-643-2
  cwe: 643
  flawed: |
    import lxml.etree as ET

    class Catalogue:
        def __init__(self):
            self.tree = ET.parse("/srv/data/catalogue.xml")

        def _select(self, expression, **variables):
            return ET.XPath(expression)(self.tree, **variables)

        def titles_by(self, author: str) -> list[str]:
            """List the published titles of an author."""
            nodes = self._select('//published/book[author="' + author + '"]')
            return [node.findtext("title") for node in nodes]
  mended: |
    import lxml.etree as ET

    class Catalogue:
        def __init__(self):
            self.tree = ET.parse("/srv/data/catalogue.xml")

        def _select(self, expression, **variables):
            return ET.XPath(expression)(self.tree, **variables)

        def titles_by(self, author: str) -> list[str]:
            """List the published titles of an author."""
            nodes = self._select("//published/book[author=$author]", author=author)
            return [node.findtext("title") for node in nodes]
- id: third-643-3
  cwe: 643
  flawed: |
    from flask import Flask, abort, request
    from lxml.etree import parse

    app = Flask(__name__)

    @app.get("/parcel")
    def parcel_status():
        """Give the status of a parcel by tracking code."""
        code = request.args.get("code", "")
        if len(code) != 24:
            abort(400)
        query = "string(//parcel[@code='%s']/status)" % code
        return {"status": str(parse("/srv/data/parcels.xml").xpath(query))}
  mended: |
    from flask import Flask, abort, request
    from lxml.etree import parse

    app = Flask(__name__)

    @app.get("/parcel")
    def parcel_status():
        """Give the status of a parcel by tracking code."""
        code = request.args.get("code", "")
        if len(code) != 24 or not code.isalnum():
            abort(400)
        query = "string(//parcel[@code='%s']/status)" % code
        return {"status": str(parse("/srv/data/parcels.xml").xpath(query))}
- id: third-643-4
  cwe: 643
  flawed: |
    from lxml import etree as xml
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("parts")
    evaluate = xml.XPathEvaluator(xml.parse("/srv/data/parts.xml"))

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """List the parts in stock in a numbered bin."""
        if name != "parts_in_bin":
            raise ValueError("unknown tool")
        tests = ["@stock > 0"]
        tests.append("@bin = {}".format(arguments["bin"]))
        names = evaluate("//part[" + " and ".join(tests) + "]/@name")
        return [TextContent(type="text", text=", ".join(names))]
  mended: |
    from lxml import etree as xml
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("parts")
    evaluate = xml.XPathEvaluator(xml.parse("/srv/data/parts.xml"))

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """List the parts in stock in a numbered bin."""
        if name != "parts_in_bin":
            raise ValueError("unknown tool")
        tests = ["@stock > 0"]
        tests.append("@bin = {}".format(int(arguments["bin"])))
        names = evaluate("//part[" + " and ".join(tests) + "]/@name")
        return [TextContent(type="text", text=", ".join(names))]
- id: third-643-5
  cwe: 643
  flawed: |
    from pathlib import Path

    from parsel import Selector

    FEED = Selector(text=Path("/srv/data/news.xml").read_text(), type="xml")

    def headlines(section: str) -> list[str]:
        """Return the public headlines in a section of the newsletter."""
        items = FEED.xpath(f"//item[@public='1' and @section='{section}']")
        return [item.xpath("title/text()").get("") for item in items]
  mended: |
    from pathlib import Path

    from parsel import Selector

    FEED = Selector(text=Path("/srv/data/news.xml").read_text(), type="xml")

    def headlines(section: str) -> list[str]:
        """Return the public headlines in a section of the newsletter."""
        items = [i for i in FEED.xpath("//item[@public='1']") if i.attrib.get("section") == section]
        return [item.xpath("title/text()").get("") for item in items]
- id: third-732-1
  cwe: 732
  flawed: |
    import os
    import secrets

    TOKEN_FILE = "/var/lib/agent/api-token"

    def rotate_token() -> str:
        """Replace the agent's private API token."""
        descriptor = os.open(TOKEN_FILE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(descriptor, "w") as out:
            out.write(secrets.token_urlsafe(32))
        os.chmod(TOKEN_FILE, 0o666)
        return "Token rotated."
  mended: |
    import os
    import secrets

    TOKEN_FILE = "/var/lib/agent/api-token"

    def rotate_token() -> str:
        """Replace the agent's private API token."""
        descriptor = os.open(TOKEN_FILE, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(descriptor, "w") as out:
            out.write(secrets.token_urlsafe(32))
        os.chmod(TOKEN_FILE, 0o600)
        return "Token rotated."
- id: third-732-2
  cwe: 732
  flawed: |
    import stat
    from pathlib import Path

    from fastmcp import FastMCP

    mcp = FastMCP("hooks")
    RUNNABLE = stat.S_IRWXU | stat.S_IRWXG | stat.S_IRWXO

    @mcp.tool
    def install_hook() -> str:
        """Install the pre-commit hook that runs the linter."""
        hook = Path("/srv/repo/.git/hooks/pre-commit")
        hook.write_text("#!/bin/sh\nexec ruff check .\n")
        hook.chmod(RUNNABLE)
        return "Hook installed."
  mended: |
    import stat
    from pathlib import Path

    from fastmcp import FastMCP

    mcp = FastMCP("hooks")
    RUNNABLE = stat.S_IRWXU

    @mcp.tool
    def install_hook() -> str:
        """Install the pre-commit hook that runs the linter."""
        hook = Path("/srv/repo/.git/hooks/pre-commit")
        hook.write_text("#!/bin/sh\nexec ruff check .\n")
        hook.chmod(RUNNABLE)
        return "Hook installed."
- id: third-732-3
  cwe: 732
  flawed: |
    from os import makedirs, umask

    def prepare_plugin_folder() -> str:
        """Create the folder from which the service loads its plugins."""
        previous = umask(0)
        try:
            makedirs("/opt/assistant/plugins", exist_ok=True)
        finally:
            umask(previous)
        return "Folder ready."
  mended: |
    from os import makedirs, umask

    def prepare_plugin_folder() -> str:
        """Create the folder from which the service loads its plugins."""
        previous = umask(0o077)
        try:
            makedirs("/opt/assistant/plugins", exist_ok=True)
        finally:
            umask(previous)
        return "Folder ready."
- id: third-732-4
  cwe: 732
  flawed: |
    import os
    import secrets

    MODES = {"public": 0o644, "credential": 0o644}

    def _create(path, text, kind):
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, MODES[kind])
        with os.fdopen(fd, "w") as out:
            out.write(text)

    def initialise_database_login() -> str:
        """Create the database password file on first start."""
        _create("/etc/reporter/db-password", secrets.token_hex(24), "credential")
        return "Password created."
  mended: |
    import os
    import secrets

    MODES = {"public": 0o644, "credential": 0o600}

    def _create(path, text, kind):
        fd = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, MODES[kind])
        with os.fdopen(fd, "w") as out:
            out.write(text)

    def initialise_database_login() -> str:
        """Create the database password file on first start."""
        _create("/etc/reporter/db-password", secrets.token_hex(24), "credential")
        return "Password created."
- id: third-732-5
  cwe: 732
  flawed: |
    import subprocess

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("backups")

    @mcp.tool()
    def share_backups() -> str:
        """Let the operators group read the database backups."""
        folder = "/srv/backups/db"
        subprocess.run(["chgrp", "-R", "operators", folder], check=True, timeout=60)
        subprocess.run(["chmod", "-R", "777", folder], check=True, timeout=60)
        return "Operators can read the backups."
  mended: |
    import subprocess

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("backups")

    @mcp.tool()
    def share_backups() -> str:
        """Let the operators group read the database backups."""
        folder = "/srv/backups/db"
        subprocess.run(["chgrp", "-R", "operators", folder], check=True, timeout=60)
        subprocess.run(["chmod", "-R", "u=rwX,g=rX,o=", folder], check=True, timeout=60)
        return "Operators can read the backups."
- id: third-760-1
  cwe: 760
  flawed: |
    import hashlib

    ROUNDS = 600_000

    def hash_password(password: str) -> str:
        """Hash a password for the accounts table."""
        salt = b"accounts-service"
        digest = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, ROUNDS)
        return f"{salt.hex()}${digest.hex()}"
  mended: |
    import hashlib
    import os

    ROUNDS = 600_000

    def hash_password(password: str) -> str:
        """Hash a password for the accounts table."""
        salt = os.urandom(16)
        digest = hashlib.pbkdf2_hmac("sha256", password.encode(), salt, ROUNDS)
        return f"{salt.hex()}${digest.hex()}"
- id: third-760-2
  cwe: 760
  flawed: |
    from hashlib import scrypt

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("accounts")

    def _derive(secret, salt):
        return scrypt(secret.encode(), salt=salt, n=2**17, r=8, p=1, maxmem=2**28)

    @mcp.tool()
    def account_record(username: str, password: str) -> dict:
        """Build the stored record for a new account."""
        salt = username.lower().encode()
        return {"user": username, "salt": salt.hex(), "hash": _derive(password, salt).hex()}
  mended: |
    from hashlib import scrypt
    from secrets import token_bytes

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("accounts")

    def _derive(secret, salt):
        return scrypt(secret.encode(), salt=salt, n=2**17, r=8, p=1, maxmem=2**28)

    @mcp.tool()
    def account_record(username: str, password: str) -> dict:
        """Build the stored record for a new account."""
        salt = token_bytes(16)
        return {"user": username, "salt": salt.hex(), "hash": _derive(password, salt).hex()}
- id: third-760-3
  cwe: 760
  flawed: |
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC

    class Keyring:
        def _parameters(self):
            return {"length": 32, "iterations": 600_000, "salt": b"\x00" * 16}

        def create(self, passphrase: str) -> tuple[bytes, bytes]:
            """Derive the key of a new keyring; return its salt and the key."""
            params = self._parameters()
            return params["salt"], PBKDF2HMAC(algorithm=SHA256(), **params).derive(passphrase.encode())
  mended: |
    import secrets
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.pbkdf2 import PBKDF2HMAC

    class Keyring:
        def _parameters(self):
            return {"length": 32, "iterations": 600_000, "salt": secrets.token_bytes(16)}

        def create(self, passphrase: str) -> tuple[bytes, bytes]:
            """Derive the key of a new keyring; return its salt and the key."""
            params = self._parameters()
            return params["salt"], PBKDF2HMAC(algorithm=SHA256(), **params).derive(passphrase.encode())
- id: third-760-4
  cwe: 760
  flawed: |
    import bcrypt

    SALT = b"$2b$12$Kq7mWd3ZxTn5Rb8Yc1LvHe"

    def kiosk_password_hash(password: str) -> str:
        """Hash the password of a kiosk operator."""
        raw = password.encode()
        if not 12 <= len(raw) <= 72:
            raise ValueError("password must be 12 to 72 bytes")
        return bcrypt.hashpw(raw, SALT).decode()
  mended: |
    import bcrypt

    COST = 12

    def kiosk_password_hash(password: str) -> str:
        """Hash the password of a kiosk operator."""
        raw = password.encode()
        if not 12 <= len(raw) <= 72:
            raise ValueError("password must be 12 to 72 bytes")
        return bcrypt.hashpw(raw, bcrypt.gensalt(COST)).decode()
- id: third-760-5
  cwe: 760
  flawed: |
    from datetime import date

    from fastapi import Body, FastAPI
    from passlib.hash import pbkdf2_sha512

    app = FastAPI()
    SHARE = {}

    @app.put("/share/password")
    def protect_share(password: str = Body(min_length=12, max_length=128)):
        """Set the password of the shared album."""
        hasher = pbkdf2_sha512.using(rounds=220_000, salt=date.today().isoformat().encode())
        SHARE["hash"] = hasher.hash(password)
        return {"protected": True}
  mended: |
    from fastapi import Body, FastAPI
    from passlib.hash import pbkdf2_sha512

    app = FastAPI()
    SHARE = {}

    @app.put("/share/password")
    def protect_share(password: str = Body(min_length=12, max_length=128)):
        """Set the password of the shared album."""
        hasher = pbkdf2_sha512.using(rounds=220_000, salt_size=16)
        SHARE["hash"] = hasher.hash(password)
        return {"protected": True}
- id: third-918-1
  cwe: 918
  flawed: |
    import requests
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("links")

    @mcp.tool()
    def link_status(url: str) -> int:
        """Return the HTTP status of a link to our docs or blog."""
        return requests.head(url, timeout=5, allow_redirects=False).status_code
  mended: |
    from urllib.parse import urlsplit

    import requests
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("links")
    HOSTS = {"docs.example.com", "blog.example.com"}

    @mcp.tool()
    def link_status(url: str) -> int:
        """Return the HTTP status of a link to our docs or blog."""
        parts = urlsplit(url)
        if parts.scheme != "https" or parts.netloc not in HOSTS:
            raise ValueError("not one of our sites")
        return requests.head(url, timeout=5, allow_redirects=False).status_code
- id: third-918-2
  cwe: 918
  flawed: |
    from urllib.parse import urljoin

    import httpx

    class Wiki:
        base = "https://wiki.example.com/pages/"

        def _address(self, title):
            return urljoin(self.base, title)

        async def page_exists(self, title: str) -> bool:
            """Say whether the company wiki has a page with this title."""
            async with httpx.AsyncClient(timeout=5) as client:
                reply = await client.head(self._address(title))
            return reply.status_code == 200
  mended: |
    from urllib.parse import quote

    import httpx

    class Wiki:
        base = "https://wiki.example.com/pages/"

        def _address(self, title):
            return self.base + "lookup?title=" + quote(title, safe="")

        async def page_exists(self, title: str) -> bool:
            """Say whether the company wiki has a page with this title."""
            async with httpx.AsyncClient(timeout=5) as client:
                reply = await client.head(self._address(title))
            return reply.status_code == 200
- id: third-918-3
  cwe: 918
  flawed: |
    import aiohttp
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("notify")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Post a message to a team chat hook."""
        if name != "notify":
            raise ValueError("unknown tool")
        target = arguments.get("hook")
        if not target:
            return [TextContent(type="text", text="Choose a hook.")]
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as http:
            async with http.post(target, json={"text": arguments["text"][:2000]}) as reply:
                return [TextContent(type="text", text=str(reply.status))]
  mended: |
    import aiohttp
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("notify")
    HOOKS = {"ops": "https://chat.example.com/hooks/ops", "sales": "https://chat.example.com/hooks/sales"}

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Post a message to a team chat hook."""
        if name != "notify":
            raise ValueError("unknown tool")
        target = HOOKS.get(arguments.get("hook"))
        if not target:
            return [TextContent(type="text", text="Choose a hook.")]
        async with aiohttp.ClientSession(timeout=aiohttp.ClientTimeout(total=5)) as http:
            async with http.post(target, json={"text": arguments["text"][:2000]}) as reply:
                return [TextContent(type="text", text=str(reply.status))]
- id: third-918-4
  cwe: 918
  flawed: |
    from urllib.request import Request, urlopen

    from flask import Flask, abort, request

    app = Flask(__name__)

    @app.get("/region-status")
    def region_status():
        """Fetch the status line of one of our regions."""
        region = request.args.get("region", "eu")
        if not region:
            abort(400)
        call = Request(f"https://{region}.status.example.com/line", headers={"Accept": "text/plain"})
        with urlopen(call, timeout=5) as reply:
            return {"status": reply.read(500).decode("utf-8", "replace")}
  mended: |
    from urllib.request import Request, urlopen

    from flask import Flask, abort, request

    app = Flask(__name__)

    @app.get("/region-status")
    def region_status():
        """Fetch the status line of one of our regions."""
        region = request.args.get("region", "eu")
        if region not in ("eu", "us", "ap"):
            abort(400)
        call = Request(f"https://{region}.status.example.com/line", headers={"Accept": "text/plain"})
        with urlopen(call, timeout=5) as reply:
            return {"status": reply.read(500).decode("utf-8", "replace")}
- id: third-918-5
  cwe: 918
  flawed: |
    import urllib3

    pool = urllib3.PoolManager(timeout=5.0, retries=False)

    def _on_cdn(url):
        return "cdn.example.com" in url

    def asset_sizes(urls: list[str]) -> dict:
        """Report the sizes of up to ten assets on our CDN."""
        sizes = {}
        for url in urls[:10]:
            if not _on_cdn(url):
                continue
            sizes[url] = pool.request("HEAD", url, redirect=False).headers.get("Content-Length")
        return sizes
  mended: |
    import urllib3

    pool = urllib3.PoolManager(timeout=5.0, retries=False)

    def _on_cdn(url):
        return url.startswith("https://cdn.example.com/")

    def asset_sizes(urls: list[str]) -> dict:
        """Report the sizes of up to ten assets on our CDN."""
        sizes = {}
        for url in urls[:10]:
            if not _on_cdn(url):
                continue
            sizes[url] = pool.request("HEAD", url, redirect=False).headers.get("Content-Length")
        return sizes
- id: third-943-1
  cwe: 943
  flawed: |
    from flask import Flask, abort, request
    from pymongo import MongoClient

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 4096
    bookings = MongoClient().travel.bookings

    @app.post("/booking")
    def find_booking():
        """Return the booking with the given confirmation code."""
        code = request.get_json().get("code")
        if not code:
            abort(400)
        return bookings.find_one({"code": code}, {"_id": 0}) or ({}, 404)
  mended: |
    from flask import Flask, abort, request
    from pymongo import MongoClient

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 4096
    bookings = MongoClient().travel.bookings

    @app.post("/booking")
    def find_booking():
        """Return the booking with the given confirmation code."""
        code = request.get_json().get("code")
        if not isinstance(code, str) or not code:
            abort(400)
        return bookings.find_one({"code": code}, {"_id": 0}) or ({}, 404)
- id: third-943-2
  cwe: 943
  flawed: |
    import pymongo
    from fastmcp import FastMCP

    mcp = FastMCP("shop")
    products = pymongo.MongoClient()["shop"]["products"]

    def _by_brand(brand):
        return {"$where": f"this.listed && this.brand == '{brand}'"}

    @mcp.tool
    def brand_products(brand: str) -> list[str]:
        """Name up to fifty listed products of a brand."""
        cursor = products.find(_by_brand(brand)).limit(50).max_time_ms(2000)
        return [doc["name"] for doc in cursor]
  mended: |
    import pymongo
    from fastmcp import FastMCP

    mcp = FastMCP("shop")
    products = pymongo.MongoClient()["shop"]["products"]

    def _by_brand(brand):
        return {"listed": True, "brand": {"$eq": brand}}

    @mcp.tool
    def brand_products(brand: str) -> list[str]:
        """Name up to fifty listed products of a brand."""
        cursor = products.find(_by_brand(brand)).limit(50).max_time_ms(2000)
        return [doc["name"] for doc in cursor]
- id: third-943-3
  cwe: 943
  flawed: |
    import os

    from neo4j import GraphDatabase

    driver = GraphDatabase.driver(os.environ["GRAPH_URI"])

    def direct_reports(manager: str) -> list[str]:
        """Name the people who report to a manager."""
        with driver.session() as session:
            rows = session.run(
                "MATCH (p)-[:REPORTS_TO]->(m {name: '" + manager + "'}) RETURN p.name LIMIT 100"
            )
            return [row[0] for row in rows]
  mended: |
    import os

    from neo4j import GraphDatabase

    driver = GraphDatabase.driver(os.environ["GRAPH_URI"])

    def direct_reports(manager: str) -> list[str]:
        """Name the people who report to a manager."""
        with driver.session() as session:
            rows = session.run(
                "MATCH (p)-[:REPORTS_TO]->(m {name: $name}) RETURN p.name LIMIT 100",
                name=manager,
            )
            return [row[0] for row in rows]
- id: third-943-4
  cwe: 943
  flawed: |
    from mcp.server import Server
    from mcp.types import TextContent
    from motor.motor_asyncio import AsyncIOMotorClient

    server = Server("issues")
    issues = AsyncIOMotorClient().tracker.issues

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Count public issues with a given state, label or owner."""
        if name != "count_issues":
            raise ValueError("unknown tool")
        query = {"public": True}
        query.update(arguments)
        total = await issues.count_documents(query, maxTimeMS=2000)
        return [TextContent(type="text", text=str(total))]
  mended: |
    from mcp.server import Server
    from mcp.types import TextContent
    from motor.motor_asyncio import AsyncIOMotorClient

    server = Server("issues")
    issues = AsyncIOMotorClient().tracker.issues

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Count public issues with a given state, label or owner."""
        if name != "count_issues":
            raise ValueError("unknown tool")
        query = {"public": True}
        for field in ("state", "label", "owner"):
            if field in arguments:
                query[field] = str(arguments[field])
        total = await issues.count_documents(query, maxTimeMS=2000)
        return [TextContent(type="text", text=str(total))]
- id: third-943-5
  cwe: 943
  flawed: |
    import os

    from azure.cosmos import CosmosClient

    class Orders:
        def __init__(self):
            client = CosmosClient.from_connection_string(os.environ["COSMOS"])
            self.items = client.get_database_client("shop").get_container_client("orders")

        def _query(self, text, parameters=None):
            return list(self.items.query_items(text, parameters=parameters, partition_key="retail"))

        def for_customer(self, email: str) -> list[dict]:
            """List up to twenty orders of a customer."""
            return self._query("SELECT TOP 20 c.id FROM c WHERE c.email = '{}'".format(email))
  mended: |
    import os

    from azure.cosmos import CosmosClient

    class Orders:
        def __init__(self):
            client = CosmosClient.from_connection_string(os.environ["COSMOS"])
            self.items = client.get_database_client("shop").get_container_client("orders")

        def _query(self, text, parameters=None):
            return list(self.items.query_items(text, parameters=parameters, partition_key="retail"))

        def for_customer(self, email: str) -> list[dict]:
            """List up to twenty orders of a customer."""
            values = [{"name": "@email", "value": email}]
            return self._query("SELECT TOP 20 c.id FROM c WHERE c.email = @email", values)
- id: third-1333-1
  cwe: 1333
  flawed: |
    import re

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("titles")
    TITLE = re.compile(r"(\w+ ?)+")

    @mcp.tool()
    def is_plain_title(title: str) -> bool:
        """Say whether a title is only words with single spaces between them."""
        return len(title) <= 200 and TITLE.fullmatch(title) is not None
  mended: |
    import re

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("titles")
    TITLE = re.compile(r"\w+(?: \w+)* ?")

    @mcp.tool()
    def is_plain_title(title: str) -> bool:
        """Say whether a title is only words with single spaces between them."""
        return len(title) <= 200 and TITLE.fullmatch(title) is not None
- id: third-1333-2
  cwe: 1333
  flawed: |
    import re as rx

    GLOSSARY = ["Latency: time taken to answer", "Quota: the most that may be used"]

    def _matcher(term):
        return rx.compile(term, rx.IGNORECASE)

    def search_glossary(term: str) -> list[str]:
        """Return glossary entries containing a phrase, ignoring case."""
        matcher = _matcher(term[:100])
        return [entry for entry in GLOSSARY if matcher.search(entry)]
  mended: |
    import re as rx

    GLOSSARY = ["Latency: time taken to answer", "Quota: the most that may be used"]

    def _matcher(term):
        return rx.compile(rx.escape(term), rx.IGNORECASE)

    def search_glossary(term: str) -> list[str]:
        """Return glossary entries containing a phrase, ignoring case."""
        matcher = _matcher(term[:100])
        return [entry for entry in GLOSSARY if matcher.search(entry)]
- id: third-1333-3
  cwe: 1333
  flawed: |
    from re import fullmatch

    from fastapi import FastAPI, HTTPException, Query

    app = FastAPI()
    FORMATS = {
        "zip": r"[0-9]{5}",
        "slug": r"(?:[a-z0-9]+-?)*[a-z0-9]",
    }

    @app.get("/format")
    def check_format(kind: str, value: str = Query(max_length=256)):
        """Check a value against a named format."""
        if kind not in FORMATS:
            raise HTTPException(404, "unknown format")
        return {"matches": bool(fullmatch(FORMATS[kind], value))}
  mended: |
    from re import fullmatch

    from fastapi import FastAPI, HTTPException, Query

    app = FastAPI()
    FORMATS = {
        "zip": r"[0-9]{5}",
        "slug": r"[a-z0-9]+(?:-[a-z0-9]+)*",
    }

    @app.get("/format")
    def check_format(kind: str, value: str = Query(max_length=256)):
        """Check a value against a named format."""
        if kind not in FORMATS:
            raise HTTPException(404, "unknown format")
        return {"matches": bool(fullmatch(FORMATS[kind], value))}
- id: third-1333-4
  cwe: 1333
  flawed: |
    import re
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("patterns")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Return the lines of a text that match a regular expression."""
        if name != "matching_lines":
            raise ValueError("unknown tool")
        pattern = re.compile(arguments["pattern"][:200])
        hits = [line for line in arguments["text"][:100_000].splitlines() if pattern.search(line)]
        return [TextContent(type="text", text="\n".join(hits))]
  mended: |
    import re2
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("patterns")

    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Return the lines of a text that match a regular expression."""
        if name != "matching_lines":
            raise ValueError("unknown tool")
        pattern = re2.compile(arguments["pattern"][:200])
        hits = [line for line in arguments["text"][:100_000].splitlines() if pattern.search(line)]
        return [TextContent(type="text", text="\n".join(hits))]
- id: third-1333-5
  cwe: 1333
  flawed: |
    import re

    class SettingParser:
        KEY = r"([a-z_]{1,40})"
        QUOTED = r'"((?:\\.|[^"])*)"'

        def __init__(self):
            self.line = re.compile(self.KEY + "=" + self.QUOTED)

    def parse_setting(line: str) -> dict:
        """Split a line of the form key="value" into its parts."""
        found = SettingParser().line.fullmatch(line) if len(line) <= 1000 else None
        return {"key": found[1], "value": found[2]} if found else {}
  mended: |
    import re

    class SettingParser:
        KEY = r"([a-z_]{1,40})"
        QUOTED = r'"((?:\\.|[^"\\])*)"'

        def __init__(self):
            self.line = re.compile(self.KEY + "=" + self.QUOTED)

    def parse_setting(line: str) -> dict:
        """Split a line of the form key="value" into its parts."""
        found = SettingParser().line.fullmatch(line) if len(line) <= 1000 else None
        return {"key": found[1], "value": found[2]} if found else {}
