"""Enqueues a job for handler.py through the HTTP API, and waits for its result.

    export CANARYQ_API_URL=http://127.0.0.1:9470 CANARYQ_PRODUCER_TOKEN=...
    python3 client.py Ada
"""

import json
import os
import sys
import uuid
from typing import Literal, TypedDict, cast
from urllib.error import HTTPError
from urllib.request import Request, urlopen

URL = os.environ.get("CANARYQ_API_URL", "http://127.0.0.1:9470")
TOKEN = os.environ.get("CANARYQ_PRODUCER_TOKEN") or os.environ["CANARYQ_ADMIN_TOKEN"]
QUEUE = os.environ.get("CANARYQ_QUEUE", "default")


class Greeting(TypedDict):
    greeting: str


class Job(TypedDict, total=False):
    id: str
    state: Literal["waiting", "scheduled", "ready", "running", "done", "dead", "cancelled"]
    result: Greeting


def send(request: Request) -> Job:
    request.add_header("Authorization", f"Bearer {TOKEN}")
    try:
        with urlopen(request, timeout=60) as reply:
            return cast(Job, json.load(reply))
    except HTTPError as refusal:
        raise RuntimeError(f"canaryq answered {refusal.code}: {refusal.read().decode()}") from None


def enqueue(kind: str, payload: dict[str, str], key: str) -> str:
    """Returns the job's id. With the same key, it is safe to call again after a timeout."""
    body = json.dumps({"kind": kind, "payload": payload, "queue": QUEUE}).encode()
    return send(Request(f"{URL}/v1/jobs", body, {"Content-Type": "application/json", "Idempotency-Key": key}))["id"]


def wait(job_id: str) -> Job:
    while True:
        job = send(Request(f"{URL}/v1/jobs/{job_id}?wait=30s"))
        if job["state"] in ("done", "dead", "cancelled"):
            return job


if __name__ == "__main__":
    finished = wait(enqueue("greet", {"name": sys.argv[1]}, key=str(uuid.uuid4())))
    if finished["state"] != "done":
        sys.exit(f"job {finished['id']} is {finished['state']}")
    print(f"job {finished['id']} is done: {finished['result']['greeting']}")
