"""A server on this machine with as much of Google Cloud Storage's JSON API as our libraries use."""

import base64
import contextlib
import email
import http.server
import itertools
import json
import re
import threading
from urllib.parse import parse_qsl, unquote, urlsplit

import google_crc32c


class Bucket(http.server.ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), Handler)
        self.objects, self.sessions, self.uploads = {}, {}, []
        self.generations, self.lock = itertools.count(1), threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"
        # These point each client here, and keep it from looking for credentials elsewhere.
        self.environment = {
            "STORAGE_EMULATOR_HOST": self.url,
            "TENSORSTORE_GCS_HTTP_URL": self.url,
            "GOOGLE_AUTH_TOKEN_FOR_TESTING": "none",
            "FSSPEC_GCS": '{"token": "anon"}',
            "GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT": "false",
            "NO_GCE_CHECK": "true",
            "GCE_METADATA_HOST": self.url.removeprefix("http://"),
            "GCE_METADATA_IP": self.url.removeprefix("http://"),
            "GCE_METADATA_ROOT": self.url.removeprefix("http://"),
        }

    def put(self, name, data):
        self.objects[name] = data, str(next(self.generations))
        self.uploads.append((name, len(data)))
        return self.about(name)

    def about(self, name):
        data, generation = self.objects[name]
        checksum = base64.b64encode(google_crc32c.Checksum(data).digest()).decode()
        times = dict.fromkeys(("updated", "timeCreated"), "2020-01-01T00:00:00.000Z")
        ids = {"name": name, "bucket": "bucket", "generation": generation, "metageneration": "1"}
        return ids | times | {"kind": "storage#object", "size": str(len(data)), "crc32c": checksum}


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version, disable_nagle_algorithm = "HTTP/1.1", True

    def handle_any(self):
        url = urlsplit(self.path)
        self.query = dict(parse_qsl(url.query))
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        with self.server.lock:
            status, content, *headers = self.answer(url.path)
        content = content if isinstance(content, bytes) else json.dumps(content).encode()
        self.send_response(status)
        usual = {"Content-Type": "application/json", "Content-Length": len(content)}
        for header in (usual | dict(*headers)).items():
            self.send_header(*header)
        self.end_headers()
        self.wfile.write(content)

    do_GET = do_POST = do_PUT = do_DELETE = handle_any

    def log_message(self, *_):
        pass

    def answer(self, path):
        objects, missing = self.server.objects, (404, {"error": {"message": "No such object"}})
        if path.startswith("/batch"):
            names = re.findall(r"DELETE \S*/o/([^\s?]+)", self.body.decode())
            parts = [self.deleted(number, unquote(name)) for number, name in enumerate(names, 1)]
            kind = {"Content-Type": "multipart/mixed; boundary=part"}
            return 200, ("".join(parts) + "--part--").encode(), kind
        if path.startswith("/upload"):
            return self.upload()
        if path.rstrip("/").endswith("/o"):
            return 200, self.listing()
        if "/o/" not in path:
            return (200, {"name": "bucket"}) if "/b/bucket" in path else missing
        name = unquote(path.split("/o/", 1)[1])
        if name not in objects:
            return missing
        data, generation = objects[name]
        if self.command == "DELETE":
            del objects[name]
            return 204, b""
        if self.query.get("ifGenerationNotMatch") == generation:
            return 304, b""
        if self.query.get("alt") != "media":
            return 200, self.server.about(name)
        headers = {"x-goog-generation": generation}
        if not (span := re.match(r"bytes=(\d*)-(\d*)", self.headers.get("Range", ""))):
            return 200, data, headers
        start = int(span[1]) if span[1] else len(data) - int(span[2])
        part = data[start : int(span[2]) + 1 if span[1] and span[2] else None]
        where = f"bytes {start}-{start + len(part) - 1}/{len(data)}"
        return (206, part, headers | {"Content-Range": where}) if part else (416, b"")

    def deleted(self, number, name):
        status = "204 No Content" if self.server.objects.pop(name, None) else "404 Not Found"
        head = f"Content-Type: application/http\r\nContent-ID: <response-{number}>"
        return f"--part\r\n{head}\r\n\r\nHTTP/1.1 {status}\r\n\r\n"

    def listing(self):
        prefix, delimiter = self.query.get("prefix", ""), self.query.get("delimiter")
        rests = [name[len(prefix) :] for name in self.server.objects if name.startswith(prefix)]
        folders = {rest[: rest.index("/") + 1] for rest in rests if delimiter and "/" in rest}
        leaves = sorted(rest for rest in rests if not (delimiter and "/" in rest))
        items = [self.server.about(prefix + rest) for rest in leaves]
        prefixes = sorted(prefix + folder for folder in folders)
        return {"kind": "storage#objects", "items": items, "prefixes": prefixes}

    def upload(self):
        server, kind = self.server, self.query.get("uploadType")
        name, data = self.query.get("name"), self.body
        if session := self.query.get("upload_id"):
            name, data = server.sessions[session]
            server.sessions[session] = name, (data := data + self.body)
            if self.headers["Content-Range"].endswith("*"):
                return 308, b"", {"Range": f"bytes=0-{len(data) - 1}"}
        elif kind == "resumable":
            server.sessions[session := str(len(server.sessions))] = json.loads(data)["name"], b""
            return 200, b"", {"Location": f"{server.url}/upload?upload_id={session}"}
        elif kind == "multipart":
            head = f"Content-Type: {self.headers['Content-Type']}\r\n\r\n".encode()
            about, content = email.message_from_bytes(head + data).get_payload()
            name, data = json.loads(about.get_payload())["name"], content.get_payload(decode=True)
        current = server.objects.get(name, (b"", "0"))[1]
        if self.query.get("ifGenerationMatch", current) != current:
            return 412, {}
        return 200, server.put(name, data)


@contextlib.contextmanager
def serving():
    with Bucket() as bucket:
        threading.Thread(target=bucket.serve_forever, daemon=True).start()
        yield bucket
        bucket.shutdown()
