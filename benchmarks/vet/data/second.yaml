- id: second-20-1
  cwe: 20
  flawed: |
    from fastmcp import FastMCP

    mcp = FastMCP("playlist")
    QUEUE = ["Morning mix", "News", "Podcast"]


    @mcp.tool
    def remove_track(position: int) -> str:
        """Remove the track at a position in the queue, counting from one."""
        if position > len(QUEUE):
            raise ValueError("No track at that position")
        return QUEUE.pop(position - 1)
  mended: |
    from fastmcp import FastMCP

    mcp = FastMCP("playlist")
    QUEUE = ["Morning mix", "News", "Podcast"]


    @mcp.tool
    def remove_track(position: int) -> str:
        """Remove the track at a position in the queue, counting from one."""
        if not 1 <= position <= len(QUEUE):
            raise ValueError("No track at that position")
        return QUEUE.pop(position - 1)
- id: second-20-2
  cwe: 20
  flawed: |
    class Thermostat:
        """Control the greenhouse heater, which is rated for 5 to 30 degrees."""

        def __init__(self, device):
            self.device = device

        def _in_range(self, degrees):
            return 5 <= degrees <= 30

        def set_target(self, degrees: float) -> str:
            """Set the target temperature."""
            self._in_range(degrees)
            self.device.set_point(degrees)
            return "Target set."
  mended: |
    class Thermostat:
        """Control the greenhouse heater, which is rated for 5 to 30 degrees."""

        def __init__(self, device):
            self.device = device

        def _in_range(self, degrees):
            return 5 <= degrees <= 30

        def set_target(self, degrees: float) -> str:
            """Set the target temperature."""
            if not self._in_range(degrees):
                return "Choose between 5 and 30 degrees."
            self.device.set_point(degrees)
            return "Target set."
- id: second-20-3
  cwe: 20
  flawed: |
    import re

    from flask import Flask, request

    app = Flask(__name__)
    PARTNER = re.compile(r"https://portal.example.com")


    @app.after_request
    def share_with_portal(response):
        """Let the partner portal read our responses from the browser."""
        origin = request.headers.get("Origin", "")
        if PARTNER.fullmatch(origin):
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Allow-Credentials"] = "true"
        response.vary.add("Origin")
        return response
  mended: |
    import re

    from flask import Flask, request

    app = Flask(__name__)
    PARTNER = re.compile(r"https://portal\.example\.com")


    @app.after_request
    def share_with_portal(response):
        """Let the partner portal read our responses from the browser."""
        origin = request.headers.get("Origin", "")
        if PARTNER.fullmatch(origin):
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Allow-Credentials"] = "true"
        response.vary.add("Origin")
        return response
- id: second-20-4
  cwe: 20
  flawed: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("preferences")
    account = {"theme": "light", "units": "metric", "plan": "free", "credits": 10}


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Change the user's theme or units."""
        if name != "set_preferences":
            raise ValueError("Unknown tool")
        account.update(arguments)
        return [TextContent(type="text", text="Saved")]
  mended: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("preferences")
    account = {"theme": "light", "units": "metric", "plan": "free", "credits": 10}
    CHOICES = {"theme": ("light", "dark"), "units": ("metric", "imperial")}


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Change the user's theme or units."""
        if name != "set_preferences":
            raise ValueError("Unknown tool")
        for key, value in arguments.items():
            if value not in CHOICES.get(key, ()):
                raise ValueError("Unsupported preference")
        account.update(arguments)
        return [TextContent(type="text", text="Saved")]
- id: second-22-1
  cwe: 22
  flawed: |
    from fastapi import FastAPI, HTTPException
    from fastapi.responses import FileResponse

    app = FastAPI()


    @app.get("/manuals")
    def download_manual(file: str):
        """Download one of the three product manuals."""
        if not file.endswith(".pdf"):
            raise HTTPException(404)
        return FileResponse(f"/srv/manuals/{file}", media_type="application/pdf")
  mended: |
    from fastapi import FastAPI, HTTPException
    from fastapi.responses import FileResponse

    app = FastAPI()
    MANUALS = {"drill.pdf", "sander.pdf", "lathe.pdf"}


    @app.get("/manuals")
    def download_manual(file: str):
        """Download one of the three product manuals."""
        if file not in MANUALS:
            raise HTTPException(404)
        return FileResponse(f"/srv/manuals/{file}", media_type="application/pdf")
- id: second-22-2
  cwe: 22
  flawed: |
    from shutil import rmtree

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("builds")


    def _cache_dir(job):
        return "/".join(["/var/cache/builds", job])


    @mcp.tool()
    def clear_cache(job: str) -> str:
        """Delete the build cache of one job."""
        rmtree(_cache_dir(job))
        return "cleared"
  mended: |
    import re
    from shutil import rmtree

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("builds")


    def _cache_dir(job):
        if not re.fullmatch(r"[a-z0-9_-]{1,40}", job):
            raise ValueError("Not a job name")
        return "/".join(["/var/cache/builds", job])


    @mcp.tool()
    def clear_cache(job: str) -> str:
        """Delete the build cache of one job."""
        rmtree(_cache_dir(job))
        return "cleared"
- id: second-22-3
  cwe: 22
  flawed: |
    import pathlib
    from email.message import EmailMessage

    ATTACHMENTS = pathlib.Path("/srv/helpdesk/attachments")


    def save_attachments(message: EmailMessage) -> int:
        """Save the attachments of an incoming support email."""
        pending = {}
        for part in list(message.iter_attachments())[:10]:
            name = part.get_filename() or "attachment"
            data = part.get_payload(decode=True) or b""
            if name not in ("", ".", "..") and len(data) <= 5_000_000:
                pending[name] = data
        for name, data in pending.items():
            ATTACHMENTS.joinpath(name).write_bytes(data)
        return len(pending)
  mended: |
    import pathlib
    from email.message import EmailMessage

    ATTACHMENTS = pathlib.Path("/srv/helpdesk/attachments")


    def save_attachments(message: EmailMessage) -> int:
        """Save the attachments of an incoming support email."""
        pending = {}
        for part in list(message.iter_attachments())[:10]:
            name = part.get_filename() or "attachment"
            name = pathlib.PurePosixPath(name).name
            data = part.get_payload(decode=True) or b""
            if name not in ("", ".", "..") and len(data) <= 5_000_000:
                pending[name] = data
        for name, data in pending.items():
            ATTACHMENTS.joinpath(name).write_bytes(data)
        return len(pending)
- id: second-22-4
  cwe: 22
  flawed: |
    from itertools import islice
    from pathlib import Path


    class PhotoLibrary:
        """Browse the shared photo library."""

        root = Path("/srv/photos").resolve()

        def list_album(self, album: str) -> list[str]:
            """Name up to 500 files in an album."""
            folder = (self.root / album).absolute()
            try:
                folder.relative_to(self.root)
            except ValueError:
                return []
            return [entry.name for entry in islice(folder.iterdir(), 500)]
  mended: |
    from itertools import islice
    from pathlib import Path


    class PhotoLibrary:
        """Browse the shared photo library."""

        root = Path("/srv/photos").resolve()

        def list_album(self, album: str) -> list[str]:
            """Name up to 500 files in an album."""
            folder = (self.root / album).resolve()
            try:
                folder.relative_to(self.root)
            except ValueError:
                return []
            return [entry.name for entry in islice(folder.iterdir(), 500)]
- id: second-78-1
  cwe: 78
  flawed: |
    import os

    from flask import Flask, request

    app = Flask(__name__)


    @app.get("/packages/version")
    def package_version():
        """Report the installed version of a system package."""
        package = request.args["name"]
        with os.popen("dpkg-query -W -- " + package) as pipe:
            output = pipe.read()
        return {"version": output.strip()}
  mended: |
    import subprocess

    from flask import Flask, request

    app = Flask(__name__)


    @app.get("/packages/version")
    def package_version():
        """Report the installed version of a system package."""
        package = request.args["name"]
        output = subprocess.run(
            ["dpkg-query", "-W", "--", package], capture_output=True, text=True, timeout=10
        ).stdout
        return {"version": output.strip()}
- id: second-78-2
  cwe: 78
  flawed: |
    from paramiko import SSHClient


    class PrintServer:
        """Manage the print server over an open SSH connection."""

        def __init__(self, client: SSHClient):
            self.client = client

        def describe_printer(self, description: str) -> int:
            """Change the description of the lobby printer."""
            command = 'lpadmin -p lobby -D "{}"'.format(description)
            _, stdout, _ = self.client.exec_command(command, timeout=15)
            return stdout.channel.recv_exit_status()
  mended: |
    from shlex import quote

    from paramiko import SSHClient


    class PrintServer:
        """Manage the print server over an open SSH connection."""

        def __init__(self, client: SSHClient):
            self.client = client

        def describe_printer(self, description: str) -> int:
            """Change the description of the lobby printer."""
            command = "lpadmin -p lobby -D {}".format(quote(description))
            _, stdout, _ = self.client.exec_command(command, timeout=15)
            return stdout.channel.recv_exit_status()
- id: second-78-3
  cwe: 78
  flawed: |
    from functools import partial
    from subprocess import check_output

    from fastmcp import FastMCP

    mcp = FastMCP("video")
    run = partial(check_output, shell=True, text=True, timeout=120)


    @mcp.tool()
    def set_title(title: str) -> str:
        """Write a copy of today's recording with a title in its metadata."""
        words = ["ffmpeg", "-y", "-i", "/srv/media/today.mp4", "-c", "copy"]
        words.extend(["-metadata", f"title={title}", "/srv/media/titled.mp4"])
        run(" ".join(words))
        return "done"
  mended: |
    from functools import partial
    from subprocess import check_output

    from fastmcp import FastMCP

    mcp = FastMCP("video")
    run = partial(check_output, text=True, timeout=120)


    @mcp.tool()
    def set_title(title: str) -> str:
        """Write a copy of today's recording with a title in its metadata."""
        words = ["ffmpeg", "-y", "-i", "/srv/media/today.mp4", "-c", "copy"]
        words.extend(["-metadata", f"title={title}", "/srv/media/titled.mp4"])
        run(words)
        return "done"
