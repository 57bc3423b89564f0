"""An HTTP handler for canaryq that verifies each job's signature, and returns a result.

    export CANARYQ_HANDLER_SECRET=whsec_$(openssl rand -base64 32)
    python3 handler.py 8000 &
    CANARYQ_HANDLER_URL=http://127.0.0.1:8000 canaryq worker
"""

import base64
import hmac
import json
import os
import sys
import time
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import TypedDict

KEY = base64.b64decode(os.environ["CANARYQ_HANDLER_SECRET"].removeprefix("whsec_"))
OLDEST_SECONDS = 300  # Older requests may be replays.


class Person(TypedDict):
    name: str


class Job(TypedDict):
    id: str
    kind: str
    attempt: int
    payload: Person


def is_signed(headers: Message, body: bytes) -> bool:
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - int(timestamp)) > OLDEST_SECONDS:
        return False
    signed = f"{headers.get('webhook-id')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256"))
    offered = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(expected, signature) for signature in offered)


def run(job: Job) -> tuple[int, dict[str, str]]:
    """Returns the status and the result: 2xx is done, 422 is dead, and the rest is retried."""
    if job["kind"] != "greet":
        return 422, {"error": "unknown kind"}
    name = job["payload"]["name"]
    print(f"job {job['id']}: hello, {name!r}", flush=True)
    return 200, {"greeting": f"hello, {name}"}


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # So that connections are reused.
    disable_nagle_algorithm = True  # Or the body would wait for the headers to be acknowledged.

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        status, result = run(json.loads(body)) if is_signed(self.headers, body) else (401, {"error": "bad signature"})
        reply = json.dumps(result).encode()
        self.send_response(status)
        self.send_header("content-type", "application/json")
        self.send_header("content-length", str(len(reply)))
        self.end_headers()
        self.wfile.write(reply)


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # A worker sends up to CANARYQ_CONCURRENCY jobs at once.


if __name__ == "__main__":
    server = Server(("127.0.0.1", int(sys.argv[1])), Handler)
    print("listening", flush=True)
    server.serve_forever()
