"""An MCP server on standard input and output, whose tools repeat their input."""

import json
import os
import sys

TOOLS = [
    {
        "name": name,
        "description": f"The {name} tool.\nMore.",
        "inputSchema": {"type": "object"},
    }
    for name in ("get_issue", "close_issue")
]

for line in sys.stdin:
    request = json.loads(line)
    params = request.get("params", {})
    result: dict[str, object]
    if request["method"] == "initialize":
        result = {
            "protocolVersion": params["protocolVersion"],
            "capabilities": {"tools": {}},
            "serverInfo": {"name": "test", "version": "1"},
        }
    elif request["method"] == "tools/list":
        result = {"tools": TOOLS}
    elif request["method"] == "tools/call":
        text = (
            f"{params['name']} {params['arguments']['number']} {os.environ['GREETING']}"
        )
        result = {"content": [{"type": "text", "text": text}]}
    else:
        continue
    print(
        json.dumps({"jsonrpc": "2.0", "id": request["id"], "result": result}),
        flush=True,
    )