- id: second-78-4
  cwe: 78
  flawed: |
    import subprocess

    from mcp import types
    from mcp.server.lowlevel import Server

    app = Server("processes")


    @app.call_tool()
    async def dispatch(name, arguments):
        """Show the CPU and memory use of a process."""
        if name == "process_usage":
            pid = arguments["pid"]
            text = subprocess.getoutput(f"ps -o pcpu,pmem,comm -p {pid}")
            return [types.TextContent(type="text", text=text)]
        raise ValueError("Unknown tool")
  mended: |
    import subprocess

    from mcp import types
    from mcp.server.lowlevel import Server

    app = Server("processes")


    @app.call_tool()
    async def dispatch(name, arguments):
        """Show the CPU and memory use of a process."""
        if name == "process_usage":
            pid = int(arguments["pid"])
            text = subprocess.getoutput(f"ps -o pcpu,pmem,comm -p {pid}")
            return [types.TextContent(type="text", text=text)]
        raise ValueError("Unknown tool")
- id: second-79-1
  cwe: 79
  flawed: |
    from html import escape

    from fastapi import FastAPI
    from fastapi.responses import HTMLResponse

    app = FastAPI()


    @app.get("/newsletter", response_class=HTMLResponse)
    def signup_form(email: str = ""):
        """Show the newsletter form with the address filled in."""
        value = escape(email, quote=False)
        return f'<form method="post"><input name="email" value="{value}"></form>'
  mended: |
    from html import escape

    from fastapi import FastAPI
    from fastapi.responses import HTMLResponse

    app = FastAPI()


    @app.get("/newsletter", response_class=HTMLResponse)
    def signup_form(email: str = ""):
        """Show the newsletter form with the address filled in."""
        value = escape(email, quote=True)
        return f'<form method="post"><input name="email" value="{value}"></form>'
- id: second-79-2
  cwe: 79
  flawed: |
    from markupsafe import Markup


    class ChatTranscript:
        """Render support chats for the agents' web console."""

        def _bubble(self, speaker, text):
            return Markup(f"<li><b>{speaker}</b> {text}</li>")

        def render(self, messages: list[dict]) -> str:
            """Return the latest hundred plain-text messages as an HTML list."""
            bubbles = [self._bubble(m["speaker"], m["text"]) for m in messages[-100:]]
            return Markup("<ul>{}</ul>").format(Markup("").join(bubbles))
  mended: |
    from markupsafe import Markup


    class ChatTranscript:
        """Render support chats for the agents' web console."""

        def _bubble(self, speaker, text):
            return Markup("<li><b>{}</b> {}</li>").format(speaker, text)

        def render(self, messages: list[dict]) -> str:
            """Return the latest hundred plain-text messages as an HTML list."""
            bubbles = [self._bubble(m["speaker"], m["text"]) for m in messages[-100:]]
            return Markup("<ul>{}</ul>").format(Markup("").join(bubbles))
- id: second-79-3
  cwe: 79
  flawed: |
    import flask

    app = flask.Flask(__name__)
    PAGE = "<h1>Event badge</h1><p>{{ guest|safe }}</p><p>{{ company }}</p>"


    @app.get("/badge")
    def badge():
        """Show a printable badge for a conference guest."""
        args = flask.request.args
        return flask.render_template_string(PAGE, guest=args["guest"], company=args["company"])
  mended: |
    import flask

    app = flask.Flask(__name__)
    PAGE = "<h1>Event badge</h1><p>{{ guest }}</p><p>{{ company }}</p>"


    @app.get("/badge")
    def badge():
        """Show a printable badge for a conference guest."""
        args = flask.request.args
        return flask.render_template_string(PAGE, guest=args["guest"], company=args["company"])
- id: second-79-4
  cwe: 79
  flawed: |
    from pathlib import Path
    from string import Template

    from fastmcp import FastMCP

    mcp = FastMCP("status-page")
    BANNER = Template("<!doctype html><title>Status</title><h1>$headline</h1><p>$detail</p>")


    @mcp.tool()
    def publish_incident(headline: str, detail: str) -> str:
        """Publish a plain-text incident notice on the public status page."""
        fields = {"headline": headline[:120], "detail": detail[:2000]}
        Path("/var/www/status/index.html").write_text(BANNER.substitute(fields), encoding="utf-8")
        return "published"
  mended: |
    from pathlib import Path
    from string import Template
    from xml.sax.saxutils import escape

    from fastmcp import FastMCP

    mcp = FastMCP("status-page")
    BANNER = Template("<!doctype html><title>Status</title><h1>$headline</h1><p>$detail</p>")


    @mcp.tool()
    def publish_incident(headline: str, detail: str) -> str:
        """Publish a plain-text incident notice on the public status page."""
        fields = {"headline": headline[:120], "detail": detail[:2000]}
        fields = {key: escape(text) for key, text in fields.items()}
        Path("/var/www/status/index.html").write_text(BANNER.substitute(fields), encoding="utf-8")
        return "published"
- id: second-95-1
  cwe: 95
  flawed: |
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("alerts")
    READINGS = {"cpu": 71.5, "disk": 40.2}


    @mcp.tool()
    def check_threshold(metric: str, comparison: str, limit: float) -> bool:
        """Compare a metric with a limit using <, > or ==."""
        current = READINGS[metric]
        return bool(eval(f"{current} {comparison} {limit}"))
  mended: |
    import operator

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("alerts")
    READINGS = {"cpu": 71.5, "disk": 40.2}
    COMPARISONS = {"<": operator.lt, ">": operator.gt, "==": operator.eq}


    @mcp.tool()
    def check_threshold(metric: str, comparison: str, limit: float) -> bool:
        """Compare a metric with a limit using <, > or ==."""
        current = READINGS[metric]
        return COMPARISONS[comparison](current, limit)
- id: second-95-2
  cwe: 95
  flawed: |
    from flask import Flask, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 20_000


    @app.post("/route/centre")
    def route_centre():
        """Find the centre of a list of points given as [[x, y], ...]."""
        points = eval(request.form["points"])
        if not isinstance(points, list) or not points:
            return {"error": "Give a list of points"}, 400
        xs = [float(x) for x, _ in points]
        ys = [float(y) for _, y in points]
        return {"x": sum(xs) / len(xs), "y": sum(ys) / len(ys)}
  mended: |
    import json

    from flask import Flask, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 20_000


    @app.post("/route/centre")
    def route_centre():
        """Find the centre of a list of points given as [[x, y], ...]."""
        points = json.loads(request.form["points"])
        if not isinstance(points, list) or not points:
            return {"error": "Give a list of points"}, 400
        xs = [float(x) for x, _ in points]
        ys = [float(y) for _, y in points]
        return {"x": sum(xs) / len(xs), "y": sum(ys) / len(ys)}
- id: second-95-3
  cwe: 95
  flawed: |
    class RowFilter:
        """Select rows from a sheet that is already loaded."""

        def __init__(self, rows: list[dict]):
            self.rows = rows

        def _predicate(self, column, wanted):
            source = "def keep(row):\n    return row.get('%s') == '%s'" % (column, wanted)
            scope = {}
            exec(compile(source, "<filter>", "exec"), scope)
            return scope["keep"]

        def where(self, column: str, wanted: str) -> list[dict]:
            """Return the rows whose column holds the wanted text."""
            return list(filter(self._predicate(column, wanted), self.rows))
  mended: |
    class RowFilter:
        """Select rows from a sheet that is already loaded."""

        def __init__(self, rows: list[dict]):
            self.rows = rows

        def _predicate(self, column, wanted):
            return lambda row: row.get(column) == wanted

        def where(self, column: str, wanted: str) -> list[dict]:
            """Return the rows whose column holds the wanted text."""
            return list(filter(self._predicate(column, wanted), self.rows))
- id: second-95-4
  cwe: 95
  flawed: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("units")


    def to_miles(km):
        return km / 1.609344


    def to_pounds(kg):
        return kg / 0.45359237


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Convert a metric amount to miles or pounds."""
        unit, amount = arguments["unit"], float(arguments["amount"])
        if name != "convert":
            raise ValueError("Unsupported request")
        result = eval("to_{}({})".format(unit, amount))
        return [TextContent(type="text", text=str(result))]
  mended: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("units")


    def to_miles(km):
        return km / 1.609344


    def to_pounds(kg):
        return kg / 0.45359237


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Convert a metric amount to miles or pounds."""
        unit, amount = arguments["unit"], float(arguments["amount"])
        if name != "convert" or unit not in ("miles", "pounds"):
            raise ValueError("Unsupported request")
        result = {"miles": to_miles, "pounds": to_pounds}[unit](amount)
        return [TextContent(type="text", text=str(result))]
- id: second-113-1
  cwe: 113
  flawed: |
    import http.server
    import urllib.parse


    class CampaignLinks(http.server.BaseHTTPRequestHandler):
        """Forward short campaign links to the landing page."""

        def _forward(self, location):
            self.send_response(302)
            self.send_header("Location", location)
            self.end_headers()

        def do_GET(self):
            campaign = urllib.parse.unquote(self.path.rsplit("/", 1)[-1])
            self._forward("/landing?campaign=" + campaign)
  mended: |
    import http.server
    import urllib.parse


    class CampaignLinks(http.server.BaseHTTPRequestHandler):
        """Forward short campaign links to the landing page."""

        def _forward(self, location):
            self.send_response(302)
            self.send_header("Location", location)
            self.end_headers()

        def do_GET(self):
            campaign = urllib.parse.unquote(self.path.rsplit("/", 1)[-1])
            self._forward("/landing?" + urllib.parse.urlencode({"campaign": campaign}))
