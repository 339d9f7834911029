"""What a model says in each API: a call of `ls` if it is offered and not yet made, else "Done."."""

import base64
import json
import struct
import zlib
from typing import Any

Json = dict[str, Any]


def wants_call(body: Json) -> bool:
    sent = json.dumps(body)
    marks = ["tool_result", "tool_call_id", "function_call_output", "functionResponse"]
    return '"ls"' in sent and not any(f'"{mark}"' in sent for mark in marks)


def messages(body: Json) -> list[Json]:
    usage = {"input_tokens": 1000, "output_tokens": 1}
    total = usage | {"output_tokens": 10}
    head = {"id": "msg_1", "type": "message", "role": "assistant", "content": [], "usage": usage}
    if wants_call(body):
        block: Json = {"type": "tool_use", "id": "toolu_1", "name": "ls", "input": {}}
        delta, reason = {"type": "input_json_delta", "partial_json": "{}"}, "tool_use"
    else:
        block = {"type": "text", "text": ""}
        delta, reason = {"type": "text_delta", "text": "Done."}, "end_turn"
    return [
        {"type": "message_start", "message": head | {"model": body.get("model", "m")}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": total},
        {"type": "message_stop"},
    ]


def chat(body: Json) -> list[Json]:
    call = {"index": 0, "id": "c", "function": {"name": "ls", "arguments": "{}"}}
    delta = {"tool_calls": [call]} if wants_call(body) else {"content": "Done."}
    return [{"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}]


def responses(body: Json) -> list[Json]:
    call = {"type": "function_call", "call_id": "c", "name": "ls", "arguments": "{}"}
    said = {"type": "message", "content": [{"type": "output_text", "text": "Done."}]}
    usage = {"input_tokens": 1000, "output_tokens": 10}
    response = {"output": [call if wants_call(body) else said], "usage": usage}
    return [{"type": "response.completed", "response": response}]


def gemini(body: Json) -> list[Json]:
    part = {"functionCall": {"name": "ls", "args": {}}} if wants_call(body) else {"text": "Done."}
    candidate = {"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 10}
    return [{"candidates": [candidate], "usageMetadata": usage}]


def server_sent(events: list[Json]) -> bytes:
    names = (f"event: {event['type']}\n" if "type" in event else "" for event in events)
    pairs = zip(names, events, strict=True)
    return "".join(f"{name}data: {json.dumps(event)}\n\n" for name, event in pairs).encode()


def frame(kind: str, name: str, payload: Json) -> bytes:
    """One message of AWS's event stream."""
    fields = {":message-type": kind, f":{kind}-type": name, ":content-type": "application/json"}
    headers = b"".join(
        struct.pack(f">B{len(key)}sBH", len(key), key.encode(), 7, len(value)) + value.encode()
        for key, value in fields.items()
    )
    content = headers + json.dumps(payload).encode()
    prelude = struct.pack(">II", len(content) + 16, len(headers))
    whole = prelude + struct.pack(">I", zlib.crc32(prelude)) + content
    return whole + struct.pack(">I", zlib.crc32(whole))


def framed(events: list[Json]) -> bytes:
    wrapped = (base64.b64encode(json.dumps(event).encode()).decode() for event in events)
    return b"".join(frame("event", "chunk", {"bytes": data}) for data in wrapped)
