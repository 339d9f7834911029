"""An MCP server over HTTP, with a login of its own. It prints its address, and ends with stdin.

Each access token works for one tool call, and each refresh token once.
"""

import json
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl, urlsplit


class Handler(BaseHTTPRequestHandler):
    issued = 0
    valid = ""

    def reply(self, status: int, body: object = None, **headers: str) -> None:
        self.send_response(status)
        for name, value in {"content_type": "application/json", **headers}.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(b"" if body is None else json.dumps(body).encode())

    def do_GET(self) -> None:
        url = urlsplit(self.path)
        query = dict(parse_qsl(url.query))
        if url.path.startswith("/.well-known/oauth-protected-resource"):
            self.reply(200, {"resource": f"{ORIGIN}/mcp", "authorization_servers": [ORIGIN]})
        elif url.path == "/.well-known/oauth-authorization-server":
            paths = {"authorization": "authorize", "token": "token", "registration": "register"}
            about = {f"{name}_endpoint": f"{ORIGIN}/{path}" for name, path in paths.items()}
            self.reply(
                200, about | {"issuer": ORIGIN, "code_challenge_methods_supported": ["S256"]}
            )
        elif url.path == "/authorize":
            self.reply(302, location=f"{query['redirect_uri']}?code=c&state={query['state']}")
        else:
            self.reply(405)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["content-length"])).decode()
        if self.path == "/register":
            self.reply(201, json.loads(body) | {"client_id": "client"})
        elif self.path == "/token":
            self.issue(dict(parse_qsl(body)))
        elif self.headers["authorization"] != f"Bearer {Handler.valid}":
            self.reply(401, www_authenticate="Bearer")
        else:
            self.serve(json.loads(body))

    def issue(self, form: dict[str, str]) -> None:
        if "code_verifier" not in form and form["refresh_token"] != f"refresh-{Handler.issued}":
            return self.reply(400, {"error": "invalid_grant"})
        Handler.issued += 1
        Handler.valid = f"access-token-{Handler.issued}"
        tokens = {"access_token": Handler.valid, "refresh_token": f"refresh-{Handler.issued}"}
        self.reply(200, tokens | {"token_type": "Bearer"})

    def serve(self, request: dict[str, Any]) -> None:
        if "id" not in request:
            return self.reply(202)
        results: dict[str, Any] = {
            "server/discover": {
                "supportedVersions": ["2026-07-28"],
                "capabilities": {"tools": {}},
                "ttlMs": 0,
                "cacheScope": "private",
            },
            "tools/list": {"tools": [{"name": "whoami", "inputSchema": {"type": "object"}}]},
            "tools/call": {
                "content": [{"type": "text", "text": f"{Handler.issued}: {Handler.valid}"}]
            },
        }
        if request["method"] == "tools/call":
            Handler.valid = "spent"
        result = results[request["method"]] | {"resultType": "complete"}
        self.reply(200, {"jsonrpc": "2.0", "id": request["id"], "result": result})

    def log_message(self, format: str, *args: object) -> None:
        pass


server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
ORIGIN = f"http://127.0.0.1:{server.server_port}"
threading.Thread(target=server.serve_forever, daemon=True).start()
print(json.dumps(f"{ORIGIN}/mcp"), flush=True)
sys.stdin.read()
