"""Drives the tool server with the official MCP client: sdk_client.py ATTEMPT_PROGRAM URL.

It prints one line for each transport under each way of agreeing on a protocol version.
"""

import asyncio
import sys

from mcp import Client, StdioServerParameters

CALLS = [("start_service", {"service": "redis:7"}), ("list_issues", {})]


async def drive(server: StdioServerParameters | str, mode: str) -> str:
    async with Client(server, mode=mode, read_timeout_seconds=30) as client:
        tools = (await client.list_tools()).tools
        parts = [f"{client.server_info.name} {','.join(tool.name for tool in tools)}"]
        for name, arguments in CALLS:
            result = await client.call_tool(name, arguments)
            parts.append(f"{result.is_error} {result.content[0].text}")
        return "; ".join(parts)


async def main(program: str, url: str) -> None:
    for server in [StdioServerParameters(command=program, args=["mcp"]), url]:
        for mode in ["auto", "legacy"]:
            print(await drive(server, mode))


asyncio.run(main(*sys.argv[1:]))
