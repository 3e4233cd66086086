"""A small Python runtime for Fission, which behaves like Fission's own wherever a rollout can tell.

- It loads a function when Fission's fetcher asks it to. Code that raises gives 500, and the fetcher may try again.
- Loading only looks the entry point up, so one that cannot be called fails with each request.
- It answers /healthz itself, loaded or not, and hands every other path to the function.
- After a crash it loads the same function again, unasked.
- The function finds the path, the query, the body and the headers in `flask.request`. If it yields, its answer is a stream.

With the argument "broken", no code loads. With "lazy", it behaves like Fission's dotnet8 and PHP runtimes: it reports
success at once, and loads the code when that is called.

For the tests, a request takes as long as its header X-Take-Seconds says. An answer says in X-Earlier-Requests how many
requests the router had sent to this process before, and in X-Function which version of which Function was called.
"""

import importlib
import importlib.machinery
import itertools
import json
import os
import signal
import sys
import threading
import time
import traceback
import types
import urllib.parse
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

# This is on a volume of the pod, and so outlasts the container.
REMEMBERED = "/userfunc/state.json"

request = threading.local()
sys.modules["flask"] = types.SimpleNamespace(request=request)
routed = itertools.count()
find_function = None


def load(path, entrypoint):
    print("loading", path)
    if "broken" in sys.argv:
        raise ImportError("this image lacks a library")
    module_name, _, name = (entrypoint or "main").rpartition(".")
    if os.path.isdir(path):
        sys.path.append(path)
        module = importlib.import_module(module_name or "main")
    else:
        module = importlib.machinery.SourceFileLoader("main", path).load_module()
    return getattr(module, name)


def specialize(path, entrypoint):
    global find_function
    if "lazy" in sys.argv:
        find_function = lambda: load(path, entrypoint)
        return
    function = load(path, entrypoint)
    find_function = lambda: function
    with open(REMEMBERED, "w") as file:
        json.dump([path, entrypoint], file)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one packet for an answer

    def serve(self):
        name = self.headers.get("X-Fission-Function-Name")
        earlier = next(routed) if name else None
        try:
            status, answer = self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except Exception:
            traceback.print_exc()
            status, answer = 500, "Internal Server Error"
        if isinstance(answer, types.GeneratorType):
            return self.stream(status, answer)
        body = (answer if isinstance(answer, str) else json.dumps(answer) + "\n").encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        if name:
            self.send_header("X-Earlier-Requests", str(earlier))
            self.send_header("X-Function", f"{name}@{self.headers['X-Fission-Function-ResourceVersion']}")
        self.end_headers()
        self.wfile.write(body)

    def stream(self, status, parts):
        self.send_response(status)
        self.send_header("Connection", "close")
        self.end_headers()
        for part in parts:
            self.wfile.write(part.encode())
            self.wfile.flush()

    def answer(self, body):
        path, _, query = self.path.partition("?")
        if (self.command, path) == ("GET", "/healthz"):
            return 200, ""
        if (self.command, path) == ("POST", "/v2/specialize"):
            wanted = json.loads(body)
            specialize(wanted["filepath"], wanted["functionName"])
            return 200, ""
        if (self.command, path) == ("POST", "/specialize"):
            specialize("/userfunc/user", "main")
            return 200, ""
        if find_function is None:
            return 500, "no function is loaded"
        print("the handler runs")
        time.sleep(float(self.headers.get("X-Take-Seconds", 0)))
        request.method, request.path, request.headers = self.command, path, self.headers
        request.data = body
        request.args = dict(urllib.parse.parse_qsl(query))
        answer = find_function()()
        return (answer[1], answer[0]) if isinstance(answer, tuple) else (200, answer)

    def log_message(self, *_):
        pass

    do_GET = do_POST = do_PUT = do_DELETE = serve


def stop(*_):
    """A container that is asked to stop comes back unloaded."""
    if os.path.exists(REMEMBERED):
        os.remove(REMEMBERED)
    os._exit(1)


signal.signal(signal.SIGTERM, stop)
if os.path.exists(REMEMBERED):
    with open(REMEMBERED) as file:
        remembered = json.load(file)
    specialize(*remembered)
ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("", 8888), Handler).serve_forever()
