"""A connector for Redis, which behaves like Fission's wherever a rollout can tell.

- It takes its settings once, from the variables that mqt-keda has written.
- It pops a message before it calls the function, and signs no call.
- It tries MAX_RETRIES more times unless the answer is a 2xx. Then the answer goes to one list, or the failure to another.

When it is asked to stop, it first finishes the message that it has.
"""

import json
import os
import signal
import socket
import urllib.error
import urllib.request

host, port = os.environ["ADDRESS"].split(":")
redis = socket.create_connection((host, int(port))).makefile("rwb")
stops = []
signal.signal(signal.SIGTERM, lambda *_: stops.append(True))


def read_reply():
    line = redis.readline()
    kind, size = line[:1], line[1:].strip()
    if kind == b"*":
        return [read_reply() for _ in range(int(size))]
    return redis.read(int(size) + 2)[:-2] if kind == b"$" else size


def command(*words):
    words = [word if isinstance(word, bytes) else word.encode() for word in words]
    redis.write(b"*%d\r\n" % len(words) + b"".join(b"$%d\r\n%s\r\n" % (len(word), word) for word in words))
    redis.flush()
    return read_reply()


def deliver(message):
    """Returns the variable that names a list, and what goes there."""
    for _ in range(1 + int(os.environ["MAX_RETRIES"])):
        request = urllib.request.Request(os.environ["HTTP_ENDPOINT"], message, {"Content-Type": os.environ["CONTENT_TYPE"]})
        try:
            with urllib.request.urlopen(request) as response:
                return "RESPONSE_TOPIC", response.read()
        except OSError as error:
            status = error.code if isinstance(error, urllib.error.HTTPError) else 0
    return "ERROR_TOPIC", json.dumps({"Message": message.decode(), "StatusCode": status})


while not stops:
    popped = command("BLPOP", os.environ["TOPIC"], "0.2")
    if popped:
        variable, outcome = deliver(popped[1])
        if os.environ.get(variable):
            command("RPUSH", os.environ[variable], outcome)
