"""A loopback relay in front of a test's database, which can go silent or lose an answer."""

import select
import socket
import socketserver
import threading
from contextlib import suppress
from urllib.parse import urlsplit


class Relay(socketserver.ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, url):
        super().__init__(("127.0.0.1", 0), None)
        parts = urlsplit(url)
        self.target = (parts.hostname, parts.port)
        address = f"{parts.netloc.rpartition('@')[0]}@127.0.0.1:{self.server_address[1]}"
        self.url = parts._replace(netloc=address, query="sslmode=disable").geturl()
        self.flowing = threading.Event()
        self.flowing.set()
        self.cut_at = None  # hang up once, in place of passing on (direction, these bytes)
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def __exit__(self, *_):
        self.flowing.set()
        self.shutdown()
        self.server_close()

    def finish_request(self, client, _):
        with suppress(OSError), socket.create_connection(self.target) as server:
            while True:
                source = select.select([client, server], [], [])[0][0]
                data = source.recv(1 << 16)
                self.flowing.wait()
                direction, sink = ("up", server) if source is client else ("down", client)
                if self.cut_at and self.cut_at[0] == direction and self.cut_at[1] in data:
                    self.cut_at = None
                    return
                if not data:
                    return
                sink.sendall(data)
