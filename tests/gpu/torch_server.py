"""A PyTorch model behind HTTP, and its client.

torch_server.py serve PORT WIDTH    the file `layers` says how deep the model is
torch_server.py ask PORT BATCH      prints the latencies of some requests
"""

import json
import sys
import time
from http.client import HTTPConnection
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path


def serve(port: int, width: int) -> None:
    import torch

    layers = [torch.nn.Linear(width, width, device="cuda") for _ in range(int(Path("layers").read_text()))]
    model = torch.nn.Sequential(*layers)

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            with torch.inference_mode():
                model(torch.ones(int(self.path[1:]), width, device="cuda")).sum().item()
            self.send_response(200)
            self.end_headers()

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


def ask(port: int, batch: int) -> None:
    samples = []
    for _ in range(20):
        start = time.perf_counter()
        connection = HTTPConnection("127.0.0.1", port)
        connection.request("GET", f"/{batch}")
        assert connection.getresponse().status == 200
        samples.append(time.perf_counter() - start)
    print(json.dumps({"metric": "latency", "unit": "s", "samples": samples}))


if __name__ == "__main__":
    {"serve": serve, "ask": ask}[sys.argv[1]](int(sys.argv[2]), int(sys.argv[3]))
