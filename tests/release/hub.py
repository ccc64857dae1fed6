"""A server on 127.0.0.1 that speaks as much of the Hub's protocol as an upload needs."""

import base64
import hashlib
import json
import threading
import time
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import urlparse

TOKEN = "made-up-token"
OWNER = "jana"
LARGE = 100_000
"""Files of this size go to the large-file store."""
PART = 400_000


@dataclass
class Repo:
    private: bool
    files: dict = field(default_factory=dict)
    """By path: the bytes of a small file, or the SHA-256 of a large one."""
    commits: int = 0
    branches: dict = field(default_factory=dict)


class Hub(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.repos, self.store, self.parts = {}, {}, {}
        self.xorbs, self.shards, self.requests = [], [], []
        self.hang_up = None
        """`before` or `after` applying the next commit."""
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def content(self, repo, path):
        entry = self.repos[repo].files[path]
        return entry if isinstance(entry, bytes) else self.store[entry]


class Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def handle_any(self):
        hub, path = self.server, urlparse(self.path).path
        hub.requests.append(path)
        body = self.read_body()
        match path.strip("/").split("/"):
            case ["storage", *place]:
                self.storage(place, body)
            case ["api", "validate-yaml"]:
                wrong = "license: no-such" in json.loads(body)["content"]
                errors = [{"message": '"license" must be one of the known ones'}] if wrong else []
                self.reply({"errors": errors, "warnings": []}, 400 if wrong else 200)
            case _ if self.headers.get("Authorization") != f"Bearer {TOKEN}":
                self.reply({"error": "Invalid credentials in Authorization header"}, 401)
            case ["api", "repos", "create"]:
                self.create(json.loads(body))
            case ["api", "models", owner, name, *action] if f"{owner}/{name}" in hub.repos:
                self.repository(f"{owner}/{name}", action, body)
            case [_, _, "info", "lfs", "objects", "batch"]:
                self.reply({"objects": [self.lfs_offer(**entry) for entry in json.loads(body)["objects"]]})
            case _:
                self.reply({"error": "Not found"}, 404)

    do_GET = do_POST = do_PUT = handle_any

    def read_body(self):
        if self.headers.get("Transfer-Encoding") != "chunked":
            return self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b""
        while size := int(self.rfile.readline(), 16):
            body += self.rfile.read(size + 2)[:-2]
        self.rfile.readline()
        return body

    def reply(self, value, status=200, headers=()):
        body = json.dumps(value).encode()
        self.send_response(status)
        for name, text in [("Content-Type", "application/json"), ("Content-Length", len(body)), *headers]:
            self.send_header(name, str(text))
        self.end_headers()
        self.wfile.write(body)

    def create(self, request):
        owner = request["organization"] or OWNER
        if owner != OWNER:
            return self.reply({"error": f"You may not create a model under the namespace {owner}"}, 403)
        name = f"{owner}/{request['name']}"
        status = 409 if name in self.server.repos else 200
        private = request.get("private") or request.get("visibility") == "private"
        self.server.repos.setdefault(name, Repo(private))
        return self.reply({"url": f"{self.server.url}/{name}"}, status)

    def repository(self, name, action, body):
        repo = self.server.repos[name]
        if len(action) == 2 and action[0] != "branch":
            repo = repo.branches.get(action[1], repo)
        match action:
            case ["branch", branch]:
                status = 409 if branch in repo.branches else 200
                repo.branches.setdefault(branch, Repo(repo.private, dict(repo.files)))
                self.reply({}, status)
            case [] | ["revision", _]:
                siblings = [{"rfilename": path} for path in repo.files]
                self.reply(
                    {"id": name, "sha": f"{repo.commits:040}", "private": repo.private, "siblings": siblings}
                )
            case ["settings"]:
                request = json.loads(body)
                repo.private = request.get("private", request.get("visibility") == "private")
                self.reply({})
            case ["preupload", _]:
                self.reply({"files": [self.mode(repo, file) for file in json.loads(body)["files"]]})
            case ["xet-write-token", _]:
                url, expiry = f"{self.server.url}/storage", int(time.time()) + 3600
                self.reply({"casUrl": url, "accessToken": "storage", "exp": expiry})
            case ["commit", _]:
                self.commit(name, repo, [json.loads(line) for line in body.splitlines()])

    def mode(self, repo, file):
        known = repo.files.get(file["path"])
        if isinstance(known, bytes):
            known = hashlib.sha1(b"blob %d\0%b" % (len(known), known)).hexdigest()
        mode = "lfs" if file["size"] >= LARGE else "regular"
        return {"path": file["path"], "uploadMode": mode, "shouldIgnore": False, "oid": known}

    def lfs_offer(self, oid, size):
        if oid in self.server.store:
            return {"oid": oid, "size": size}
        url = f"{self.server.url}/storage/lfs/{oid}"
        parts = {str(number + 1): f"{url}/{number + 1}" for number in range(-(-size // PART))}
        header = {"chunk_size": str(PART), **parts} if len(parts) > 1 else {}
        return {"oid": oid, "size": size, "actions": {"upload": {"href": url, "header": header}}}

    def storage(self, place, body):
        hub = self.server
        match place:
            case ["lfs", oid, number]:
                hub.parts[oid, int(number)] = body
                self.reply({}, headers=[("ETag", number)])
            case ["lfs", oid]:
                if self.command == "POST":
                    body = b"".join(hub.parts[oid, part["partNumber"]] for part in json.loads(body)["parts"])
                hub.store[hashlib.sha256(body).hexdigest()] = body
                self.reply({})
            case ["v1", "xorbs", *_]:
                hub.xorbs.append(body)
                self.reply({"was_inserted": True})
            case ["v1", "shards"] | ["shards"]:
                hub.shards.append(body)
                self.reply({"result": 1})
            case _:
                self.reply({}, 404)

    def commit(self, name, repo, lines):
        hang_up, self.server.hang_up = self.server.hang_up, None
        if hang_up != "before":
            for line in lines:
                if line["key"] == "file":
                    repo.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "lfsFile":
                    repo.files[line["value"]["path"]] = line["value"]["oid"]
                elif line["key"] == "deletedFile":
                    del repo.files[line["value"]["path"]]
            repo.commits += 1
        if not hang_up:
            sha = f"{repo.commits:040}"
            self.reply({"commitUrl": f"{self.server.url}/{name}/commit/{sha}", "commitOid": sha})
