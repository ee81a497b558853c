"""A scripted model. The newest prompt says what it does: `@@bash COMMAND`, `@@read PATH`, `@@tool NAME JSON`, `@@hold`
or `@@refuse`.

After a tool call it replies with the tool's output. `@@hold` keeps the turn open until `release` is set.
If a preset offers only `run_code`, the call is wrapped in a program.
"""

import json
import threading
import uuid
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Model(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []
        self.actor = lambda _chat, _body: None  # it may choose the move instead
        self.holding = threading.Event()
        self.release = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()

    def __exit__(self, *_):
        self.release.set()
        self.shutdown()
        self.server_close()


def _texts(content):
    return [content] if isinstance(content, str) else [block.get("text", "") for block in content or []]


def _next_move(body):
    if not body.get("tools"):
        return "say", "A title"
    for message in reversed(body["messages"]):
        content = message.get("content")
        if message["role"] == "assistant":
            break
        if message["role"] == "tool":
            return "say", "".join(_texts(content))
        for block in reversed([{"type": "text", "text": content}] if isinstance(content, str) else content):
            if block["type"] == "tool_result":
                return "say", "".join(_texts(block.get("content")))
            if message["role"] == "user" and block.get("text", "").startswith("@@"):
                verb, _, argument = block["text"][2:].partition(" ")
                return verb, argument
    return "say", "ok"


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(body)
        chat = self.headers.get("x-deepseek-harness-session-id")
        verb, text = (body.get("tools") and self.server.actor(chat, body)) or _next_move(body)
        if verb == "hold":
            self.server.holding.set()
            self.server.release.wait()
        if verb == "refuse":
            return self.send_error(402)
        inputs = {"bash": {"command": text, "description": "scripted"}, "read": {"file_path": text}}
        if verb == "tool":
            verb, _, arguments = text.partition(" ")
            inputs = {verb: json.loads(arguments)}
        if verb in inputs and [offered.get("name") for offered in body["tools"]] == ["run_code"]:
            code = f"inspect(await tools[{json.dumps(verb)}]({json.dumps(inputs[verb])}))"
            verb, inputs = "run_code", {"run_code": {"code": code, "description": "scripted"}}
        call = (f"call_{uuid.uuid4().hex[:8]}", verb, json.dumps(inputs[verb])) if verb in inputs else None
        stream = _as_chat_chunks if "chat/completions" in self.path else _as_message_events
        with suppress(OSError):  # dsh was stopped meanwhile
            self.send_response(200)
            self.send_header("content-type", "text/event-stream")
            self.end_headers()
            self.wfile.write("".join(stream(text or "done", call)).encode())
        return None


def _as_message_events(text, call):
    """The form that dsh 0.2 asks for."""
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if call:
        block = {"type": "tool_use", "id": call[0], "name": call[1], "input": {}}
        delta = {"type": "input_json_delta", "partial_json": call[2]}
    usage = {"input_tokens": 10, "output_tokens": 5}
    events = {
        "message_start": {"message": {"id": "m", "role": "assistant", "content": [], "usage": usage}},
        "content_block_start": {"index": 0, "content_block": block},
        "content_block_delta": {"index": 0, "delta": delta},
        "content_block_stop": {"index": 0},
        "message_delta": {"delta": {"stop_reason": "tool_use" if call else "end_turn"}, "usage": usage},
        "message_stop": {},
    }
    return (f"event: {kind}\ndata: {json.dumps({'type': kind, **fields})}\n\n" for kind, fields in events.items())


def _as_chat_chunks(text, call):
    """The form that dsh 0.1 asks for."""
    delta = {"content": text}
    if call:
        function = {"name": call[1], "arguments": call[2]}
        delta = {"tool_calls": [{"index": 0, "id": call[0], "type": "function", "function": function}]}
    usage = {"prompt_tokens": 10, "completion_tokens": 5, "total_tokens": 15}
    chunks = [
        {"choices": [{"index": 0, "delta": {"role": "assistant", **delta}, "finish_reason": None}]},
        {"choices": [{"index": 0, "delta": {}, "finish_reason": "tool_calls" if call else "stop"}], "usage": usage},
    ]
    return [*(f"data: {json.dumps(chunk)}\n\n" for chunk in chunks), "data: [DONE]\n\n"]


def tool(name, /, **arguments):
    """The prompt that has the model call it."""
    return f"@@tool {name} {json.dumps(arguments)}"
