"""The web site at every name. Any path that has no page of its own describes the request."""

import asyncio
import base64
import gzip
import hashlib
import json
import os
import re
from urllib.parse import parse_qsl

from botocore.auth import S3SigV4Auth, SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from . import models

KEY = "sk-live/Zq81+real=0042-value"
AWS = ("AKIDREAL", "aws/Secret+Key00", "a-session-token")


class Site:
    def __init__(self, folder, note):
        self.folder, self.note = folder, note
        self.tokens, self.refresh_tokens = set(), {"refresh-0"}

    async def __call__(self, scope, receive, send):
        if scope["type"] == "websocket":
            await self.websocket(scope, receive, send)
        elif scope["type"] == "http":
            call = Call(scope, receive, send)
            await call.read()
            self.note("http", **call.description)
            if call.headers.get("host") in models.MODEL_HOSTS:
                await models.answer(call, KEY)
                return
            page = getattr(self, f"page_{scope['path'].split('/')[1].partition('.')[0]}", None)
            await (page(call) if page else call.answer(json.dumps(call.description)))

    async def websocket(self, scope, receive, send):
        await receive()
        self.note(
            "websocket", headers=(headers := {k.decode(): v.decode() for k, v in scope["headers"]})
        )
        if headers["host"] in models.MODEL_HOSTS:
            await models.converse(headers, receive, send, KEY)
            return
        await send({"type": "websocket.accept"})
        while (message := await receive())["type"] == "websocket.receive":
            text = message["text"].replace("KEY", KEY)
            await send({"type": "websocket.send", "text": text})

    async def page_guarded(self, call):
        is_known = KEY in (
            call.bearer,
            call.password,
            call.headers.get("x-api-key"),
            call.query.get("key"),
        )
        await call.answer("welcome" if is_known else "no", 200 if is_known else 401)

    async def page_status(self, call):
        """The key says how it is to be answered."""
        await call.answer(call.description["sha256"], int(call.bearer.rpartition("-")[2]))

    async def page_redirect(self, call):
        place = f"{call.query['to']}?{call.description['query']}"
        await call.answer("", 302, location=place)

    async def page_gzip(self, call):
        text = gzip.compress((json.dumps(call.description) * 2000).encode())
        await call.answer(text, **{"content-encoding": call.query.get("as", "gzip")})

    async def page_dribble(self, call):
        await call.start(200, **{"x-echo": call.bearer})
        for piece in ("<", call.bearer[:2], call.bearer[2:9], call.bearer[9:], ">"):
            await call.more(piece)
            await asyncio.sleep(0.05)
        await call.more("", last=True)

    async def page_events(self, call):
        await call.start(200, **{"content-type": "text/event-stream"})
        for number in range(6000):
            await call.more(f"data: {number}\n\n")
            if (await asyncio.wait([call.leaving], timeout=0.05))[0]:
                return

    async def page_bytes(self, call):
        await call.start(200)
        for _ in range(int(call.query["mib"]) * 16):
            await call.more(bytes(range(256)) * 256)
        await call.more("", last=True)

    async def page_repo(self, call):
        if call.password != KEY:
            await call.answer("", 401, **{"www-authenticate": 'Basic realm="git"'})
            return
        env = {
            "GIT_PROJECT_ROOT": str(self.folder),
            "GIT_HTTP_EXPORT_ALL": "1",
            "REMOTE_USER": "me",
        }
        env |= {"PATH_INFO": call.scope["path"], "QUERY_STRING": call.description["query"]}
        env |= {"REQUEST_METHOD": call.scope["method"], "PATH": os.environ["PATH"]}
        env["CONTENT_TYPE"] = call.headers.get("content-type", "")
        git = await asyncio.create_subprocess_exec(
            "git", "http-backend", env=env, stdin=-1, stdout=-1
        )
        head, _, body = (await git.communicate(call.body))[0].partition(b"\r\n\r\n")
        kind = re.search(rb"Content-Type: (\S+)", head)[1].decode()
        await call.answer(body, **{"content-type": kind})

    async def page_aws(self, call):
        """botocore says what the signature should have been."""
        given = re.search(r"=(\w+)/\d+/([\w-]+)/(\w+)/.*Headers=(.*), Sig.*=(\w+)", call.bearer)
        headers = {name: call.headers[name] for name in given[4].split(";")}
        url = f"https://{headers['host']}{call.description['path']}?{call.description['query']}"
        request = AWSRequest(call.scope["method"], url, headers, call.body)
        request.context["timestamp"] = headers["x-amz-date"]
        kind = S3SigV4Auth if given[3] == "s3" else SigV4Auth
        signer = kind(Credentials(*AWS), given[3], given[2])
        wanted = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        is_right = (given[1], given[5], headers["x-amz-security-token"]) == (AWS[0], wanted, AWS[2])
        await call.answer("signed" if is_right else "forged", 200 if is_right else 403)

    async def page_token(self, call):
        form, serial = dict(parse_qsl(call.body.decode())), os.urandom(6).hex()
        answer = {"access_token": f"access-{serial}", "expires_in": float(call.query["life"])}
        if form.get("refresh_token") in self.refresh_tokens:
            self.refresh_tokens ^= {form["refresh_token"], f"refresh-{serial}"}
            answer["refresh_token"] = f"refresh-{serial}"
        elif form["grant_type"] != "client_credentials" or form.get("client_secret") != KEY:
            await call.answer(json.dumps({"error": "invalid_client", "got": form}), 401)
            return
        self.tokens.add(answer["access_token"])
        await call.answer(json.dumps(answer))

    async def page_oauth(self, call):
        await call.answer(call.bearer, 200 if call.bearer in self.tokens else 401)
        if "revoke" in call.query:
            self.tokens.clear()

    async def page_rewrite(self, call):
        kind = {"content-type": "application/vnd.cloche.rewrite+json"}
        await call.answer(call.headers["x-wanted"], **kind)


class Call:
    def __init__(self, scope, receive, send):
        self.scope, self.receive, self.send = scope, receive, send
        self.headers = {name.decode(): value.decode() for name, value in scope["headers"]}
        self.query = dict(parse_qsl(scope["query_string"].decode()))
        scheme, _, self.bearer = self.headers.get("authorization", "").partition(" ")
        pair = base64.b64decode(self.bearer).decode() if scheme == "Basic" else ""
        self.password = pair.partition(":")[2]

    async def read(self):
        self.body, scope = bytearray(), self.scope
        while (message := await self.receive())["type"] == "http.request":
            self.body += message["body"]
            if not message["more_body"]:
                break
        self.body = bytes(self.body)
        self.description = {
            "method": scope["method"],
            "path": scope["raw_path"].decode(),
            "query": scope["query_string"].decode(),
            "version": scope["http_version"],
            "headers": self.headers,
            "at": scope["server"][0],
            "peer": scope["client"][0],
            "sha256": hashlib.sha256(self.body).hexdigest(),
        }

    async def start(self, status, **headers):
        self.leaving = asyncio.ensure_future(self.receive())
        pairs = [(name.encode(), value.encode()) for name, value in headers.items()]
        await self.send({"type": "http.response.start", "status": status, "headers": pairs})

    async def more(self, data, last=False):
        body = data.encode() if isinstance(data, str) else data
        await self.send({"type": "http.response.body", "body": body, "more_body": not last})

    async def answer(self, data, status=200, **headers):
        await self.start(status, **headers, **{"content-length": str(len(data))})
        await self.more(data, last=True)
