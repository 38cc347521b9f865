"""A server made with the official SDK. Its list of tools has one on each page."""

import asyncio
import json
import os
from typing import Any

from mcp import MCPError, types
from mcp.server import Server, ServerRequestContext
from mcp.server.stdio import stdio_server
from mcp.shared.message import ServerMessageMetadata

NAMES = ["echo", "fail", "mixed", "ping", "sleep", "cancelled", "environment"]
cancelled: list[str] = []


async def list_tools(
    _: ServerRequestContext[Any], params: types.PaginatedRequestParams | None
) -> types.ListToolsResult:
    page = int(params.cursor) if params and params.cursor else 0
    name = NAMES[page]
    tool = types.Tool(
        name=name, description=f"The tool {name}", input_schema={"type": "object"}
    )
    following = str(page + 1) if page + 1 < len(NAMES) else None
    return types.ListToolsResult(tools=[tool], next_cursor=following)


async def ask_the_client(context: ServerRequestContext[Any]) -> str:
    during = ServerMessageMetadata(related_request_id=context.request_id)
    send = context.session.send_request
    await send(types.PingRequest(), types.EmptyResult, metadata=during)
    try:
        await send(types.ListRootsRequest(), types.ListRootsResult, metadata=during)
    except MCPError as error:
        return f"pong, then {error.code}"
    return "pong, then roots"


async def call_tool(
    context: ServerRequestContext[Any], params: types.CallToolRequestParams
) -> types.CallToolResult:
    more: list[types.ContentBlock] = []
    match params.name:
        case "echo" | "fail":
            text = json.dumps(params.arguments, ensure_ascii=False)
        case "mixed":
            text = "Look:"
            note = types.TextResourceContents(uri="file:///note", text="A note")
            more = [
                types.ImageContent(data="AAAA", mime_type="image/png"),
                types.EmbeddedResource(resource=note),
                types.ResourceLink(name="more", uri="file:///more"),
            ]
        case "ping":
            text = await ask_the_client(context)
        case "sleep":
            try:
                await asyncio.sleep(100)
            finally:
                cancelled.append(params.name)
            text = "Awake"
        case "cancelled":
            text = str(len(cancelled))
        case "environment":
            text = json.dumps({**os.environ, "folder": os.getcwd()})
        case other:
            raise MCPError(types.INVALID_PARAMS, f"No tool {other}")
    return types.CallToolResult(
        content=[types.TextContent(text=text), *more], is_error=params.name == "fail"
    )


async def serve_stdio() -> None:
    async with stdio_server() as (reading, writing):
        await server.run(reading, writing, server.create_initialization_options())


server = Server("sample", on_list_tools=list_tools, on_call_tool=call_tool)
asyncio.run(serve_stdio())
