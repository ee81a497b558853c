"""A webhook on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

SECRET_PATH = "/services/T000/B000/0123456789abcdef"


class Receiver(ThreadingHTTPServer):
    def __init__(self, *statuses):
        """It answers with these, and then takes what comes."""
        super().__init__(("127.0.0.1", 0), _Handler)
        self.statuses, self.taken = list(statuses), []
        self.url = f"http://127.0.0.1:{self.server_port}{SECRET_PATH}"
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        status = self.server.statuses.pop(0) if self.server.statuses else 200
        if status == 200:
            self.server.taken.append(body)
        self.send_response(status)
        self.end_headers()

    def log_message(self, *_):
        pass
