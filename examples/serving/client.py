"""Sends batches of prompts to the server, and prints their latencies in perf-gate's own format."""

import argparse
import json
import time
from http.client import HTTPConnection

REQUESTS = 15


def post(port: int, path: str, body: object) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    response.read()
    if response.status != 200:
        raise SystemExit(f"{path} answered {response.status}")


def latency(port: int, request: int, batch: int) -> float:
    start = time.perf_counter()
    post(port, "/complete", [f"prompt {request} {index}" for index in range(batch)])
    return time.perf_counter() - start


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--port", type=int, required=True)
    parser.add_argument("--batch", type=int, default=1)
    parser.add_argument("--reset", action="store_true", help="empty the server's cache, and measure nothing")
    args = parser.parse_args()
    if args.reset:
        post(args.port, "/reset", None)
    else:
        samples = [latency(args.port, request, args.batch) for request in range(REQUESTS)]
        print(json.dumps({"metric": "latency", "unit": "s", "samples": samples}))
