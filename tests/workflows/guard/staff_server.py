"""An MCP server built with the SDK. Its function names are tool and resource names. As a script, it uses
stdio.
"""

from mcp.server.mcpserver import Context, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ImageContent
from pydantic import BaseModel, Field

IMAGE_DATA = "iVBORw0KGgo+Mara/Voss+AA"
NOTES = "Mara Voss earns 90k.\n\nJon Berg earns 20k."
server = MCPServer("staff", log_level="CRITICAL")


class Person(BaseModel):
    name: str
    pay: str


PEOPLE = [Person(name="Mara Voss", pay="90k"), Person(name="Jon Berg", pay="20k")]


@server.tool()
def everyone() -> list[Person]:
    return PEOPLE


@server.tool()
def by_number(number: int) -> Person:
    return PEOPLE[number]


@server.tool()
def greet(name: str = Field(json_schema_extra={"x-mcp-header": "Name"})) -> str:
    return f"Hello, {name}."


@server.tool(structured_output=False)
def picture() -> ImageContent:
    return ImageContent(data=IMAGE_DATA, mime_type="image/png")


@server.tool()
def fail() -> str:
    raise ToolError("Mara Voss has 90k")


@server.tool()
async def work(context: Context) -> str:
    await context.report_progress(1, 2, "Reading Mara Voss")
    await context.report_progress(2, 2, "Reading Jon Berg")
    return "Done."


@server.tool()
async def confirm(number: int, context: Context) -> str:
    class Choice(BaseModel):
        words: str

    return (await context.elicit(f"Pay {PEOPLE[number].name}?", Choice)).data.words


@server.resource("staff://notes")
def notes() -> str:
    return NOTES


@server.resource("staff://mara-voss")
def target_file() -> str:
    return "90k"


@server.resource("staff://export", mime_type="application/octet-stream")
def export() -> bytes:
    return NOTES.encode()


@server.prompt()
def review() -> str:
    return NOTES


if __name__ == "__main__":
    server.run()
