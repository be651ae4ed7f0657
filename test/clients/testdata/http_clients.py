"""Calls a service with one of Python's own clients, and prints each answer on a line."""

import http.client
import socket
import sys
import urllib.parse
import urllib.request
from collections.abc import Iterator

REQUESTS = 60


def with_urllib(url: str) -> Iterator[bytes]:
    """Opens a connection for each request, and obeys http_proxy."""
    for _ in range(REQUESTS):
        with urllib.request.urlopen(url) as response:
            yield response.read()


def with_keep_alive(url: str) -> Iterator[bytes]:
    """Posts on one connection. The head and the body go out in separate writes."""
    parts = urllib.parse.urlsplit(url)
    connection = http.client.HTTPConnection(parts.netloc)
    for _ in range(REQUESTS):
        connection.request("POST", parts.path, body=b"an order")
        yield connection.getresponse().read()


def with_half_close(url: str) -> Iterator[bytes]:
    """Sends a megabyte, says that it has finished, and reads to the end."""
    parts = urllib.parse.urlsplit(url)
    with socket.create_connection((parts.hostname, parts.port or 0)) as sock:
        sock.sendall(bytes(1_000_000))
        sock.shutdown(socket.SHUT_WR)
        yield sock.makefile("rb").read()


CLIENTS = {"urllib": with_urllib, "keep-alive": with_keep_alive, "half-close": with_half_close}

if __name__ == "__main__":
    for answer in CLIENTS[sys.argv[1]](sys.argv[2]):
        print(answer.decode())
