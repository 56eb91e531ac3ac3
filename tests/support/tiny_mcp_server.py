"""An MCP server over stdio whose one tool says whether the server got $NOTES_TOKEN."""

import json
import os
import sys

TOOL = {"name": "lookup", "description": "Looks a note up.", "inputSchema": {"type": "object"}}


def answer(request):
    match request["method"]:
        case "initialize":
            version = request["params"]["protocolVersion"]
            server = {"name": "notes", "version": "1"}
            return {"protocolVersion": version, "capabilities": {"tools": {}}, "serverInfo": server}
        case "tools/list":
            return {"tools": [TOOL]}
        case "tools/call":
            text = f"token of {len(os.environ.get('NOTES_TOKEN', ''))} characters"
            return {"content": [{"type": "text", "text": text}]}
    return {}


if __name__ == "__main__":
    for line in sys.stdin:
        if "id" in (request := json.loads(line)):
            reply = {"jsonrpc": "2.0", "id": request["id"], "result": answer(request)}
            print(json.dumps(reply), flush=True)