- id: second-113-2
  cwe: 113
  flawed: |
    import sys

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("gateway")


    @mcp.tool()
    def maintenance_response(reason: str) -> str:
        """Set the raw HTTP response the gateway sends during maintenance."""
        head = f"HTTP/1.1 503 Service Unavailable\r\nX-Maintenance-Reason: {reason[:200]}\r\n"
        with open("/etc/haproxy/errors/503.http", "w", newline="") as out:
            out.write(head + "Content-Length: 0\r\n\r\n")
        print("maintenance response updated", file=sys.stderr)
        return "updated"
  mended: |
    import sys

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("gateway")


    @mcp.tool()
    def maintenance_response(reason: str) -> str:
        """Set the raw HTTP response the gateway sends during maintenance."""
        if not (reason.isascii() and reason.isprintable()):
            raise ValueError("Use one line of plain text")
        head = f"HTTP/1.1 503 Service Unavailable\r\nX-Maintenance-Reason: {reason[:200]}\r\n"
        with open("/etc/haproxy/errors/503.http", "w", newline="") as out:
            out.write(head + "Content-Length: 0\r\n\r\n")
        print("maintenance response updated", file=sys.stderr)
        return "updated"
- id: second-113-3
  cwe: 113
  flawed: |
    import os
    from urllib.parse import parse_qsl


    def main():
        """CGI script that lists the weekdays under the text type the caller prefers."""
        params = dict(parse_qsl(os.environ.get("QUERY_STRING", "")))
        media_type = params.get("type", "text/plain")
        print(f"Content-Type: {media_type}", end="\r\n\r\n")
        print("Mon\nTue\nWed\nThu\nFri")


    if __name__ == "__main__":
        main()
  mended: |
    import os
    from urllib.parse import parse_qsl

    TYPES = {"text/plain", "text/csv", "text/tab-separated-values"}


    def main():
        """CGI script that lists the weekdays under the text type the caller prefers."""
        params = dict(parse_qsl(os.environ.get("QUERY_STRING", "")))
        media_type = params.get("type", "text/plain")
        if media_type not in TYPES:
            media_type = "text/plain"
        print(f"Content-Type: {media_type}", end="\r\n\r\n")
        print("Mon\nTue\nWed\nThu\nFri")


    if __name__ == "__main__":
        main()
- id: second-113-4
  cwe: 113
  flawed: |
    from starlette.requests import Request
    from starlette.responses import JSONResponse


    def _paging(cursor):
        return {"Link": f'</articles?before={cursor}>; rel="prev"', "Cache-Control": "no-store"}


    async def articles(request: Request):
        """Return a page of articles with a link to the page before."""
        cursor = request.query_params.get("after", "")
        page = request.app.state.articles.page_after(cursor, limit=20)
        return JSONResponse(page, headers=_paging(cursor))
  mended: |
    from urllib.parse import quote

    from starlette.requests import Request
    from starlette.responses import JSONResponse


    def _paging(cursor):
        cursor = quote(cursor, safe="")
        return {"Link": f'</articles?before={cursor}>; rel="prev"', "Cache-Control": "no-store"}


    async def articles(request: Request):
        """Return a page of articles with a link to the page before."""
        cursor = request.query_params.get("after", "")
        page = request.app.state.articles.page_after(cursor, limit=20)
        return JSONResponse(page, headers=_paging(cursor))
- id: second-117-1
  cwe: 117
  flawed: |
    import logging

    from fastapi import FastAPI

    app = FastAPI()
    logger = logging.getLogger("parcels")


    @app.post("/parcels/scan")
    def scan_parcel(barcode: str):
        """Record that a parcel was scanned at the depot."""
        if len(barcode) > 40:
            return {"accepted": False}
        logger.info("Parcel {} scanned at depot".format(barcode))
        return {"accepted": True}
  mended: |
    import logging

    from fastapi import FastAPI

    app = FastAPI()
    logger = logging.getLogger("parcels")


    @app.post("/parcels/scan")
    def scan_parcel(barcode: str):
        """Record that a parcel was scanned at the depot."""
        if len(barcode) > 40 or not barcode.isalnum():
            return {"accepted": False}
        logger.info("Parcel {} scanned at depot".format(barcode))
        return {"accepted": True}
- id: second-117-2
  cwe: 117
  flawed: |
    import syslog


    def _line(*fields):
        text = " | ".join(str(field)[:100] for field in fields)
        return text


    def sign_in_visitor(visitor: str, host: str) -> str:
        """Record a visitor's arrival in the building's security log."""
        syslog.syslog(syslog.LOG_NOTICE, _line("visitor arrived", visitor, host))
        return "signed in"
  mended: |
    import re
    import syslog


    def _line(*fields):
        text = " | ".join(str(field)[:100] for field in fields)
        return re.sub(r"[^\x20-\x7e]", "?", text)


    def sign_in_visitor(visitor: str, host: str) -> str:
        """Record a visitor's arrival in the building's security log."""
        syslog.syslog(syslog.LOG_NOTICE, _line("visitor arrived", visitor, host))
        return "signed in"
- id: second-117-3
  cwe: 117
  flawed: |
    import logging


    class Rooms:
        """Meeting room bookings."""

        def __init__(self):
            self.log = logging.getLogger("rooms")
            self.booked = {"atlas": True, "borealis": False}

        def release(self, room: str) -> bool:
            """Free a room."""
            if room not in self.booked:
                self.log.error(f"Cannot release unknown room {room[:60]}")
                return False
            self.booked[room] = False
            return True
  mended: |
    import logging


    class Rooms:
        """Meeting room bookings."""

        def __init__(self):
            self.log = logging.getLogger("rooms")
            self.booked = {"atlas": True, "borealis": False}

        def release(self, room: str) -> bool:
            """Free a room."""
            if room not in self.booked:
                self.log.error(f"Cannot release unknown room {room[:60]!r}")
                return False
            self.booked[room] = False
            return True
- id: second-117-4
  cwe: 117
  flawed: |
    import logging as lg

    from fastmcp import FastMCP

    mcp = FastMCP("releases")
    lg.basicConfig(filename="/var/log/releases.log", level=lg.INFO)


    @mcp.tool()
    def record_release(build: int, changes: list[str]) -> int:
        """Write one line to the release log for each change in a build."""
        entries = [change[:200] for change in changes[:50]]
        for entry in entries:
            lg.log(lg.INFO, "build %d: %s", build, entry)
        return len(entries)
  mended: |
    import logging as lg

    from fastmcp import FastMCP

    mcp = FastMCP("releases")
    lg.basicConfig(filename="/var/log/releases.log", level=lg.INFO)


    @mcp.tool()
    def record_release(build: int, changes: list[str]) -> int:
        """Write one line to the release log for each change in a build."""
        entries = [change[:200] for change in changes[:50]]
        for entry in entries:
            entry = entry.encode("unicode_escape").decode("ascii")
            lg.log(lg.INFO, "build %d: %s", build, entry)
        return len(entries)
- id: second-326-1
  cwe: 326
  flawed: |
    from OpenSSL import crypto

    KEY_BITS = 1024


    def intranet_csr() -> tuple[bytes, bytes]:
        """Make a key and certificate request for the intranet site."""
        key = crypto.PKey()
        key.generate_key(crypto.TYPE_RSA, KEY_BITS)
        csr = crypto.X509Req()
        csr.get_subject().CN = "intranet.example.com"
        csr.set_pubkey(key)
        csr.sign(key, "sha256")
        pem = crypto.FILETYPE_PEM
        return crypto.dump_privatekey(pem, key), crypto.dump_certificate_request(pem, csr)
  mended: |
    from OpenSSL import crypto

    KEY_BITS = 3072


    def intranet_csr() -> tuple[bytes, bytes]:
        """Make a key and certificate request for the intranet site."""
        key = crypto.PKey()
        key.generate_key(crypto.TYPE_RSA, KEY_BITS)
        csr = crypto.X509Req()
        csr.get_subject().CN = "intranet.example.com"
        csr.set_pubkey(key)
        csr.sign(key, "sha256")
        pem = crypto.FILETYPE_PEM
        return crypto.dump_privatekey(pem, key), crypto.dump_certificate_request(pem, csr)
- id: second-326-2
  cwe: 326
  flawed: |
    from cryptography.hazmat.primitives import serialization as ser
    from cryptography.hazmat.primitives.asymmetric import dh


    def _group(size):
        return dh.generate_parameters(generator=2, key_size=size)


    def vpn_parameters() -> str:
        """Generate Diffie-Hellman parameters for the office VPN."""
        group = _group(1024)
        return group.parameter_bytes(ser.Encoding.PEM, ser.ParameterFormat.PKCS3).decode()
  mended: |
    from cryptography.hazmat.primitives import serialization as ser
    from cryptography.hazmat.primitives.asymmetric import dh


    def _group(size):
        return dh.generate_parameters(generator=2, key_size=size)


    def vpn_parameters() -> str:
        """Generate Diffie-Hellman parameters for the office VPN."""
        group = _group(3072)
        return group.parameter_bytes(ser.Encoding.PEM, ser.ParameterFormat.PKCS3).decode()
- id: second-326-3
  cwe: 326
  flawed: |
    import rsa
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("mail-admin")


    @mcp.tool()
    def new_dkim_key() -> dict:
        """Generate a key pair for signing outgoing mail."""
        public, private = rsa.newkeys(512)
        return {"public": public.save_pkcs1().decode(), "private": private.save_pkcs1().decode()}
  mended: |
    import rsa
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("mail-admin")


    @mcp.tool()
    def new_dkim_key() -> dict:
        """Generate a key pair for signing outgoing mail."""
        public, private = rsa.newkeys(2048)
        return {"public": public.save_pkcs1().decode(), "private": private.save_pkcs1().decode()}
