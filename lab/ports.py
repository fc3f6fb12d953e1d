"""Find free ports and read pages on loopback. These functions run on any host, through Host.call."""
import random
import socket
from contextlib import ExitStack

# Below the ephemeral range, so that no outgoing connection takes one in the meantime.
FIRST, LAST = 10000, 32000


def free_run(address: str, count: int) -> int:
    """The first of `count` free ports in a row."""
    family = socket.AF_INET6 if ":" in address else socket.AF_INET
    for first in random.sample(range(FIRST, LAST), 20):
        try:
            with ExitStack() as sockets:
                for port in range(first, first + count):
                    sockets.enter_context(socket.socket(family)).bind((address, port))
            return first
        except OSError as error:
            refusal = error
    raise refusal


def http_get(port: int, path: str) -> str:
    """The body of a page on this host's loopback. urllib takes seconds to load on an emulated host."""
    with socket.create_connection(("127.0.0.1", port), timeout=30) as connection:
        connection.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
        head, _, body = connection.makefile("rb").read().decode().partition("\r\n\r\n")
    assert head.split()[1] == "200", head
    return body
