"""A person's view of dsh, through its login link. It shares no code with dshd, so that it can judge dshd."""

import functools
import itertools
import json
import uuid

import httpx
from websockets.sync.client import connect

from .waiting import until


class Client:
    def __init__(self, url):
        self._is_dotted = "token=" not in url
        self._origin = httpx.URL(url).copy_with(path="/", query=None)
        self.cookies = httpx.get(url, trust_env=False, verify=False, timeout=30).cookies

    def call(self, method, arguments):
        payload = {"args": arguments} if "/" in method else arguments
        envelope = {"type": "client-request", "rpcId": "test", "method": method, "payload": payload}
        result = self._post(method, envelope).json()["result"]
        assert result["ok"], result
        return result.get("value")

    def _post(self, method, body):
        return self.route("POST", f"/api/{method}", json=body, headers={"X-Test-Client": "1"})

    def route(self, method, path, **options):
        address = self._origin.join(path)
        return httpx.request(
            method, address, cookies=self.cookies, trust_env=False, verify=False, timeout=120, **options
        )

    def set_access(self, chat, access):
        self.call("commands/execute", {"agentId": chat, "line": f"/permission {access}", "submittedAttachments": []})

    def answer_approval(self, value):
        """As the browser does, to the next prompt. Returns what the prompt said."""
        address = str(self._origin.copy_with(scheme="ws", path="/api/remote.mux"))
        cookie = "; ".join(f"{name}={text}" for name, text in self.cookies.items())
        with connect(address, additional_headers={"Cookie": cookie}, proxy=None) as events:
            events.send(json.dumps({"type": "open", "streamId": "1", "endpoint": "$events", "payload": {"args": {}}}))
            items = (json.loads(events.recv(60)).get("value", {}) for _ in itertools.count())
            client = next(item["clientId"] for item in items if item.get("type") == "ready")
            asked = next(item for item in items if item.get("event") == "approval/request")
            outcome = {"kind": "result", "value": value}
            self.call("$events/result", {"clientId": client, "eventId": asked["eventId"], "outcome": outcome})
        return asked["request"]["reason"]

    def session(self, verb, **request):
        if self._is_dotted:
            return self.call(f"session.{verb}", request)
        return self.call(f"session/{verb}", {"request": request})

    def serves(self, method):
        return self._post(method, {}).status_code != 404

    def chats(self):
        listing = self.call("session.list", {}) if self._is_dotted else self.call("session/list", {"_request": {}})
        return [item["sessionId"] for item in listing["items"]]

    def open_chat(self, workspace, preset=None):
        return self.session("create", cwd=str(workspace), **({"agentPreset": preset} if preset else {}))["sessionId"]

    def prompt(self, chat, text):
        content = [{"type": "text", "text": text}]
        self.session("prompt", sessionId=chat, mode="queue", content=content, requestId=str(uuid.uuid4()))

    @functools.cached_property
    def _history_verb(self):
        return "page" if self.serves("session/page") else "events"

    @functools.cached_property
    def _has_projections(self):
        return self.serves("session/projections")

    def get_projections(self, chat):
        if self._has_projections:
            return self.session("projections", sessionId=chat)
        listing = self.call("session/list", {"_request": {}})
        return next(item["projections"] for item in listing["items"] if item["sessionId"] == chat)

    def events(self, chat):
        if self._is_dotted:
            records = self.session("history", sessionId=chat)["events"]
        else:
            address = {"kind": "session", "sessionId": chat}
            newest = self.get_projections(chat)["asOfSeq"]
            records = self.session(self._history_verb, address=address, throughSeq=newest, maxMessages=500)["records"]
        return [record["event"] for record in records if "event" in record]

    def can_read(self, chat):
        try:
            return chat in self.chats() and bool(self.events(chat))
        except AssertionError:
            return False

    def continue_chat(self, chat):
        """Like `ask`, for a chat whose log dsh can read only after a prompt has migrated it."""
        self.prompt(chat, f"@@say {(word := uuid.uuid4().hex)}")
        until(lambda: self.said(chat, "assistant")[-1:] == [word])

    def endings(self, chat):
        return [event["data"]["reason"]["kind"] for event in self.events(chat) if event["type"] == "turn/end"]

    def said(self, chat, role):
        messages = (event["data"] for event in self.events(chat) if event["type"] == f"{role}/message")
        return ["".join(block.get("text", "") for block in each.get("message", each)["content"]) for each in messages]

    def ask(self, chat, text):
        """The reply, from a turn that must complete."""
        before = len(self.endings(chat))
        self.prompt(chat, text)
        assert until(lambda: self.endings(chat)[before:]) == ["completed"]
        return self.said(chat, "assistant")[-1]
