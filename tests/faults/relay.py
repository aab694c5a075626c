"""A network between the store and a test's Redis, which can be slow or lose a reply."""

import contextlib
import socket
import threading
import time


class Relay:
    def __init__(self, port):
        self.delay = 0
        self.cut_next_reply = False
        self._target = ("127.0.0.1", port)
        self._listener = socket.create_server(("127.0.0.1", 0))
        self._sockets = [self._listener]
        self.url = f"redis://127.0.0.1:{self._listener.getsockname()[1]}/0"

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *exception):
        self._hang_up(*self._sockets)
        for each in self._sockets:
            each.close()

    def _accept(self):
        with contextlib.suppress(OSError):
            while True:
                near, far = self._listener.accept()[0], socket.create_connection(self._target)
                self._sockets += near, far
                threading.Thread(target=self._carry, args=(near, far, False), daemon=True).start()
                threading.Thread(target=self._carry, args=(far, near, True), daemon=True).start()

    def _carry(self, source, target, replies):
        with contextlib.suppress(OSError):
            while data := source.recv(65536):
                if replies and self.cut_next_reply:
                    self.cut_next_reply = False
                    break
                time.sleep(self.delay if replies else 0)
                target.sendall(data)
        self._hang_up(source, target)

    def _hang_up(self, *sockets):
        for each in sockets:
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