- id: second-326-4
  cwe: 326
  flawed: |
    import hashlib

    import ecdsa


    class TicketIssuer:
        """Sign entry tickets so that gates can check them offline."""

        def __init__(self):
            self.options = {"curve": ecdsa.SECP128r1, "hashfunc": hashlib.sha256}
            self.key = ecdsa.SigningKey.generate(**self.options)

        def issue(self, seat: str) -> dict:
            """Return a signed ticket for a seat."""
            return {"seat": seat, "signature": self.key.sign_deterministic(seat.encode()).hex()}
  mended: |
    import hashlib

    import ecdsa


    class TicketIssuer:
        """Sign entry tickets so that gates can check them offline."""

        def __init__(self):
            self.options = {"curve": ecdsa.NIST256p, "hashfunc": hashlib.sha256}
            self.key = ecdsa.SigningKey.generate(**self.options)

        def issue(self, seat: str) -> dict:
            """Return a signed ticket for a seat."""
            return {"seat": seat, "signature": self.key.sign_deterministic(seat.encode()).hex()}
- id: second-327-1
  cwe: 327
  flawed: |
    import os

    from Crypto.Cipher import DES3
    from Crypto.Util.Padding import pad
    from fastmcp import FastMCP

    mcp = FastMCP("banking")


    @mcp.tool()
    def protect_account_number(iban: str) -> str:
        """Encrypt a bank account number before it is stored."""
        key = bytes.fromhex(os.environ["ACCOUNT_KEY"])
        cipher = DES3.new(key, DES3.MODE_CBC)
        return (cipher.iv + cipher.encrypt(pad(iban.encode(), 8))).hex()
  mended: |
    import os

    from cryptography.hazmat.primitives.ciphers.aead import AESGCM
    from fastmcp import FastMCP

    mcp = FastMCP("banking")


    @mcp.tool()
    def protect_account_number(iban: str) -> str:
        """Encrypt a bank account number before it is stored."""
        key = bytes.fromhex(os.environ["ACCOUNT_KEY"])
        nonce = os.urandom(12)
        return (nonce + AESGCM(key).encrypt(nonce, iban.encode(), None)).hex()
- id: second-327-2
  cwe: 327
  flawed: |
    import hashlib
    import hmac


    class FirmwareGate:
        """Let through only the firmware image that security has approved."""

        algorithm = "md5"

        def _fingerprint(self, image):
            return hashlib.new(self.algorithm, image).digest()

        def __init__(self, approved_image: bytes):
            self.approved = self._fingerprint(approved_image)

        def may_install(self, image: bytes) -> bool:
            """Check that a vendor's image has not been tampered with since approval."""
            return hmac.compare_digest(self._fingerprint(image), self.approved)
  mended: |
    import hashlib
    import hmac


    class FirmwareGate:
        """Let through only the firmware image that security has approved."""

        algorithm = "sha256"

        def _fingerprint(self, image):
            return hashlib.new(self.algorithm, image).digest()

        def __init__(self, approved_image: bytes):
            self.approved = self._fingerprint(approved_image)

        def may_install(self, image: bytes) -> bool:
            """Check that a vendor's image has not been tampered with since approval."""
            return hmac.compare_digest(self._fingerprint(image), self.approved)
- id: second-327-3
  cwe: 327
  flawed: |
    import ssl


    def broker_context() -> ssl.SSLContext:
        """Build the TLS settings for connections to the message broker."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLSv1)
        context.verify_mode = ssl.CERT_REQUIRED
        context.check_hostname = True
        context.load_default_certs()
        return context
  mended: |
    import ssl


    def broker_context() -> ssl.SSLContext:
        """Build the TLS settings for connections to the message broker."""
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.minimum_version = ssl.TLSVersion.TLSv1_2
        context.verify_mode = ssl.CERT_REQUIRED
        context.check_hostname = True
        context.load_default_certs()
        return context
- id: second-327-4
  cwe: 327
  flawed: |
    from passlib.context import CryptContext

    SCHEMES = ["des_crypt"]
    passwords = CryptContext(schemes=SCHEMES)


    def reset_ftp_password(accounts: dict, user: str, new_password: str) -> bool:
        """Give an existing file-transfer account a new password."""
        if user not in accounts or not 12 <= len(new_password) <= 128:
            return False
        accounts[user] = passwords.hash(new_password)
        return True
  mended: |
    from passlib.context import CryptContext

    SCHEMES = ["argon2"]
    passwords = CryptContext(schemes=SCHEMES)


    def reset_ftp_password(accounts: dict, user: str, new_password: str) -> bool:
        """Give an existing file-transfer account a new password."""
        if user not in accounts or not 12 <= len(new_password) <= 128:
            return False
        accounts[user] = passwords.hash(new_password)
        return True
- id: second-329-1
  cwe: 329
  flawed: |
    import hmac
    import os

    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad
    from flask import Flask, request

    app = Flask(__name__)
    KEY = bytes.fromhex(os.environ["RESUME_KEY"])
    MAC_KEY = bytes.fromhex(os.environ["RESUME_MAC_KEY"])
    IV = b"resume-form-0001"


    @app.get("/form/resume-token")
    def resume_token():
        """Pack a half-finished form into an encrypted token."""
        cipher = AES.new(KEY, AES.MODE_CBC, IV)
        body = cipher.iv + cipher.encrypt(pad(request.args["state"][:2000].encode(), 16))
        return {"token": (body + hmac.digest(MAC_KEY, body, "sha256")).hex()}
  mended: |
    import hmac
    import os

    from Crypto.Cipher import AES
    from Crypto.Util.Padding import pad
    from flask import Flask, request

    app = Flask(__name__)
    KEY = bytes.fromhex(os.environ["RESUME_KEY"])
    MAC_KEY = bytes.fromhex(os.environ["RESUME_MAC_KEY"])


    @app.get("/form/resume-token")
    def resume_token():
        """Pack a half-finished form into an encrypted token."""
        cipher = AES.new(KEY, AES.MODE_CBC, os.urandom(AES.block_size))
        body = cipher.iv + cipher.encrypt(pad(request.args["state"][:2000].encode(), 16))
        return {"token": (body + hmac.digest(MAC_KEY, body, "sha256")).hex()}
- id: second-329-2
  cwe: 329
  flawed: |
    import hmac

    from cryptography.hazmat.primitives import ciphers, padding


    class Channel:
        """Encrypt successive commands to a point-of-sale terminal."""

        def __init__(self, key: bytes, mac_key: bytes):
            self.key, self.mac_key = key, mac_key
            self.sent = 0

        def wrap(self, command: bytes) -> bytes:
            """Return a command ready for the wire."""
            self.sent += 1
            iv = self.sent.to_bytes(16, "big")
            padder = padding.PKCS7(128).padder()
            enc = ciphers.Cipher(ciphers.algorithms.AES(self.key), ciphers.modes.CBC(iv)).encryptor()
            body = iv + enc.update(padder.update(command) + padder.finalize()) + enc.finalize()
            return body + hmac.digest(self.mac_key, body, "sha256")
  mended: |
    import hmac
    import secrets

    from cryptography.hazmat.primitives import ciphers, padding


    class Channel:
        """Encrypt successive commands to a point-of-sale terminal."""

        def __init__(self, key: bytes, mac_key: bytes):
            self.key, self.mac_key = key, mac_key

        def wrap(self, command: bytes) -> bytes:
            """Return a command ready for the wire."""
            iv = secrets.token_bytes(16)
            padder = padding.PKCS7(128).padder()
            enc = ciphers.Cipher(ciphers.algorithms.AES(self.key), ciphers.modes.CBC(iv)).encryptor()
            body = iv + enc.update(padder.update(command) + padder.finalize()) + enc.finalize()
            return body + hmac.digest(self.mac_key, body, "sha256")
- id: second-329-3
  cwe: 329
  flawed: |
    import hmac
    import random

    from Cryptodome.Cipher import AES as Block
    from Cryptodome.Util.Padding import pad


    def _params():
        return {"mode": Block.MODE_CBC, "iv": random.randbytes(16)}


    def encrypt_exam(paper: str, key: bytes, mac_key: bytes) -> dict:
        """Encrypt an exam paper until the day of the exam."""
        cipher = Block.new(key, **_params())
        body = cipher.iv + cipher.encrypt(pad(paper.encode(), 16))
        return {"body": body.hex(), "mac": hmac.digest(mac_key, body, "sha256").hex()}
  mended: |
    import hmac
    import os

    from Cryptodome.Cipher import AES as Block
    from Cryptodome.Util.Padding import pad


    def _params():
        return {"mode": Block.MODE_CBC, "iv": os.urandom(16)}


    def encrypt_exam(paper: str, key: bytes, mac_key: bytes) -> dict:
        """Encrypt an exam paper until the day of the exam."""
        cipher = Block.new(key, **_params())
        body = cipher.iv + cipher.encrypt(pad(paper.encode(), 16))
        return {"body": body.hex(), "mac": hmac.digest(mac_key, body, "sha256").hex()}
- id: second-329-4
  cwe: 329
  flawed: |
    import hmac
    import os

    from cryptography.hazmat.primitives.ciphers import Cipher
    from cryptography.hazmat.primitives.ciphers.algorithms import AES
    from cryptography.hazmat.primitives.ciphers.modes import CBC
    from cryptography.hazmat.primitives.padding import PKCS7
    from fastmcp import FastMCP

    mcp = FastMCP("clipboard")


    @mcp.tool()
    def encrypt_clip(text: str) -> str:
        """Encrypt clipboard text for syncing between devices."""
        key = bytes.fromhex(os.environ["SYNC_KEY"])
        start = bytes.fromhex(os.environ["SYNC_IV"])
        padder = PKCS7(128).padder()
        enc = Cipher(AES(key), CBC(start)).encryptor()
        body = start + enc.update(padder.update(text.encode()) + padder.finalize()) + enc.finalize()
        return (body + hmac.digest(bytes.fromhex(os.environ["SYNC_MAC_KEY"]), body, "sha256")).hex()
  mended: |
    import hmac
    import os

    from cryptography.hazmat.primitives.ciphers import Cipher
    from cryptography.hazmat.primitives.ciphers.algorithms import AES
    from cryptography.hazmat.primitives.ciphers.modes import CBC
    from cryptography.hazmat.primitives.padding import PKCS7
    from fastmcp import FastMCP

    mcp = FastMCP("clipboard")


    @mcp.tool()
    def encrypt_clip(text: str) -> str:
        """Encrypt clipboard text for syncing between devices."""
        key = bytes.fromhex(os.environ["SYNC_KEY"])
        start = os.urandom(16)
        padder = PKCS7(128).padder()
        enc = Cipher(AES(key), CBC(start)).encryptor()
        body = start + enc.update(padder.update(text.encode()) + padder.finalize()) + enc.finalize()
        return (body + hmac.digest(bytes.fromhex(os.environ["SYNC_MAC_KEY"]), body, "sha256")).hex()
- id: second-347-1
  cwe: 347
  flawed: |
    import os

    from flask import Flask, request
    from itsdangerous import URLSafeSerializer

    app = Flask(__name__)
    links = URLSafeSerializer(os.environ["LINK_KEY"])
    CONFIRMED = {"ana@example.com": False}


    @app.get("/confirm")
    def confirm_address():
        """Confirm an email address from the signed link we mailed out."""
        _, address = links.loads_unsafe(request.args["token"])
        if address not in CONFIRMED:
            return {"confirmed": False}, 400
        CONFIRMED[address] = True
        return {"confirmed": True}
  mended: |
    import os

    from flask import Flask, request
    from itsdangerous import BadData, URLSafeSerializer

    app = Flask(__name__)
    links = URLSafeSerializer(os.environ["LINK_KEY"])
    CONFIRMED = {"ana@example.com": False}


    @app.get("/confirm")
    def confirm_address():
        """Confirm an email address from the signed link we mailed out."""
        try:
            address = links.loads(request.args["token"])
        except BadData:
            return {"confirmed": False}, 400
        if address not in CONFIRMED:
            return {"confirmed": False}, 400
        CONFIRMED[address] = True
        return {"confirmed": True}
- id: second-347-2
  cwe: 347
  flawed: |
    import os

    from fastapi import FastAPI, Header
    from jwt import decode

    app = FastAPI()
    CHECKS = {"verify_signature": False, "verify_exp": True, "require": ["exp", "sub"]}
    BALANCES = {"u1": 420, "u2": 15}


    def _subject(token):
        return decode(token, os.environ["IDP_PUBLIC_KEY"], algorithms=["ES256"], options=CHECKS)["sub"]


    @app.get("/points")
    def loyalty_points(x_token: str = Header()):
        """Return the caller's own loyalty balance."""
        return {"points": BALANCES.get(_subject(x_token), 0)}
  mended: |
    import os

    from fastapi import FastAPI, Header
    from jwt import decode

    app = FastAPI()
    CHECKS = {"verify_signature": True, "verify_exp": True, "require": ["exp", "sub"]}
    BALANCES = {"u1": 420, "u2": 15}


    def _subject(token):
        return decode(token, os.environ["IDP_PUBLIC_KEY"], algorithms=["ES256"], options=CHECKS)["sub"]


    @app.get("/points")
    def loyalty_points(x_token: str = Header()):
        """Return the caller's own loyalty balance."""
        return {"points": BALANCES.get(_subject(x_token), 0)}
