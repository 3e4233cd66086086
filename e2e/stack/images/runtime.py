"""A small Python runtime for Fission.

It loads a function when Fission's fetcher asks it to, and then calls it for every request.
Like Fission's own Python runtime, it answers /healthz itself.
A request takes as long as its header X-Take-Seconds says. With the argument "broken", no code loads.
"""

import importlib
import importlib.machinery
import json
import os
import sys
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

function = None


def load(path, entrypoint):
    if "broken" in sys.argv:
        raise ImportError("this image lacks a library")
    module_name, _, name = (entrypoint or "main").rpartition(".")
    if os.path.isdir(path):
        sys.path.insert(0, path)
        module = importlib.import_module(module_name or "main")
    else:
        module = importlib.machinery.SourceFileLoader("main", path).load_module()
    return getattr(module, name)


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    wbufsize = -1  # one packet for an answer

    def serve(self):
        try:
            status, answer = self.answer(self.rfile.read(int(self.headers.get("Content-Length", 0))))
        except Exception:
            traceback.print_exc()
            status, answer = 500, "Internal Server Error"
        body = (answer if isinstance(answer, str) else json.dumps(answer) + "\n").encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def answer(self, body):
        global function
        if self.path == "/healthz":
            return 200, ""
        if function is None and self.path == "/v2/specialize":
            request = json.loads(body)
            function = load(request["filepath"], request["functionName"])
            return 200, ""
        if function is None and self.path == "/specialize":
            function = load("/userfunc/user", "main")
            return 200, ""
        if function is None:
            return 500, "no function is loaded"
        print("the handler runs")
        time.sleep(float(self.headers.get("X-Take-Seconds", 0)))
        return 200, function()

    def log_message(self, *_):
        pass

    do_GET = do_POST = do_PUT = do_DELETE = serve


ThreadingHTTPServer.request_queue_size = 128
ThreadingHTTPServer(("", 8888), Handler).serve_forever()
