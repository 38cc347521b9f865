"""Speaks to the attempt's proxy and resolver byte by byte. The egress tests import it in a sandbox."""

import os
import socket
import ssl

PROXY = ("127.0.0.1", int(os.environ["HTTPS_PROXY"].rsplit(":", 1)[1]))


def hello(name):
    """A TLS hello that names `name`, or with None no host."""
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname = False
    sent = ssl.MemoryBIO()
    try:
        context.wrap_bio(ssl.MemoryBIO(), sent, server_hostname=name).do_handshake()
    except ssl.SSLWantReadError:
        pass
    return sent.read()


def connect(target, more=b""):
    """Sends CONNECT and `more` in one write. Returns the socket and the answer's head."""
    tunnel = socket.create_connection(PROXY)
    tunnel.sendall(b"CONNECT %s HTTP/1.1\r\n\r\n%s" % (target.encode(), more))
    head = b""
    while not head.endswith(b"\r\n\r\n") and (byte := tunnel.recv(1)):
        head += byte
    return tunnel, head.decode()


def status(target):
    return connect(target)[1].split("\r\n")[0].removeprefix("HTTP/1.1 ")


def read_all(tunnel):
    received = bytearray()
    try:
        while chunk := tunnel.recv(1 << 16):
            received += chunk
    except ConnectionResetError:
        pass
    return bytes(received)


def ask_for_many(count):
    """Looks up `count` different names, a hundred at a time, and waits for every answer."""
    resolver = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    resolver.settimeout(60)
    resolver.connect(("127.0.0.53", 53))
    for start in range(0, count, 100):
        for number in range(start, start + 100):
            name = b"\x07n%06d\x07example\x04test\0" % number
            resolver.send(b"\0\1\1\0\0\1\0\0\0\0\0\0" + name + b"\0\1\0\1")
        for _ in range(100):
            resolver.recv(512)
