"""A stand-in for a Schema Registry: the part of its REST API that serializers and readers use."""

import base64
import json
import re
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit


class StandInRegistry(ThreadingHTTPServer):
    """Set `outage` to an HTTP status to fail every request, and `login` to ask for one."""

    topic = "topic"

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), Handler)
        self.schemas, self.subjects, self.requests = [], {}, 0
        self.outage = self.login = None
        self.url = f"http{'s' if tls else ''}://127.0.0.1:{self.server_port}"
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def register(self, subject, schema):
        if schema.get("schemaType") == "AVRO":
            del schema["schemaType"]
        if schema not in self.schemas:
            self.schemas.append(schema)
        number = self.schemas.index(schema) + 1
        versions = self.subjects.setdefault(subject, [])
        if number not in versions:
            versions.append(number)
        place = {"subject": subject, "version": versions.index(number) + 1}
        return schema | place | {"id": number, "guid": str(uuid.UUID(int=number))}

    def answer(self, path, query, body):
        if (found := re.fullmatch(r"/subjects/([^/]+)(/versions)?", path)) and body:
            return 200, self.register(unquote(found[1]), body)
        if found := re.fullmatch(r"/subjects/([^/]+)/versions(?:/(\d+))?", path):
            if (subject := unquote(found[1])) not in self.subjects:
                return 404, {"error_code": 40401, "message": "Subject not found"}
            if found[2] is None:
                return 200, list(range(1, len(self.subjects[subject]) + 1))
            number = self.subjects[subject][int(found[2]) - 1]
            return 200, self.register(subject, self.schemas[number - 1]) | self.text(number, query)
        if (found := re.fullmatch(r"/schemas/ids/(\d+)", path)) and int(found[1]) < 2**31:
            return self.schema(int(found[1]), query)
        if found := re.fullmatch(r"/schemas/guids/([\w-]+)", path):
            return self.schema(uuid.UUID(found[1]).int, query)
        return 404, {"error_code": 404, "message": "HTTP 404 Not Found"}

    def schema(self, number, query):
        if not 0 < number <= len(self.schemas):
            return 404, {"error_code": 40403, "message": "Schema not found"}
        return 200, self.schemas[number - 1] | self.text(number, query)

    def text(self, number, query):
        """A real registry gives `.proto` source unless it is asked for the descriptor."""
        is_protobuf = self.schemas[number - 1].get("schemaType") == "PROTOBUF"
        if is_protobuf and query.get("format") != ["serialized"]:
            return {"schema": 'syntax = "proto3";'}
        return {}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        registry, url = self.server, urlsplit(self.path)
        registry.requests += 1
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        login = registry.login and "Basic " + base64.b64encode(registry.login.encode()).decode()
        if registry.outage:
            status, answer = registry.outage, {"message": "unavailable"}
        elif login and self.headers.get("Authorization") != login:
            status, answer = 401, {"error_code": 401, "message": "Unauthorized"}
        else:
            status, answer = registry.answer(url.path, parse_qs(url.query), json.loads(body or "0"))
        payload = json.dumps(answer).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    do_POST = do_GET  # noqa: N815

    def log_message(self, *_):
        pass
