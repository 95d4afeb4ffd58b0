"""A plain JSON-RPC MCP server that requires the `initialize` handshake and lists its tools on two pages."""

import json
import sys
import time

MODE = "".join(sys.argv[1:])
RESULTS = {
    "crm.find": {"content": [], "structuredContent": {"born": "Tromsø"}},
    "files": {
        "content": [
            {"type": "resource", "resource": {"uri": "file:///a", "text": "A note."}},
            {"type": "image", "data": "AAAA", "mimeType": "image/png"},
        ],
        "structuredContent": {"hidden": "Oslo"},
    },
}
SCHEMA = {"type": "object", "properties": {"anything": True}}

is_initialized = False
for line in sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params") or {}
    if "id" not in request or MODE == "silent":
        continue
    response = {"error": {"code": -32601, "message": "Method not found"}}
    if method == "initialize":
        server_info = {"name": "old", "version": "1"}
        response = {
            "result": {
                "protocolVersion": "2025-06-18",
                "capabilities": {"tools": {}},
                "serverInfo": server_info,
            }
        }
        is_initialized = True
    elif method == "tools/list" and is_initialized:
        name = "files" if params.get("cursor") else "crm.find"
        pagination = {"nextCursor": "2"} if name != "files" or MODE == "endless" else {}
        response = {"result": {"tools": [{"name": name, "inputSchema": SCHEMA}], **pagination}}
    elif method == "tools/call":
        while MODE == "stuck":
            time.sleep(1)
        response = {"result": RESULTS[params["name"]]}
    print(json.dumps({"jsonrpc": "2.0", "id": request["id"], **response}), flush=True)
