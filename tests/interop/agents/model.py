"""A scripted model on loopback, which speaks chat completions, Responses, Anthropic and Gemini."""

import json
import threading
import uuid
from collections.abc import Callable
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

Json = dict[str, Any]


@dataclass
class Call:
    name: str
    arguments: Json
    namespace: str | None = None
    """Only the Responses API has one."""


Reply = str | list[Call]
Script = Callable[[Json], Reply]

MODELS = {"data": [{"id": "claude-sonnet-4-6"}, {"id": "claude-haiku-4-5"}]}


def new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex[:20]}"


def chat(reply: Reply) -> list[Json]:
    delta: Json = {"role": "assistant", "content": reply}
    if not isinstance(reply, str):
        functions = [{"name": call.name, "arguments": json.dumps(call.arguments)} for call in reply]
        calls = [
            {"index": index, "id": new_id("call"), "type": "function", "function": function}
            for index, function in enumerate(functions)
        ]
        delta = {"role": "assistant", "tool_calls": calls}
    reason = "stop" if isinstance(reply, str) else "tool_calls"
    usage = {"prompt_tokens": 10, "completion_tokens": 1, "total_tokens": 11}
    head = {"id": new_id("chatcmpl"), "object": "chat.completion.chunk"}
    chunks: list[Json] = [
        {"choices": [{"index": 0, "delta": delta, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": reason}], "usage": usage},
    ]
    return [{**head, "created": 1, "model": "mock", **chunk} for chunk in chunks]


def responses(reply: Reply) -> list[Json]:
    items: list[Json]
    if isinstance(reply, str):
        content = [{"type": "output_text", "text": reply, "annotations": []}]
        items = [{"type": "message", "role": "assistant", "content": content}]
    else:
        items = [
            {"type": "function_call", "call_id": new_id("call"), "name": call.name}
            | {"arguments": json.dumps(call.arguments)}
            | ({"namespace": call.namespace} if call.namespace else {})
            for call in reply
        ]
    items = [item | {"id": new_id("item"), "status": "completed"} for item in items]
    usage: Json = {"input_tokens": 10, "output_tokens": 1, "total_tokens": 11}
    usage["input_tokens_details"] = {"cached_tokens": 0}
    usage["output_tokens_details"] = {"reasoning_tokens": 0}
    head = {"id": new_id("resp"), "object": "response", "model": "mock", "created_at": 1}
    whole = head | {"status": "completed", "output": items, "usage": usage}
    done = [
        {"type": "response.output_item.done", "output_index": index, "item": item}
        for index, item in enumerate(items)
    ]
    return [
        {"type": "response.created", "response": head},
        *done,
        {"type": "response.completed", "response": whole},
    ]


def anthropic(reply: Reply) -> list[Json]:
    blocks: list[tuple[Json, Json]]
    if isinstance(reply, str):
        blocks = [({"type": "text", "text": ""}, {"type": "text_delta", "text": reply})]
    else:
        blocks = [
            (
                {"type": "tool_use", "id": new_id("toolu"), "name": call.name, "input": {}},
                {"type": "input_json_delta", "partial_json": json.dumps(call.arguments)},
            )
            for call in reply
        ]
    usage = {"input_tokens": 10, "output_tokens": 1}
    message = {"id": new_id("msg"), "type": "message", "role": "assistant", "model": "mock"}
    events: list[Json] = [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}}
    ]
    for index, (start, delta) in enumerate(blocks):
        events += [
            {"type": "content_block_start", "index": index, "content_block": start},
            {"type": "content_block_delta", "index": index, "delta": delta},
            {"type": "content_block_stop", "index": index},
        ]
    reason = "end_turn" if isinstance(reply, str) else "tool_use"
    stop = {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage}
    return [*events, stop, {"type": "message_stop"}]


def gemini(reply: Reply) -> list[Json]:
    parts: list[Json] = [{"text": reply}]
    if not isinstance(reply, str):
        parts = [{"functionCall": {"name": call.name, "args": call.arguments}} for call in reply]
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 10, "candidatesTokenCount": 1, "totalTokenCount": 11}
    return [{"candidates": [candidate], "usageMetadata": usage}]


APIS = {
    "/v1/chat/completions": chat,
    "/v1/responses": responses,
    "/v1/messages": anthropic,
    "/v1beta/models/mock:streamGenerateContent": gemini,
}


def event_stream(api: Callable[[Reply], list[Json]], reply: Reply) -> str:
    events = api(reply)
    names = [f"event: {event['type']}\n" if "type" in event else "" for event in events]
    lines = [f"{name}data: {json.dumps(it)}\n\n" for name, it in zip(names, events, strict=True)]
    return "".join(lines) + ("data: [DONE]\n\n" if api is chat else "")


class Model(ThreadingHTTPServer):
    """Answers each request with what `script` makes of its body."""

    def __init__(self, script: Script) -> None:
        super().__init__(("127.0.0.1", 0), Handler)
        self.script = script
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self.serve_forever, args=[0.05]).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()


class Handler(BaseHTTPRequestHandler):
    server: Model

    def do_GET(self) -> None:
        if self.path.startswith("/v1/models"):
            self.send("application/json", json.dumps(MODELS))
        else:
            self.send_error(404)

    def do_POST(self) -> None:
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        api = APIS.get(self.path.partition("?")[0])
        if api is None:
            self.send_error(404)
            return
        reply = self.server.script(body)
        if api is responses and not body.get("stream"):
            self.send("application/json", json.dumps(responses(reply)[-1]["response"]))
        else:
            self.send("text/event-stream", event_stream(api, reply))

    def send(self, content_type: str, text: str) -> None:
        self.send_response(200)
        self.send_header("content-type", content_type)
        self.send_header("content-length", str(len(text.encode())))
        self.end_headers()
        self.wfile.write(text.encode())

    def log_message(self, format: str, *args: object) -> None:
        pass
