"""Files on loopback, as a web server gives them, and as much of Azure and GCS as a read needs."""

import email.utils
import json
import re
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlsplit

HOST = "127.0.0.1"


class FileServer(ThreadingHTTPServer):
    """It has one file, whatever the folder. `faults` are the statuses of its next replies."""

    def __init__(self, name):
        super().__init__((HOST, 0), _Handler)
        self.name, self.url = name, f"http://{HOST}:{self.server_port}"
        self.data, self.version, self.faults, self.sent = b"", 0, [], 0
        self.version_headers = ["ETag", "Last-Modified"]
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def put(self, data):
        self.data, self.version = data, self.version + 1

    def handle_error(self, request, address):
        if not isinstance(sys.exc_info()[1], ConnectionError):  # a client need not wait for a reply
            super().handle_error(request, address)

    def stop(self):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *arguments):
        pass

    def do_GET(self):
        server, url = self.server, urlsplit(self.path)
        if url.path.endswith("/o"):  # GCS's client lists while it asks for a file
            return self._reply(200, b"{}")
        if server.faults:
            status = server.faults.pop(0)
            return status and self._reply(status)  # with None, the connection just closes
        date = email.utils.formatdate(1e9 + server.version, usegmt=True)
        if "comp=list" in url.query:
            return self._azure_listing(date, parse_qs(url.query).get("prefix", [""])[0])
        if not unquote(url.path).endswith(f"/{server.name}"):
            return self._reply(404)
        if url.path.startswith("/storage/v1/"):
            fields = {"name": server.name, "size": len(server.data), "generation": server.version}
            return self._reply(200, json.dumps(fields).encode())
        known = {"ETag": f'"{server.version}"', "Last-Modified": date}
        headers = {name: known.get(name, str(server.version)) for name in server.version_headers}
        return self._file({"x-ms-blob-type": "BlockBlob", **headers})

    do_HEAD = do_GET

    def _file(self, headers):
        data, asked = self.server.data, self.headers["x-ms-range"] or self.headers["Range"]
        if not asked:
            return self._reply(200, data, headers)
        first, last = map(int, re.findall(r"\d+", asked))
        if first >= len(data):
            return self._reply(416)
        headers["Content-Range"] = f"bytes {first}-{min(last, len(data) - 1)}/{len(data)}"
        return self._reply(206, data[first : last + 1], headers)

    def _azure_listing(self, date, prefix):
        server = self.server
        blob = (
            f"<Blob><Name>{server.name}</Name><Properties><Last-Modified>{date}</Last-Modified>"
            f"<Etag>{server.version}</Etag><Content-Length>{len(server.data)}</Content-Length>"
            "<BlobType>BlockBlob</BlobType></Properties></Blob>"
        ) * server.name.startswith(prefix)
        listing = (
            f'<EnumerationResults ContainerName="box"><Blobs>{blob}</Blobs><NextMarker/>'
            "</EnumerationResults>"
        )
        self._reply(200, listing.encode(), {"Content-Type": "application/xml"})

    def _reply(self, status, body=b"", headers=()):
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)
            self.server.sent += len(body)
