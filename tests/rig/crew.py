"""Scripted agents for plans. Each does what dshd's newest words tell it to, as one named step, unless it has a detour.

A detour is a move, or a function that runs in the model's thread and returns a move, or None for the step itself.
"""

import json
import re
import threading
import uuid
from collections import defaultdict

END, REFUSE = ("say", "That is all for now."), ("refuse", "")


def call(name, /, **arguments):
    return "tool", f"{name} {json.dumps(arguments)}"


def steps(*ids):
    return [
        {"id": each, "title": f"Do {each}", "instructions": f"Work on {each}", "validation": "It works"} for each in ids
    ]


def write_plan(site, **fields):
    file = site.root / "plan.json"
    file.write_text(json.dumps({"title": "Demo", **fields}))
    return file


class Pause:
    """A detour that keeps the turn open until it is let go."""

    def __init__(self, then=None):
        self.reached, self.over, self._then = threading.Event(), threading.Event(), then

    def __call__(self):
        self.reached.set()
        self.over.wait(120)
        return self._then

    def wait(self):
        assert self.reached.wait(90)


class Crew:
    def __init__(self, model):
        model.actor = self._act
        self.taken = []
        """Each step, with its chat and the model's request."""
        self.heard = defaultdict(list)
        self._detours = defaultdict(list)
        self.leases = {}
        self._words = {}

    def at(self, step, *detours):
        """One for each time that the step comes up."""
        self._detours[step] += detours
        return detours[0]

    def requests_at(self, step):
        return [body for name, _, body in self.taken if name == step]

    def _act(self, chat, body):
        newest, is_result = _newest(body)
        if newest.startswith("@@"):
            self._words.pop(chat, None)
            return None
        self.heard[chat].append(newest)
        if found := self.step_for(newest):
            self._words[chat] = newest
        elif (
            is_result
            and "End your turn" not in newest
            and "has ended" not in newest
            and "cannot be reached" not in newest
        ):
            found = self.step_for(self._words.get(chat, ""))  # it has used some other tool, and goes on
        if not found:
            self._words.pop(chat, None)
            return None
        step, move = found
        self.taken.append((step, chat, body))
        detour = self._detours[step].pop(0) if self._detours[step] else None
        return (detour() if callable(detour) else detour) or move

    def step_for(self, words):
        if task := find(r'Call challenger_start_task with task_id "(.+?)"', words):
            return f"start {task}", call("challenger_start_task", task_id=task)
        if task := find(r'call challenger_report with task_id "(.+?)"', words):
            report = json.dumps({"summary": f"{task} is done", "validation": "ran it", "files": [f"{task}.txt"]})
            return f"report {task}", call("challenger_report", task_id=task, report_json=report)
        if task := find(r"(?s)is ready for review\.\s+Task (.+?):.*endeavour_verify", words):
            return f"verify {task}", call("endeavour_verify", task_id=task, outcome="succeeded")
        return self._in_a_party(words)

    def _in_a_party(self, words):
        if task := find(r'Call work_claim with taskId "(.+?)"', words):
            return f"claim {task}", call("work_claim", taskId=task)
        if lease := find(r'Your leaseId is "(.+?)"', words):
            task = find(r"(?m)^Task (.+?):", words)
            self.leases[task] = lease
            return f"submit {task}", call("work_submit", **submission(task, lease))
        if "Call validation_manifest, check" in words:
            return "manifest", call("validation_manifest")
        if "then call validation_submit" in words:
            checks = [{"criterionId": each, "passed": True} for each in re.findall(r"\[(\S+/\S+)\]", words)]
            return "validate", call("validation_submit", verdict="pass", summary="Fine", checks=checks)
        if task := find(r"Around task (.+?), these.*party_review_quarantine", words):
            return f"clear {task}", call("party_review_quarantine", taskId=task)
        if found := re.search(r'party_interrupt with taskId "(.+?)" and turnId (\d+)', words):
            return f"interrupt {found[1]}", call("party_interrupt", taskId=found[1], turnId=int(found[2]))
        if "Call party_finish" in words:
            return "finish", call("party_finish", resultSummary="All done")
        if task := find(r"(?s)^\[dshd\].*Task (\S+):.*(?:Your last reply is the result|Call task_result)", words):
            return f"work {task}", ("say", f"result of {task}")
        return None


def submission(task, lease):
    return {"taskId": task, "leaseId": lease, "status": "completed", "summary": "Done", "evidence": "Ran it"}


def find(pattern, words):
    return (found := re.search(pattern, words)) and found[1]


def _newest(body):
    """What has come since the model last spoke: a test's prompt, else dshd's message, else a tool's result."""
    blocks = []
    for message in reversed(body["messages"]):
        if message["role"] == "assistant":
            break
        content = message["content"]
        blocks += reversed([{"type": "text", "text": content}] if isinstance(content, str) else content)
    if said := [each["text"] for each in blocks if each.get("text", "").startswith(("@@", "[dshd]"))]:
        return said[0], False
    results = [each.get("content") or "" for each in blocks if each["type"] == "tool_result"]
    return "".join(part if isinstance(part, str) else part.get("text", "") for each in results for part in each), True


def make_crew_in_new_workspace(deployment):
    """Give `deployment`, which tests share, an empty workspace, and return a new crew for its model."""
    deployment.workspace = deployment.root / f"workspace-{uuid.uuid4().hex[:6]}"
    deployment.workspace.mkdir()
    return Crew(deployment.model)
