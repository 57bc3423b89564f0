"""An HTTP handler for canaryq that verifies each job's signature.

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
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

KEY = base64.b64decode(os.environ["CANARYQ_HANDLER_SECRET"].removeprefix("whsec_"))
OLDEST_SECONDS = 300  # Older requests may be replays.


def is_signed(headers, body):
    timestamp = headers.get("webhook-timestamp", "")
    if not timestamp.isdecimal() or abs(time.time() - int(timestamp)) > OLDEST_SECONDS:
        return False
    signed = f"{headers.get('webhook-id')}.{timestamp}.".encode() + body
    expected = b"v1," + base64.b64encode(hmac.digest(KEY, signed, "sha256"))
    offered = headers.get("webhook-signature", "").encode().split()
    return any(hmac.compare_digest(expected, signature) for signature in offered)


def run(job):
    """Returns the status: 2xx is done, 400 and 422 are dead, and the rest is retried."""
    if job["kind"] != "greet":
        return 422
    print(f"job {job['id']}: hello, {job['payload']['name']!r}", flush=True)
    return 204


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # So that connections are reused.

    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.send_response(run(json.loads(body)) if is_signed(self.headers, body) else 401)
        self.send_header("content-length", "0")
        self.end_headers()


class Server(ThreadingHTTPServer):
    request_queue_size = 128  # A worker sends up to CANARYQ_CONCURRENCY jobs at once.


if __name__ == "__main__":
    Server(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