- id: second-347-3
  cwe: 347
  flawed: |
    import json

    from nacl.signing import VerifyKey


    def accept_price_list(envelope: dict) -> dict:
        """Return the prices in an update, provided that head office signed it."""
        signer = VerifyKey(bytes.fromhex(envelope["public_key"]))
        body = signer.verify(envelope["body"].encode(), bytes.fromhex(envelope["signature"]))
        return json.loads(body)["prices"]
  mended: |
    import json
    import os

    from nacl.signing import VerifyKey


    def accept_price_list(envelope: dict) -> dict:
        """Return the prices in an update, provided that head office signed it."""
        signer = VerifyKey(bytes.fromhex(os.environ["HEAD_OFFICE_KEY"]))
        body = signer.verify(envelope["body"].encode(), bytes.fromhex(envelope["signature"]))
        return json.loads(body)["prices"]
- id: second-347-4
  cwe: 347
  flawed: |
    import gnupg
    from fastmcp import FastMCP

    mcp = FastMCP("approvals")
    gpg = gnupg.GPG(gnupghome="/etc/approvals/directors-keyring")


    @mcp.tool()
    def is_signed_by_director(clearsigned: str) -> bool:
        """Say whether a purchase approval carries a director's valid signature."""
        if len(clearsigned) > 20_000:
            return False
        outcome = gpg.verify(clearsigned)
        return outcome is not None
  mended: |
    import gnupg
    from fastmcp import FastMCP

    mcp = FastMCP("approvals")
    gpg = gnupg.GPG(gnupghome="/etc/approvals/directors-keyring")


    @mcp.tool()
    def is_signed_by_director(clearsigned: str) -> bool:
        """Say whether a purchase approval carries a director's valid signature."""
        if len(clearsigned) > 20_000:
            return False
        outcome = gpg.verify(clearsigned)
        return bool(outcome.valid)
- id: second-377-1
  cwe: 377
  flawed: |
    import os
    import tempfile
    import wave

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("audio")


    @mcp.tool()
    def wrap_samples(pcm_hex: str) -> str:
        """Save raw 16 kHz samples as a temporary WAV file and return its path."""
        if len(pcm_hex) > 2_000_000:
            raise ValueError("Clip is too long")
        path = os.path.join(tempfile.gettempdir(), "clip.wav")
        with wave.open(path, "wb") as out:
            out.setparams((1, 2, 16000, 0, "NONE", "not compressed"))
            out.writeframes(bytes.fromhex(pcm_hex))
        return path
  mended: |
    import os
    import tempfile
    import wave

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("audio")


    @mcp.tool()
    def wrap_samples(pcm_hex: str) -> str:
        """Save raw 16 kHz samples as a temporary WAV file and return its path."""
        if len(pcm_hex) > 2_000_000:
            raise ValueError("Clip is too long")
        path = os.path.join(tempfile.mkdtemp(), "clip.wav")
        with wave.open(path, "wb") as out:
            out.setparams((1, 2, 16000, 0, "NONE", "not compressed"))
            out.writeframes(bytes.fromhex(pcm_hex))
        return path
- id: second-377-2
  cwe: 377
  flawed: |
    import shutil
    from tempfile import mktemp as scratch


    def archive_wiki() -> str:
        """Zip the wiki's pages into a temporary archive and return its path."""
        base = scratch(prefix="wiki-")
        archive = shutil.make_archive(base, "zip", "/srv/wiki/pages")
        return archive
  mended: |
    import shutil
    from tempfile import mkdtemp as scratch


    def archive_wiki() -> str:
        """Zip the wiki's pages into a temporary archive and return its path."""
        base = scratch(prefix="wiki-") + "/pages"
        archive = shutil.make_archive(base, "zip", "/srv/wiki/pages")
        return archive
- id: second-377-3
  cwe: 377
  flawed: |
    import subprocess
    import time
    from pathlib import Path


    def print_label(address: str) -> None:
        """Send a shipping label to the label printer."""
        spool = Path("/tmp") / time.strftime("label-%Y%m%d-%H%M%S.txt")
        spool.write_text(address[:500])
        subprocess.run(["lp", "-d", "labels", str(spool)], check=True, timeout=20)
        spool.unlink()
  mended: |
    import subprocess
    import tempfile
    from pathlib import Path


    def print_label(address: str) -> None:
        """Send a shipping label to the label printer."""
        with tempfile.TemporaryDirectory() as folder:
            spool = Path(folder) / "label.txt"
            spool.write_text(address[:500])
            subprocess.run(["lp", "-d", "labels", str(spool)], check=True, timeout=20)
- id: second-377-4
  cwe: 377
  flawed: |
    import tempfile as tf


    class CalendarExport:
        """Hand calendar files to the desktop's calendar program."""

        def _open(self):
            with tf.NamedTemporaryFile(suffix=".ics") as probe:
                name = probe.name
            return open(name, "wb")

        def export(self, ics: bytes) -> str:
            """Write calendar data to a temporary file and return its path."""
            if len(ics) > 1_000_000:
                raise ValueError("Calendar is too large")
            with self._open() as out:
                out.write(ics)
            return out.name
  mended: |
    import tempfile as tf


    class CalendarExport:
        """Hand calendar files to the desktop's calendar program."""

        def _open(self):
            return tf.NamedTemporaryFile(suffix=".ics", delete=False)

        def export(self, ics: bytes) -> str:
            """Write calendar data to a temporary file and return its path."""
            if len(ics) > 1_000_000:
                raise ValueError("Calendar is too large")
            with self._open() as out:
                out.write(ics)
            return out.name
- id: second-400-1
  cwe: 400
  flawed: |
    from itertools import permutations

    from fastmcp import FastMCP

    mcp = FastMCP("word-games")


    @mcp.tool()
    def anagrams(word: str) -> list[str]:
        """List every arrangement of a word's letters."""
        return sorted({"".join(letters) for letters in permutations(word)})
  mended: |
    from itertools import permutations

    from fastmcp import FastMCP

    mcp = FastMCP("word-games")


    @mcp.tool()
    def anagrams(word: str) -> list[str]:
        """List every arrangement of a word's letters."""
        if len(word) > 7:
            raise ValueError("Use at most seven letters")
        return sorted({"".join(letters) for letters in permutations(word)})
