"""A stand-in for a W&B server on loopback, which keeps what the real client sends it."""

import base64
import gzip
import json
import re
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

KEY = "5ec2e7" + "0" * 34
NOW = "2026-01-01T00:00:00"


@dataclass
class StoredRun:
    fields: dict = field(default_factory=dict)
    history: list = field(default_factory=list)
    summary: dict = field(default_factory=dict)
    files: dict = field(default_factory=dict)
    state: str = "running"

    @property
    def config(self):
        return {name: each["value"] for name, each in json.loads(self.fields["config"]).items()}

    @property
    def table(self):
        table = json.loads(self.files[self.summary["leaderboard"]["path"]])
        return [dict(zip(table["columns"], row, strict=True)) for row in table["data"]]


class RefusalError(Exception):
    def __init__(self, status, message):
        self.status, self.message = status, message


class WandbServer:
    """`fault` is called with each request's operation, and may raise a RefusalError or wait."""

    def __init__(self):
        self.runs, self.deleted, self.reports, self.artifacts = {}, set(), [], []
        self.operations = []
        self.fault = lambda operation: None
        self._http = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._http.stand_in, self._http.handle_error = self, lambda *_: None
        self.url = f"http://127.0.0.1:{self._http.server_port}"
        threading.Thread(target=self._http.serve_forever, args=(0.05,), daemon=True).start()

    def close(self):
        self._http.shutdown()
        self._http.server_close()

    def delete(self, run_id):
        del self.runs[run_id]
        self.deleted.add(run_id)

    def answer(self, path, authorization, body):
        if path.startswith("/upload/"):
            self._note("upload")
            run_id, name = unquote(path).removeprefix("/upload/").split("/", 1)
            self.runs[run_id].files[name] = body
            return {}
        if base64.b64decode(authorization.removeprefix("Basic ")).decode() != f"api:{KEY}":
            self._note("rejected")
            raise RefusalError(401, "user is not logged in")
        if path.endswith("/file_stream"):
            self._note("file_stream")
            return self._stream(self.runs[path.split("/")[-2]], json.loads(body))
        if path != "/graphql":
            self._note(path)
            return {}
        request = json.loads(body)
        operation = re.search(r"(?:query|mutation)\s+(\w+)", request["query"])[1]
        self._note(operation)
        return {"data": getattr(self, f"_{operation}")(request.get("variables") or {})}

    def _note(self, operation):
        self.operations.append(operation)
        self.fault(operation)

    def _stream(self, run, message):
        files = message.get("files", {})
        if history := files.get("wandb-history.jsonl"):
            start, lines = history["offset"], history["content"]
            run.history[start : start + len(lines)] = map(json.loads, lines)
        if summary := files.get("wandb-summary.json"):
            run.summary = json.loads(summary["content"][-1])
        if message.get("complete"):
            run.state = {0: "finished", 255: "killed"}.get(message["exitcode"], "failed")
        return {"exitcode": None, "limits": {}}

    def _Viewer(self, _):
        user = {"id": "u", "name": "Ada", "username": "ada", "entity": "ada", "email": "a@b.test"}
        lists = {"teams": {"edges": []}, "apiKeys": {"edges": []}}
        return {"viewer": user | lists | {"flags": "{}", "admin": False, "deletedAt": None}}

    _GetViewer = _GetDefaultEntity = _Viewer

    def _ServerFeaturesQuery(self, _):
        return {"serverInfo": {"features": []}}

    def _RunResumeStatus(self, given):
        run, bucket = self.runs.get(given["name"]), None
        if run:
            bucket = self._node(given["name"]) | {
                "historyLineCount": len(run.history),
                "eventsLineCount": 0,
                "logLineCount": 0,
                "historyTail": json.dumps([json.dumps(line) for line in run.history[-1:]]),
                "eventsTail": "[]",
                "wandbConfig": json.dumps({"t": {"1": []}}),
            }
        return {"model": {"id": "p", "name": given["project"], "bucket": bucket}}

    def _UpsertBucket(self, given):
        run_id = given.get("name") or given["id"]
        if run_id in self.deleted:
            raise RefusalError(409, f"run {run_id} was previously created and deleted")
        run = self.runs.setdefault(run_id, StoredRun())
        run.fields |= {name: value for name, value in given.items() if value is not None}
        entity = {"id": "e", "name": run.fields.get("entity", "ada")}
        project = {"id": "p", "name": run.fields["project"], "entity": entity}
        return {"upsertBucket": {"bucket": self._node(run_id) | {"project": project}}}

    def _node(self, run_id):
        run = self.runs[run_id]
        return {
            "id": run_id,
            "name": run_id,
            "displayName": run.fields.get("displayName"),
            "group": run.fields.get("groupName"),
            "tags": run.fields.get("tags", []),
            "config": run.fields.get("config", "{}"),
            "summaryMetrics": json.dumps(run.summary),
            "historyLineCount": len(run.history),
            "state": run.state,
            "sweepName": None,
            "projectId": "1",
        }

    def _Runs(self, given):
        mine = [i for i, run in self.runs.items() if run.fields["project"] == given["project"]]
        groups = json.loads(given["filters"])["group"]["$in"]
        nodes = [node for node in map(self._node, mine) if node["group"] in groups]
        return {"project": {"runCount": len(nodes), "runs": _page(nodes)} if mine else None}

    def _CreateRunFiles(self, given):
        urls = [
            {"name": name, "uploadUrl": f"{self.url}/upload/{given['run']}/{name}"}
            for name in given["files"]
        ]
        return {"createRunFiles": {"runID": given["run"], "uploadHeaders": [], "files": urls}}

    def _RunFiles(self, given):
        files = self.runs[given["name"]].files
        nodes = [{"id": name, "name": name, "sizeBytes": len(files[name])} for name in files]
        return {"project": {"run": {"fileCount": len(nodes), "files": _page(nodes)}}}

    def _ArtifactType(self, _):
        return {"project": {"artifact": None}}

    def _CreateArtifact(self, given):
        self.artifacts.append(given["input"])
        sequence = {"latestArtifact": None}
        artifact = {"id": given["input"]["digest"], "state": "COMMITTED"}
        return {"createArtifact": {"artifact": artifact | {"artifactSequence": sequence}}}

    def _ArtifactByID(self, given):
        project = {"id": "p", "internalId": "p", "name": "p", "entity": {"name": "ada"}}
        sequence = {"__typename": "ArtifactSequence", "name": "weights", "project": project}
        empty = ("description", "metadata", "historyStep", "commitHash", "updatedAt")
        artifact = dict.fromkeys(empty) | {
            "__typename": "Artifact",
            "id": given["id"],
            "digest": given["id"],
            "artifactSequence": sequence,
            "artifactType": {"name": "model"},
            "state": "COMMITTED",
            "createdAt": NOW,
            "ttlIsInherited": False,
        }
        counts = dict.fromkeys(("versionIndex", "ttlDurationSeconds", "size", "fileCount"), 0)
        return {"artifact": artifact | counts | {"tags": [], "aliases": []}}

    def _ProjectViews(self, _):
        return {"project": {"allViews": _page(self.reports)}}

    def _ProjectInternalId(self, _):
        return {"project": {"internalId": "p"}}

    def _GetProjects(self, _):
        return {"models": _page([])}

    def _CreateProject(self, given):
        return {"result": {"project": {"name": given["input"]["name"]}, "model": None}}

    def _upsertView(self, given):
        assert given["id"] is None, "an earlier report would be overwritten"
        project = {"name": given["projectName"], "entityName": given["entityName"]}
        made = {"id": f"report{len(self.reports)}", "createdAt": NOW, "updatedAt": NOW}
        self.reports.append(given | made | {"project": project})
        return {"upsertView": {"view": self.reports[-1]}}


def _page(nodes):
    edges = [{"node": node, "cursor": "end"} for node in nodes]
    return {"edges": edges, "pageInfo": {"endCursor": "end", "hasNextPage": False}}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers.get("Content-Encoding") == "gzip":
            body = gzip.decompress(body)
        authorization, status = self.headers.get("Authorization", ""), 200
        try:
            answer = self.server.stand_in.answer(self.path, authorization, body)
        except RefusalError as refusal:
            status, answer = refusal.status, {"errors": [{"message": refusal.message}]}
        content = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        if status == 429:
            self.send_header("Retry-After", "0")
        self.end_headers()
        self.wfile.write(content)

    do_PUT = do_POST

    def log_message(self, *_):
        pass
