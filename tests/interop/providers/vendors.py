"""One server that stands in for every vendor, under their real names and a private CA.

It refuses to start unless its network namespace has only a loopback interface.
"""

import base64
import fcntl
import json
import re
import socket
import ssl
import struct
import subprocess
import tempfile
import threading
import time
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qsl, urlsplit

import replies
from botocore.auth import SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials
from google.auth import jwt
from replies import Json

HOSTS = [
    "acme.openai.azure.com",
    "acme.services.ai.azure.com",
    "aiplatform.eu.rep.googleapis.com",
    "aiplatform.googleapis.com",
    "api.deepseek.com",
    "api.openai.com",
    "bedrock-mantle.eu-west-1.api.aws",
    "bedrock-runtime.eu-west-1.amazonaws.com",
    "gateway.example",
    "login.microsoftonline.com",
    "oauth2.googleapis.com",
    "portal.sso.eu-west-1.amazonaws.com",
    "sts.eu-west-1.amazonaws.com",
    "us-east5-aiplatform.googleapis.com",
]
SET_INTERFACE_FLAGS, UP = 0x8914, 1
FAR_OFF = "2099-01-01T00:00:00Z"
ROLE_KEY = "ASIAMADEUPFORTHEROLE"


@dataclass
class Reply:
    content: bytes
    status: int = 200
    media_type: str = "application/json"


@dataclass
class Request:
    method: str
    url: str
    headers: dict[str, str]
    content: bytes

    @property
    def body(self) -> Json:
        return dict(json.loads(self.content))

    @property
    def signer(self) -> str | None:
        """The key, region and service of its AWS signature, if botocore gets the same one."""
        pattern = r"Credential=(\w+)/\d+/(.+?)/(.+?)/.*SignedHeaders=(.+?), ?Signature=(\w+)"
        if not (found := re.search(pattern, self.headers.get("authorization", ""))):
            return None
        key, region, service, names, signature = found.groups()
        signed = {name: self.headers[name] for name in names.split(";")}
        request = AWSRequest(self.method, self.url, signed, self.content)
        request.context["timestamp"] = self.headers["x-amz-date"]
        auth = SigV4Auth(Credentials(key, aws_secret(key)), service, region)
        text = auth.string_to_sign(request, auth.canonical_request(request))
        return f"{key} {region} {service}" if auth.signature(text, request) == signature else None


def aws_secret(key: str) -> str:
    return f"made-up-secret-of-{key}"


def aws_session(key: str) -> dict[str, str]:
    secrets = {"SecretAccessKey": aws_secret(key), "SessionToken": f"made-up-session-of-{key}"}
    return {"AccessKeyId": key, **secrets, "Expiration": FAR_OFF}


def as_json(value: object, status: int = 200) -> Reply:
    return Reply(json.dumps(value).encode(), status)


