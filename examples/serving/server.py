"""A small inference server. A model is a number of layers, each of which hashes the state of a request."""

import argparse
import hashlib
import json
from http.server import BaseHTTPRequestHandler, HTTPServer

LAYERS = {"small": 1000, "large": 3000}


class Engine:
    """It remembers each prompt that it has seen, as a real engine's prefix cache does."""

    def __init__(self, model: str) -> None:
        self.layers = LAYERS[model]
        self.cache: dict[str, str] = {}

    def complete(self, prompt: str) -> str:
        if prompt not in self.cache:
            state = prompt.encode()
            for _ in range(self.layers):
                state = hashlib.sha256(state).digest()
            self.cache[prompt] = state.hex()
        return self.cache[prompt]


def serve(engine: Engine, port: int) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            self.answer("ready")

        def do_POST(self) -> None:
            if self.path == "/reset":
                engine.cache.clear()
                self.answer("reset")
            else:
                prompts = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
                self.answer([engine.complete(prompt) for prompt in prompts])

        def answer(self, value: object) -> None:
            self.send_response(200)
            self.end_headers()
            self.wfile.write(json.dumps(value).encode())

    HTTPServer(("127.0.0.1", port), Handler).serve_forever()


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("model", choices=LAYERS)
    parser.add_argument("--port", type=int, required=True)
    args = parser.parse_args()
    serve(Engine(args.model), args.port)
