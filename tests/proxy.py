"""A TCP proxy on loopback that delays requests and injects faults."""

import contextlib
import fcntl
import os
import re
import socket
import struct
import threading
import time

HOST = "127.0.0.1"
CHUNK = 1 << 20


class Proxy:
    """A request is whatever a client sends first, or after the server has spoken.

    `fault(request)` returns None or what is to happen to it: "reset", "cut" (the reply ends early),
    "short" (an HTTP body is shorter, and says so), "alter" (a bit flips), or an HTTP status.
    """

    def __init__(self, port, delay=0.0, rewrite=None):
        self.target, self.delay, self.rewrite = port, delay, rewrite
        self.fault = lambda request: None
        self.requests, self.faults, self.port = [], [], 0
        self._sockets = set()
        self.start()

    def start(self):
        listener = socket.create_server((HOST, self.port), backlog=256)
        self.port = listener.getsockname()[1]
        self._listener, self._accepting = listener, self._spawn(self._accept, listener)

    def stop(self):
        self._close(self._listener)
        self._accepting.join()  # or a connection that it is just making would stay
        for each in list(self._sockets):
            self._close(each)

    def _close(self, *sockets):
        for each in sockets:
            self._sockets.discard(each)
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
            each.close()

    def _spawn(self, work, *sockets):
        def run():
            with contextlib.suppress(OSError):
                work(*sockets)
            self._close(*(each for each in sockets if isinstance(each, socket.socket)))

        thread = threading.Thread(target=run, daemon=True)
        thread.start()
        return thread

    def _accept(self, listener):
        while True:
            client, server = listener.accept()[0], socket.create_connection((HOST, self.target))
            self._sockets |= {client, server}
            for each in (client, server):
                each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            turn = {"answered": True, "fault": None, "over": threading.Event()}
            self._spawn(self._ask, client, server, turn)
            self._spawn(self._answer, client, server, turn)

    def _ask(self, client, server, turn):
        while data := client.recv(CHUNK):
            if turn["answered"] or self.rewrite:  # HDFS's calls do not wait for one another
                fault = self.fault(data)
                self.requests.append(data[:600])
                turn.update(answered=False, fault=fault)
                if fault == "reset" or isinstance(fault, int):
                    self.faults.append(fault)
                    return self._refuse(client, fault)
                if self.delay and self.rewrite:
                    threading.Timer(self.delay, _send_if_open, (server, data)).start()
                    continue
                time.sleep(self.delay)
            server.sendall(data)
        server.shutdown(socket.SHUT_WR)  # HDFS's writer stops sending, but still awaits its answers
        return turn["over"].wait()

    def _refuse(self, client, fault):
        if fault == "reset":
            client.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            client.close()
        else:
            client.sendall(
                b"HTTP/1.1 %d Oh\r\nContent-Length: 0\r\nConnection: close\r\n\r\n" % fault
            )

    def _answer(self, client, server, turn):
        out, into = os.pipe()
        with open(out, "rb", 0), open(into, "wb", 0), contextlib.ExitStack() as stack:
            stack.callback(turn["over"].set)
            with contextlib.suppress(OSError):
                fcntl.fcntl(into, fcntl.F_SETPIPE_SZ, CHUNK)
            while server.recv(1, socket.MSG_PEEK):
                turn["answered"] = True
                if fault := turn["fault"]:
                    turn["fault"] = None
                    if not self._spoil(client, server, fault):
                        return
                elif self.rewrite:
                    client.sendall(server.recv(CHUNK).replace(*self.rewrite))
                else:  # without a copy, so that the proxy takes little from a benchmark
                    left = os.splice(server.fileno(), into, CHUNK)
                    while left:
                        left -= os.splice(out, client.fileno(), left)

    def _spoil(self, client, server, fault):
        """Pass on a reply with `fault` in it. Returns whether the connection goes on."""
        reply, start = bytearray(server.recv(CHUNK)), 0
        if reply.startswith(b"HTTP/"):
            start = reply.index(b"\r\n\r\n") + 4
            length = re.search(rb"Content-Length: (\d+)", reply[:start])
            while (
                length and len(reply) < start + int(length[1]) and reply.startswith(b"HTTP/1.1 206")
            ):
                reply += server.recv(CHUNK)
        else:
            time.sleep(0.05)
            with contextlib.suppress(BlockingIOError):
                reply += server.recv(CHUNK, socket.MSG_DONTWAIT)
        middle = (start + len(reply)) // 2
        if len(reply) - start < (2 if start else 200):  # no body to speak of
            client.sendall(reply)
            return True
        self.faults.append(fault)
        if fault == "alter":
            reply[middle] ^= 1 << len(self.faults) % 8
        elif fault == "short":
            head = re.sub(
                rb"Content-Length: \d+", b"Content-Length: %d" % (middle - start), reply[:start]
            )
            reply = head + reply[start:middle]
        client.sendall(reply[:middle] if fault == "cut" else reply)
        return fault != "cut"


def _send_if_open(server, data):
    with contextlib.suppress(OSError):
        server.sendall(data)


class HdfsProxy:
    """The name node tells clients where the data node is, so its replies get the proxy's port."""

    def __init__(self, name_port, data_port, delay=0.0):
        self.data = Proxy(data_port, delay)
        self.names = Proxy(name_port, delay, (_port_field(data_port), _port_field(self.data.port)))
        self.port = self.names.port

    def start(self):
        self.data.start()
        self.names.start()

    def stop(self):
        self.names.stop()
        self.data.stop()


def _port_field(port):
    """Protobuf's field 4, as three bytes of varint."""
    assert port >= 1 << 14
    return bytes([0x20, port & 0x7F | 0x80, port >> 7 & 0x7F | 0x80, port >> 14])