class Mock:
    def __init__(self) -> None:
        if [name for _, name in socket.if_nameindex()] != ["lo"]:
            raise SystemExit("run this through .ci/suites/interop-providers")
        with socket.socket() as control:
            fcntl.ioctl(control, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
        self.scratch = tempfile.TemporaryDirectory()
        self.folder = Path(self.scratch.name)
        (self.folder / "hosts").write_text(
            "".join(f"127.0.0.1 {it}\n" for it in ["localhost", *HOSTS])
        )
        subprocess.run(["mount", "--bind", self.folder / "hosts", "/etc/hosts"], check=True)
        self.turns: list[Request] = []
        self.tokens: list[Request] = []
        # These go out first, in place of a model's reply and of a token.
        self.faults: list[Reply] = []
        self.token_faults: list[Reply] = []
        self.token_lifetime = 3600
        self.ca, self.key, self.certificate = (self.folder / it for it in ["ca", "key", "cert"])
        self.certify()
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(self.certificate, self.key)
        for port in (80, 443):
            server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
            if port == 443:
                server.socket = tls.wrap_socket(server.socket, server_side=True)
            threading.Thread(target=server.serve_forever, daemon=True).start()

    def certify(self) -> None:
        def make(key: Path, certificate: Path, *more: str | Path) -> None:
            command = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes"]
            files: list[str | Path] = ["-keyout", key, "-out", certificate]
            subprocess.run([*command, *files, *more], check=True, capture_output=True)

        ca_key, names = self.folder / "ca-key", ",".join(f"DNS:{it}" for it in HOSTS)
        make(ca_key, self.ca, "-subj", "/CN=CA", "-addext", "keyUsage=keyCertSign")
        leaf = ["-addext", f"subjectAltName={names}", "-addext", "basicConstraints=CA:FALSE"]
        make(
            self.key, self.certificate, "-subj", "/CN=mock", "-CA", self.ca, "-CAkey", ca_key, *leaf
        )

    def answer(self, request: Request) -> Reply:
        path = urlsplit(request.url).path
        apis = {
            "/messages": replies.messages,
            ":streamRawPredict": replies.messages,
            "/invoke-with-response-stream": replies.messages,
            "/chat/completions": replies.chat,
            "/responses": replies.responses,
            ":streamGenerateContent": replies.gemini,
        }
        api = next((api for end, api in apis.items() if path.endswith(end)), None)
        if api is None:
            self.tokens.append(request)
            return self.token_faults.pop(0) if self.token_faults else self.sign_in(request, path)
        self.turns.append(request)
        if self.faults:
            return self.faults.pop(0)
        if path.endswith("-stream"):
            return Reply(
                replies.framed(api(request.body)), 200, "application/vnd.amazon.eventstream"
            )
        return Reply(replies.server_sent(api(request.body)), 200, "text/event-stream")

    def sign_in(self, request: Request, path: str) -> Reply:
        """Each token is named after what was shown for it, so that two clients' can be compared."""
        query = request.content.decode() or urlsplit(request.url).query
        form = request.body if query.startswith("{") else dict(parse_qsl(query))
        if path.endswith("openid-configuration"):
            root = request.url.split("/v2.0")[0]
            ends = {
                f"{it}_endpoint": f"{root}/oauth2/v2.0/token" for it in ["token", "authorization"]
            }
            return as_json(ends | {"issuer": f"{root}/v2.0"})
        if path.endswith("/token"):
            if "assertion" in form:
                claims = jwt.decode(form["assertion"], self.certificate.read_text())
                shown = [claims["iss"], claims["aud"], claims["scope"]]
            elif "login.microsoft" in request.url:
                proof = form.get("client_secret") or form["client_assertion"]
                shown = [path, form["grant_type"], form["client_id"], proof, form["scope"]]
            else:
                shown = [form.get(key) for key in ["client_id", "client_secret", "refresh_token"]]
            token = "made-up-" + base64.b32encode(json.dumps(shown).encode()).decode().strip("=")
            expiry = {"expires_in": self.token_lifetime, "token_type": "Bearer"}
            return as_json({"access_token": token, **expiry})
        if form.get("Action") == "AssumeRole" and request.signer:
            fields = "".join(f"<{key}>{it}</{key}>" for key, it in aws_session(ROLE_KEY).items())
            result = f"<AssumeRoleResult><Credentials>{fields}</Credentials></AssumeRoleResult>"
            return Reply(f"<AssumeRoleResponse>{result}</AssumeRoleResponse>".encode())
        if request.headers.get("x-amz-sso_bearer_token") == "made-up-sso":
            session = {key[0].lower() + key[1:]: it for key, it in aws_session("SSO").items()}
            return as_json(
                {"roleCredentials": session | {"expiration": int(time.time() + 3600) * 1000}}
            )
        if path == "/container":
            session = aws_session("CONTAINER")
            return as_json(session | {"Token": session["SessionToken"]})
        return as_json({"message": "nothing is here"}, 404)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self) -> None:
        content = self.rfile.read(int(self.headers.get("content-length", 0)))
        headers = {name.lower(): value for name, value in self.headers.items()}
        url = f"https://{headers['host']}{self.path}"
        reply = MOCK.answer(Request(self.command, url, headers, content))
        self.send_response(reply.status)
        self.send_header("content-type", reply.media_type)
        self.send_header("content-length", str(len(reply.content)))
        self.end_headers()
        self.wfile.write(reply.content)

    do_GET = do_POST

    def log_message(self, format: str, *args: object) -> None:
        pass


MOCK = Mock()
