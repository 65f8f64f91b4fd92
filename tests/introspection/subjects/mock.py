"""A chat endpoint on loopback that does whatever a test tells it to."""

import json
import threading
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def completion(content, finish="stop", **message):
    choice = {"message": {"role": "assistant", "content": content, **message}, "finish_reason": finish}
    return {"choices": [choice], "usage": {"prompt_tokens": 11, "completion_tokens": 3}}


def echo(body):
    return completion(body["messages"][-1]["content"].upper())


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["content-length"])))
        with server.lock:
            server.bodies.append(body)
            server.headers.append({name.lower(): value for name, value in self.headers.items()})
            server.busy += 1
            server.busiest = max(server.busiest, server.busy)
        found = server.respond(body)
        with server.lock:
            server.busy -= 1
        status, content, headers = (*found, {})[:3] if isinstance(found, tuple) else (200, found, {})
        data = (content if isinstance(content, str) else json.dumps(content)).encode()
        with suppress(ConnectionError):
            self.send_response(status)
            usual = {"content-type": "application/json", "content-length": len(data), "retry-after-ms": 1}
            for name, value in (usual | headers).items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(data)

    def log_message(self, *args):
        pass


class _Server(ThreadingHTTPServer):
    request_queue_size = 64


@contextmanager
def serving(respond=echo):
    """`respond` takes a request's body. It gives the reply's, or a status, a body and any headers."""
    with _Server(("127.0.0.1", 0), _Handler) as server:
        vars(server).update(respond=respond, bodies=[], headers=[], busy=0, busiest=0, lock=threading.Lock())
        server.url = f"http://127.0.0.1:{server.server_port}/v1"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield server
        finally:
            server.shutdown()