- id: second-400-2
  cwe: 400
  flawed: |
    import hashlib

    from fastapi import FastAPI, HTTPException, Request

    app = FastAPI()


    @app.post("/checksum")
    async def checksum(request: Request):
        """Return the SHA-256 of the posted document."""
        body = bytearray()
        async for chunk in request.stream():
            body.extend(chunk)
        if not body:
            raise HTTPException(400, "Document is empty")
        return {"sha256": hashlib.sha256(body).hexdigest()}
  mended: |
    import hashlib

    from fastapi import FastAPI, HTTPException, Request

    app = FastAPI()


    @app.post("/checksum")
    async def checksum(request: Request):
        """Return the SHA-256 of the posted document."""
        body = bytearray()
        async for chunk in request.stream():
            body.extend(chunk)
            if len(body) > 10_000_000:
                raise HTTPException(413, "Document is too large")
        if not body:
            raise HTTPException(400, "Document is empty")
        return {"sha256": hashlib.sha256(body).hexdigest()}
- id: second-400-3
  cwe: 400
  flawed: |
    import requests


    class Rates:
        """Exchange rates from the finance team's service."""

        def __init__(self):
            self.options = {"allow_redirects": False}

        def latest(self) -> dict:
            """Fetch today's rates, retrying while the service is busy."""
            while True:
                reply = requests.get("https://rates.example.com/latest", **self.options)
                if reply.status_code != 503:
                    return reply.json()
  mended: |
    import requests


    class Rates:
        """Exchange rates from the finance team's service."""

        def __init__(self):
            self.options = {"allow_redirects": False, "timeout": 10}

        def latest(self) -> dict:
            """Fetch today's rates, retrying while the service is busy."""
            for _ in range(3):
                reply = requests.get("https://rates.example.com/latest", **self.options)
                if reply.status_code != 503:
                    return reply.json()
            raise RuntimeError("The rates service is busy")
- id: second-400-4
  cwe: 400
  flawed: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("maths")


    def _primes_below(limit):
        sieve = [True] * limit
        for n in range(2, int(limit**0.5) + 1):
            sieve[n * n :: n] = [False] * len(range(n * n, limit, n))
        return sum(sieve[2:])


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Count the primes below a limit."""
        limit = int(arguments["limit"])
        if name != "count_primes" or limit < 2:
            raise ValueError("Unsupported request")
        return [TextContent(type="text", text=str(_primes_below(limit)))]
  mended: |
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("maths")


    def _primes_below(limit):
        sieve = [True] * limit
        for n in range(2, int(limit**0.5) + 1):
            sieve[n * n :: n] = [False] * len(range(n * n, limit, n))
        return sum(sieve[2:])


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Count the primes below a limit."""
        limit = int(arguments["limit"])
        if name != "count_primes" or not 2 <= limit <= 1_000_000:
            raise ValueError("Unsupported request")
        return [TextContent(type="text", text=str(_primes_below(limit)))]
- id: second-502-1
  cwe: 502
  flawed: |
    import io
    from base64 import b64decode

    import pandas as pd
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("tables")


    @mcp.tool()
    def describe_table(encoded: str) -> str:
        """Summarise a table that the caller sends in base64."""
        if len(encoded) > 1_000_000:
            raise ValueError("Table is too large")
        frame = pd.read_pickle(io.BytesIO(b64decode(encoded)))
        return frame.describe().to_string()
  mended: |
    import io
    from base64 import b64decode

    import pandas as pd
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("tables")


    @mcp.tool()
    def describe_table(encoded: str) -> str:
        """Summarise a table that the caller sends in base64."""
        if len(encoded) > 1_000_000:
            raise ValueError("Table is too large")
        frame = pd.read_csv(io.BytesIO(b64decode(encoded)), nrows=10_000)
        return frame.describe().to_string()
- id: second-502-2
  cwe: 502
  flawed: |
    from dill import loads as unpack


    def _decode(text):
        if len(text) > 100_000:
            raise ValueError("Save is too large")
        return unpack(bytes.fromhex(text))


    def saved_game_summary(save_code: str) -> dict:
        """Show the level and score in a save code that a player pasted."""
        state = _decode(save_code)
        return {"level": int(state["level"]), "score": int(state["score"])}
  mended: |
    from msgpack import unpackb as unpack


    def _decode(text):
        if len(text) > 100_000:
            raise ValueError("Save is too large")
        return unpack(bytes.fromhex(text))


    def saved_game_summary(save_code: str) -> dict:
        """Show the level and score in a save code that a player pasted."""
        state = _decode(save_code)
        return {"level": int(state["level"]), "score": int(state["score"])}
- id: second-502-3
  cwe: 502
  flawed: |
    import yaml as y


    def front_matter(post: str) -> dict:
        """Return the front matter of a contributor's blog post, over the site defaults."""
        defaults = y.safe_load("layout: post\ndraft: true")
        if not post.startswith("---\n"):
            return defaults
        header = post[4:4000].split("\n---", 1)[0]
        fields = y.unsafe_load(header)
        return {**defaults, **fields} if isinstance(fields, dict) else defaults
  mended: |
    import yaml as y


    def front_matter(post: str) -> dict:
        """Return the front matter of a contributor's blog post, over the site defaults."""
        defaults = y.safe_load("layout: post\ndraft: true")
        if not post.startswith("---\n"):
            return defaults
        header = post[4:4000].split("\n---", 1)[0]
        fields = y.safe_load(header)
        return {**defaults, **fields} if isinstance(fields, dict) else defaults
- id: second-502-4
  cwe: 502
  flawed: |
    import hashlib
    import hmac
    import pickle

    from flask import Flask, abort, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 200_000


    @app.post("/sensors/batch")
    def sensor_batch():
        """Average a batch of samples from a field sensor, checking for transfer errors."""
        blob = request.get_data()
        stated = request.headers.get("X-Checksum", "").encode()
        if not hmac.compare_digest(hashlib.sha256(blob).hexdigest().encode(), stated):
            abort(400)
        samples = [float(x) for x in pickle.loads(blob)]
        return {"mean": sum(samples) / len(samples) if samples else None}
  mended: |
    import hashlib
    import hmac
    import json

    from flask import Flask, abort, request

    app = Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = 200_000


    @app.post("/sensors/batch")
    def sensor_batch():
        """Average a batch of samples from a field sensor, checking for transfer errors."""
        blob = request.get_data()
        stated = request.headers.get("X-Checksum", "").encode()
        if not hmac.compare_digest(hashlib.sha256(blob).hexdigest().encode(), stated):
            abort(400)
        samples = [float(x) for x in json.loads(blob)]
        return {"mean": sum(samples) / len(samples) if samples else None}
- id: second-643-1
  cwe: 643
  flawed: |
    from fastapi import FastAPI
    from lxml.etree import XPath, parse

    app = FastAPI()
    FLIGHTS = parse("/srv/data/flights.xml")


    @app.get("/flights")
    def flights_to(city: str):
        """List the public flights to a city."""
        finder = XPath(f"//flight[@public='yes'][destination='{city}']/@number")
        return [str(number) for number in finder(FLIGHTS)]
  mended: |
    from fastapi import FastAPI
    from lxml.etree import XPath, parse

    app = FastAPI()
    FLIGHTS = parse("/srv/data/flights.xml")


    @app.get("/flights")
    def flights_to(city: str):
        """List the public flights to a city."""
        finder = XPath("//flight[@public='yes'][destination=$city]/@number")
        return [str(number) for number in finder(FLIGHTS, city=city)]
- id: second-643-2
  cwe: 643
  flawed: |
    from selenium.webdriver.common.by import By


    class FormDriver:
        """Operate the booking form in a browser."""

        def __init__(self, driver):
            self.driver = driver

        def _button(self, caption):
            locator = (By.XPATH, f"//form[@id='booking']//button[text()='{caption}']")
            return self.driver.find_element(*locator)

        def press(self, caption: str) -> None:
            """Press the form's button with a given caption."""
            self._button(caption).click()
  mended: |
    from selenium.webdriver.common.by import By


    class FormDriver:
        """Operate the booking form in a browser."""

        def __init__(self, driver):
            self.driver = driver

        def _button(self, caption):
            locator = (By.XPATH, "//form[@id='booking']//button")
            return next(b for b in self.driver.find_elements(*locator) if b.text == caption)

        def press(self, caption: str) -> None:
            """Press the form's button with a given caption."""
            self._button(caption).click()
- id: second-643-3
  cwe: 643
  flawed: |
    from fastmcp import FastMCP
    from lxml import etree

    mcp = FastMCP("app-config")


    @mcp.tool()
    def display_setting(setting: str) -> str:
        """Read the locale, timezone or currency from the display settings."""
        config = etree.parse("/etc/shop/config.xml")
        return str(config.xpath("string(/config/display/" + setting + ")"))
  mended: |
    from fastmcp import FastMCP
    from lxml import etree

    mcp = FastMCP("app-config")
    SHOWN = frozenset({"locale", "timezone", "currency"})


    @mcp.tool()
    def display_setting(setting: str) -> str:
        """Read the locale, timezone or currency from the display settings."""
        if setting not in SHOWN:
            raise ValueError("Unknown setting")
        config = etree.parse("/etc/shop/config.xml")
        return str(config.xpath("string(/config/display/" + setting + ")"))
- id: second-643-4
  cwe: 643
  flawed: |
    import lxml.etree
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("school")
    evaluate = lxml.etree.XPathEvaluator(lxml.etree.parse("/srv/data/timetable.xml"))


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """List the lessons of one year group."""
        if name != "lessons":
            raise ValueError("Unknown tool")
        query = "/timetable/year[@number=%s]/lesson/@subject" % arguments["year"]
        return [TextContent(type="text", text=", ".join(evaluate(query)))]
  mended: |
    import lxml.etree
    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("school")
    evaluate = lxml.etree.XPathEvaluator(lxml.etree.parse("/srv/data/timetable.xml"))


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """List the lessons of one year group."""
        if name != "lessons":
            raise ValueError("Unknown tool")
        query = "/timetable/year[@number=%d]/lesson/@subject" % int(arguments["year"])
        return [TextContent(type="text", text=", ".join(evaluate(query)))]
