"""The scripted model behind the APIs that codex and gemini speak. Scripts are the same."""

import itertools
import json

from tests.support.loopback import LoopbackServer, server_sent
from tests.support.model_server import BYTES_PER_TOKEN

SERIAL = itertools.count(1)


class OtherModel(LoopbackServer):
    def bill(self, request, reply):
        """Input tokens with the cached ones among them, cached tokens, output tokens."""
        usage = reply.usage or {
            "input_tokens": request.size // BYTES_PER_TOKEN,
            "output_tokens": len(json.dumps(reply.content)) // BYTES_PER_TOKEN,
        }
        cached = usage.get("cache_read_input_tokens", 0)
        with self._lock:
            self.tokens += sum(usage.values())
        return usage["input_tokens"] + cached, cached, usage["output_tokens"]


class ResponsesServer(OtherModel):
    """OpenAI's Responses API."""

    def error_document(self, reply):
        return {"error": reply.error}

    def send(self, connection, request, reply):
        read, cached, written = self.bill(request, reply)
        response = {"id": f"resp_{next(SERIAL):04}"}
        usage = {
            "input_tokens": read,
            "input_tokens_details": {"cached_tokens": cached},
            "output_tokens": written,
            "total_tokens": read + written,
        }
        events = [
            {"type": "response.created", "response": response},
            *({"type": "response.output_item.done", "item": item(part)} for part in reply.content),
            {"type": "response.completed", "response": response | {"usage": usage}},
        ]
        connection.send_stream(map(server_sent, events))


def item(block):
    serial = next(SERIAL)
    if block["type"] == "text":
        content = [{"type": "output_text", "text": block["text"]}]
        return {
            "type": "message",
            "id": f"msg_{serial:04}",
            "role": "assistant",
            "content": content,
        }
    return {
        "type": "function_call",
        "call_id": f"call_{serial:04}",
        "name": block["name"],
        "arguments": json.dumps(block["input"]),
    }


class GeminiServer(OtherModel):
    """Google's generateContent API."""

    def error_document(self, reply):
        error = dict(reply.error)
        return {"error": {"code": reply.status, "status": error.pop("type"), **error}}

    def send(self, connection, request, reply):
        read, cached, written = self.bill(request, reply)
        parts = [
            {"text": block["text"]}
            if block["type"] == "text"
            else {"functionCall": {"name": block["name"], "args": block["input"]}}
            for block in reply.content
        ]
        response = {
            "candidates": [{"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}],
            "usageMetadata": {
                "promptTokenCount": read,
                "cachedContentTokenCount": cached,
                "candidatesTokenCount": written,
                "totalTokenCount": read + written,
            },
        }
        if "streamGenerateContent" in request.path:
            connection.send_stream([server_sent(response)])
        else:
            connection.send_json(200, response)
