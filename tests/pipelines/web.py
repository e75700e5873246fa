"""A web server on loopback, which serves a folder and takes files into it."""

import sys
import threading
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path


class Web(ThreadingHTTPServer):
    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), partial(_Handler, directory=folder))
        folder.mkdir()
        self.folder = folder
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.upload_began = threading.Event()
        self.takes_uploads = threading.Event()
        self.takes_uploads.set()

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.takes_uploads.set()
        self.shutdown()
        self.server_close()

    def handle_error(self, request, address):
        if not isinstance(sys.exception(), ConnectionError):  # callers hang up early, and some are killed
            super().handle_error(request, address)


class _Handler(SimpleHTTPRequestHandler):
    def do_PUT(self):
        body = b"".join(iter(self._chunk, b""))
        self.server.upload_began.set()
        self.server.takes_uploads.wait()
        path = Path(self.translate_path(self.path))
        if allowed := path.parent.is_dir():
            path.write_bytes(body)
        self.send_response(201 if allowed else 403)
        self.send_header("Content-Length", "0")
        self.end_headers()

    def _chunk(self):
        data = self.rfile.read(int(self.rfile.readline(), 16))
        self.rfile.readline()
        return data

    def log_message(self, *_):
        pass