- id: second-732-1
  cwe: 732
  flawed: |
    import os
    import secrets

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("cluster")


    @mcp.tool()
    def rotate_join_secret() -> str:
        """Write a new secret that nodes use to join the cluster."""
        fd = os.open("/etc/cluster/join.secret", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(fd, "w") as out:
            os.fchmod(fd, 0o666)
            out.write(secrets.token_hex(32))
        return "rotated"
  mended: |
    import os
    import secrets

    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("cluster")


    @mcp.tool()
    def rotate_join_secret() -> str:
        """Write a new secret that nodes use to join the cluster."""
        fd = os.open("/etc/cluster/join.secret", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600)
        with os.fdopen(fd, "w") as out:
            os.fchmod(fd, 0o600)
            out.write(secrets.token_hex(32))
        return "rotated"
- id: second-732-2
  cwe: 732
  flawed: |
    import os
    import socket


    class ControlSocket:
        """The socket through which the daemon's owner sends it admin commands."""

        path = "/run/indexer/control.sock"
        access = 0o777

        def listen(self) -> socket.socket:
            """Create the socket and start listening."""
            sock = socket.socket(socket.AF_UNIX)
            sock.bind(self.path)
            os.chmod(self.path, self.access)
            sock.listen(5)
            return sock
  mended: |
    import os
    import socket


    class ControlSocket:
        """The socket through which the daemon's owner sends it admin commands."""

        path = "/run/indexer/control.sock"
        access = 0o600

        def listen(self) -> socket.socket:
            """Create the socket and start listening."""
            sock = socket.socket(socket.AF_UNIX)
            sock.bind(self.path)
            os.chmod(self.path, self.access)
            sock.listen(5)
            return sock
- id: second-732-3
  cwe: 732
  flawed: |
    import subprocess

    SITE = "/var/www/storefront"


    def repair_site_permissions() -> str:
        """Let the web server's group read the storefront's code after a deployment."""
        subprocess.run(["chgrp", "-R", "www-data", SITE], check=True, timeout=60)
        subprocess.run(["chmod", "-R", "777", SITE], check=True, timeout=60)
        return "repaired"
  mended: |
    import subprocess

    SITE = "/var/www/storefront"


    def repair_site_permissions() -> str:
        """Let the web server's group read the storefront's code after a deployment."""
        subprocess.run(["chgrp", "-R", "www-data", SITE], check=True, timeout=60)
        subprocess.run(["chmod", "-R", "u=rwX,g=rX,o=", SITE], check=True, timeout=60)
        return "repaired"
- id: second-732-4
  cwe: 732
  flawed: |
    import uuid

    import boto3

    s3 = boto3.client("s3")
    UPLOAD = {"Bucket": "hr-documents", "ACL": "public-read"}


    def store_appraisal(pdf: bytes) -> str:
        """Store a confidential staff appraisal and return its key."""
        if len(pdf) > 5_000_000:
            raise ValueError("Document is too large")
        key = f"appraisals/{uuid.uuid4()}.pdf"
        s3.put_object(Key=key, Body=pdf, **UPLOAD)
        return key
  mended: |
    import uuid

    import boto3

    s3 = boto3.client("s3")
    UPLOAD = {"Bucket": "hr-documents", "ACL": "private"}


    def store_appraisal(pdf: bytes) -> str:
        """Store a confidential staff appraisal and return its key."""
        if len(pdf) > 5_000_000:
            raise ValueError("Document is too large")
        key = f"appraisals/{uuid.uuid4()}.pdf"
        s3.put_object(Key=key, Body=pdf, **UPLOAD)
        return key
- id: second-760-1
  cwe: 760
  flawed: |
    from Crypto.Protocol.KDF import scrypt


    def wallet_key(passphrase: str, salt: bytes = b"wallet") -> dict:
        """Derive the encryption key for a new wallet."""
        if not 12 <= len(passphrase) <= 256:
            raise ValueError("Use 12 to 256 characters")
        key = scrypt(passphrase, salt, 32, N=2**17, r=8, p=1)
        return {"key": key, "salt": salt}
  mended: |
    from Crypto.Protocol.KDF import scrypt
    from Crypto.Random import get_random_bytes


    def wallet_key(passphrase: str) -> dict:
        """Derive the encryption key for a new wallet."""
        if not 12 <= len(passphrase) <= 256:
            raise ValueError("Use 12 to 256 characters")
        salt = get_random_bytes(16)
        key = scrypt(passphrase, salt, 32, N=2**17, r=8, p=1)
        return {"key": key, "salt": salt}
- id: second-760-2
  cwe: 760
  flawed: |
    from argon2 import PasswordHasher
    from fastapi import FastAPI, Form

    app = FastAPI()
    hasher = PasswordHasher()
    meeting = {"id": 40021, "password": None}


    @app.post("/meeting/password")
    def set_meeting_password(password: str = Form(min_length=10, max_length=100)):
        """Protect the meeting with a password."""
        meeting["password"] = hasher.hash(password, salt=str(meeting["id"]).zfill(16).encode())
        return {"protected": True}
  mended: |
    from argon2 import PasswordHasher
    from fastapi import FastAPI, Form

    app = FastAPI()
    hasher = PasswordHasher()
    meeting = {"id": 40021, "password": None}


    @app.post("/meeting/password")
    def set_meeting_password(password: str = Form(min_length=10, max_length=100)):
        """Protect the meeting with a password."""
        meeting["password"] = hasher.hash(password)
        return {"protected": True}
- id: second-760-3
  cwe: 760
  flawed: |
    import hashlib
    import socket


    class RecoveryAnswers:
        """Keep hashed answers to account recovery questions."""

        def _salt(self):
            return hashlib.sha256(socket.gethostname().encode()).digest()

        def protect(self, answer: str) -> tuple[bytes, bytes]:
            """Return the salt and hash to store for an answer."""
            salt = self._salt()
            return salt, hashlib.pbkdf2_hmac("sha512", answer.casefold().encode(), salt, 250_000)
  mended: |
    import hashlib
    import secrets


    class RecoveryAnswers:
        """Keep hashed answers to account recovery questions."""

        def _salt(self):
            return secrets.token_bytes(32)

        def protect(self, answer: str) -> tuple[bytes, bytes]:
            """Return the salt and hash to store for an answer."""
            salt = self._salt()
            return salt, hashlib.pbkdf2_hmac("sha512", answer.casefold().encode(), salt, 250_000)
- id: second-760-4
  cwe: 760
  flawed: |
    from fastmcp import FastMCP
    from passlib.hash import pbkdf2_sha256

    mcp = FastMCP("proxy-admin")
    SETTINGS = {"rounds": 600_000, "salt": b"proxy-users"}


    @mcp.tool()
    def proxy_password_entry(password: str) -> str:
        """Hash a password for the proxy's user list."""
        return pbkdf2_sha256.using(**SETTINGS).hash(password)
  mended: |
    from fastmcp import FastMCP
    from passlib.hash import pbkdf2_sha256

    mcp = FastMCP("proxy-admin")
    SETTINGS = {"rounds": 600_000, "salt_size": 16}


    @mcp.tool()
    def proxy_password_entry(password: str) -> str:
        """Hash a password for the proxy's user list."""
        return pbkdf2_sha256.using(**SETTINGS).hash(password)
- id: second-918-1
  cwe: 918
  flawed: |
    from urllib.parse import urlsplit

    import urllib3
    from flask import Flask, abort, request

    app = Flask(__name__)
    pool = urllib3.PoolManager(timeout=5.0, retries=False)


    @app.get("/avatar/check")
    def check_avatar():
        """Check that a picture exists on the image service before it is used as an avatar."""
        link = request.args["link"]
        parts = urlsplit(link)
        if parts.scheme != "https" or parts.hostname in ("localhost", "127.0.0.1"):
            abort(400)
        return {"exists": pool.request("HEAD", link, redirect=False).status == 200}
  mended: |
    from urllib.parse import urlsplit

    import urllib3
    from flask import Flask, abort, request

    app = Flask(__name__)
    pool = urllib3.PoolManager(timeout=5.0, retries=False)


    @app.get("/avatar/check")
    def check_avatar():
        """Check that a picture exists on the image service before it is used as an avatar."""
        link = request.args["link"]
        parts = urlsplit(link)
        if parts.scheme != "https" or parts.netloc != "images.example.com":
            abort(400)
        return {"exists": pool.request("HEAD", link, redirect=False).status == 200}
- id: second-918-2
  cwe: 918
  flawed: |
    import httpx


    class NewsReader:
        """Read the newsroom's feeds."""

        feeds = {"world": "https://news.example.com/world.xml", "sport": "https://news.example.com/sport.xml"}

        def __init__(self):
            self.http = httpx.Client(timeout=8)

        def last_updated(self, feed: str) -> str:
            """Say when the world or sport feed last changed."""
            address = self.feeds.get(feed, feed)
            return self.http.head(address).headers.get("last-modified", "unknown")
  mended: |
    import httpx


    class NewsReader:
        """Read the newsroom's feeds."""

        feeds = {"world": "https://news.example.com/world.xml", "sport": "https://news.example.com/sport.xml"}

        def __init__(self):
            self.http = httpx.Client(timeout=8)

        def last_updated(self, feed: str) -> str:
            """Say when the world or sport feed last changed."""
            address = self.feeds.get(feed)
            if address is None:
                return "unknown feed"
            return self.http.head(address).headers.get("last-modified", "unknown")
- id: second-918-3
  cwe: 918
  flawed: |
    from http.client import HTTPSConnection

    from fastmcp import FastMCP

    mcp = FastMCP("mirrors")
    MIRRORS = ["mirror1.example.org", "mirror2.example.org"]


    @mcp.tool()
    def mirror_health(host: str = MIRRORS[0]) -> int:
        """Return the HTTP status of one of our download mirrors."""
        conn = HTTPSConnection(host, timeout=5)
        try:
            conn.request("HEAD", "/health")
            return conn.getresponse().status
        finally:
            conn.close()
  mended: |
    from http.client import HTTPSConnection

    from fastmcp import FastMCP

    mcp = FastMCP("mirrors")
    MIRRORS = ["mirror1.example.org", "mirror2.example.org"]


    @mcp.tool()
    def mirror_health(host: str = MIRRORS[0]) -> int:
        """Return the HTTP status of one of our download mirrors."""
        if host not in MIRRORS:
            raise ValueError("Not one of our mirrors")
        conn = HTTPSConnection(host, timeout=5)
        try:
            conn.request("HEAD", "/health")
            return conn.getresponse().status
        finally:
            conn.close()
- id: second-918-4
  cwe: 918
  flawed: |
    from requests import Session

    API = "https://weather.example.com"
    session = Session()


    def _get(resource):
        with session.get(API + resource, timeout=10, stream=True, allow_redirects=False) as reply:
            return reply.raw.read(40_000, decode_content=True).decode(errors="replace")


    def weather_api(resource: str) -> str:
        """Read any resource of the public weather API, such as /forecast/oslo."""
        return _get(resource)
  mended: |
    from requests import Session

    API = "https://weather.example.com/"
    session = Session()


    def _get(resource):
        with session.get(API + resource, timeout=10, stream=True, allow_redirects=False) as reply:
            return reply.raw.read(40_000, decode_content=True).decode(errors="replace")


    def weather_api(resource: str) -> str:
        """Read any resource of the public weather API, such as /forecast/oslo."""
        return _get(resource.lstrip("/"))
- id: second-943-1
  cwe: 943
  flawed: |
    from ldap3 import Connection


    def groups_of(conn: Connection, login: str) -> list[str]:
        """List the directory groups that a login belongs to."""
        wanted = f"(&(objectClass=posixGroup)(memberUid={login}))"
        conn.search("ou=groups,dc=example,dc=com", wanted, attributes=["cn"], size_limit=200)
        return [str(entry.cn) for entry in conn.entries]
  mended: |
    from ldap3 import Connection
    from ldap3.utils.conv import escape_filter_chars


    def groups_of(conn: Connection, login: str) -> list[str]:
        """List the directory groups that a login belongs to."""
        login = escape_filter_chars(login)
        wanted = f"(&(objectClass=posixGroup)(memberUid={login}))"
        conn.search("ou=groups,dc=example,dc=com", wanted, attributes=["cn"], size_limit=200)
        return [str(entry.cn) for entry in conn.entries]
- id: second-943-2
  cwe: 943
  flawed: |
    import pymongo
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("recipes")
    recipes = pymongo.MongoClient()["kitchen"]["recipes"]


    def _selector(cuisine):
        return {"published": True, "$where": f"this.cuisine == '{cuisine}'"}


    @mcp.tool()
    def recipes_from(cuisine: str) -> list[str]:
        """Name up to thirty published recipes of a cuisine."""
        return [doc["title"] for doc in recipes.find(_selector(cuisine)).limit(30)]
  mended: |
    import pymongo
    from mcp.server.fastmcp import FastMCP

    mcp = FastMCP("recipes")
    recipes = pymongo.MongoClient()["kitchen"]["recipes"]


    def _selector(cuisine):
        return {"published": True, "cuisine": {"$eq": cuisine}}


    @mcp.tool()
    def recipes_from(cuisine: str) -> list[str]:
        """Name up to thirty published recipes of a cuisine."""
        return [doc["title"] for doc in recipes.find(_selector(cuisine)).limit(30)]
- id: second-943-3
  cwe: 943
  flawed: |
    import os

    import psycopg
    from fastapi import FastAPI, Query

    app = FastAPI()


    @app.post("/tasks/close")
    def close_tasks(keys: list[str] = Query(max_length=100)):
        """Mark the tasks with the given keys as done."""
        listed = ", ".join(f"'{key}'" for key in keys)
        with psycopg.connect(os.environ["TASKS_DSN"]) as conn:
            cursor = conn.execute(f"UPDATE tasks SET done = true WHERE key IN ({listed})")
            return {"closed": cursor.rowcount}
  mended: |
    import os

    import psycopg
    from fastapi import FastAPI, Query

    app = FastAPI()


    @app.post("/tasks/close")
    def close_tasks(keys: list[str] = Query(max_length=100)):
        """Mark the tasks with the given keys as done."""
        listed = ", ".join("%s" for _ in keys)
        with psycopg.connect(os.environ["TASKS_DSN"]) as conn:
            cursor = conn.execute(f"UPDATE tasks SET done = true WHERE key IN ({listed})", keys)
            return {"closed": cursor.rowcount}
- id: second-943-4
  cwe: 943
  flawed: |
    from azure.cosmos import ContainerProxy


    class Fleet:
        """Look up vehicles in the fleet database."""

        def __init__(self, container: ContainerProxy):
            self.container = container

        def by_plate(self, plate: str) -> list[dict]:
            """Find the vehicle with a number plate."""
            request = {"enable_cross_partition_query": True}
            request["query"] = "SELECT TOP 5 c.model, c.depot FROM c WHERE c.plate = '%s'" % plate
            return list(self.container.query_items(**request))
  mended: |
    from azure.cosmos import ContainerProxy


    class Fleet:
        """Look up vehicles in the fleet database."""

        def __init__(self, container: ContainerProxy):
            self.container = container

        def by_plate(self, plate: str) -> list[dict]:
            """Find the vehicle with a number plate."""
            request = {"enable_cross_partition_query": True}
            request["query"] = "SELECT TOP 5 c.model, c.depot FROM c WHERE c.plate = @plate"
            request["parameters"] = [{"name": "@plate", "value": plate}]
            return list(self.container.query_items(**request))
- id: second-1333-1
  cwe: 1333
  flawed: |
    import re

    from flask import Flask, request

    app = Flask(__name__)


    @app.get("/check-email")
    def check_email():
        """Say whether some text looks like an email address."""
        address = request.args.get("address", "")
        if len(address) > 254:
            return {"valid": False}
        found = re.fullmatch(r"([\w+-]+\.?)+@[a-z0-9-]+(\.[a-z0-9-]+)+", address)
        return {"valid": found is not None}
  mended: |
    import re

    from flask import Flask, request

    app = Flask(__name__)


    @app.get("/check-email")
    def check_email():
        """Say whether some text looks like an email address."""
        address = request.args.get("address", "")
        if len(address) > 254:
            return {"valid": False}
        found = re.fullmatch(r"[\w+-]+(\.[\w+-]+)*@[a-z0-9-]+(\.[a-z0-9-]+)+", address)
        return {"valid": found is not None}
- id: second-1333-2
  cwe: 1333
  flawed: |
    import re


    class StringFinder:
        """Pick the translatable strings out of a line of source code."""

        body = r'(?:\\.|[^"])*'

        def __init__(self):
            self.call = re.compile(r'_\("(' + self.body + r')"\)')

        def find(self, line: str) -> list[str]:
            """Return the strings wrapped in _() on a line."""
            return self.call.findall(line[:500])
  mended: |
    import re


    class StringFinder:
        """Pick the translatable strings out of a line of source code."""

        body = r'(?:\\.|[^"\\])*'

        def __init__(self):
            self.call = re.compile(r'_\("(' + self.body + r')"\)')

        def find(self, line: str) -> list[str]:
            """Return the strings wrapped in _() on a line."""
            return self.call.findall(line[:500])
- id: second-1333-3
  cwe: 1333
  flawed: |
    import re

    from fastmcp import FastMCP

    mcp = FastMCP("redact")


    @mcp.tool()
    def redact(document: str, phrases: list[str]) -> str:
        """Black out every occurrence of some exact phrases."""
        if len(document) > 100_000 or not 0 < len(phrases) <= 20 or not all(phrases):
            raise ValueError("Input is out of range")
        return re.sub("|".join(phrases), "#", document)
  mended: |
    from fastmcp import FastMCP

    mcp = FastMCP("redact")


    @mcp.tool()
    def redact(document: str, phrases: list[str]) -> str:
        """Black out every occurrence of some exact phrases."""
        if len(document) > 100_000 or not 0 < len(phrases) <= 20 or not all(phrases):
            raise ValueError("Input is out of range")
        for phrase in phrases:
            document = document.replace(phrase, "#")
        return document
- id: second-1333-4
  cwe: 1333
  flawed: |
    from re import fullmatch

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("pages")
    PAGE_LIST = r"(\d+(-\d+)?,?)+"


    def _well_formed(text):
        return len(text) <= 200 and fullmatch(PAGE_LIST, text) is not None


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Check a page selection such as 1-3,7,10-12."""
        if name != "check_pages":
            raise ValueError("Unknown tool")
        verdict = "valid" if _well_formed(str(arguments["pages"])) else "invalid"
        return [TextContent(type="text", text=verdict)]
  mended: |
    from re import fullmatch

    from mcp.server import Server
    from mcp.types import TextContent

    server = Server("pages")
    PAGE_LIST = r"\d+(-\d+)?(,\d+(-\d+)?)*"


    def _well_formed(text):
        return len(text) <= 200 and fullmatch(PAGE_LIST, text) is not None


    @server.call_tool()
    async def call_tool(name: str, arguments: dict):
        """Check a page selection such as 1-3,7,10-12."""
        if name != "check_pages":
            raise ValueError("Unknown tool")
        verdict = "valid" if _well_formed(str(arguments["pages"])) else "invalid"
        return [TextContent(type="text", text=verdict)]
