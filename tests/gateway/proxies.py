"""The shipped configurations, with nothing changed but their addresses, and a service to put behind them."""

import contextlib
import http.client
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from scripts.processes import ROOT
from tests.servers import Nginx, Server, free_port, program


def install(name, folder, addresses):
    source = ROOT / "gateways" / name
    for file in source.rglob("*.*"):
        text = file.read_text()
        for shipped, here in addresses.items():
            text = text.replace(shipped, here)
        target = folder / file.relative_to(source)
        target.parent.mkdir(exist_ok=True)
        target.write_text(text)


def backends(django_port, service_port):
    return {"127.0.0.1:8000": f"127.0.0.1:{django_port}", "127.0.0.1:9000": f"127.0.0.1:{service_port}"}


def nginx(*ports):
    server = Nginx("include example.conf;")
    install("nginx", server.folder, {"listen 80": f"listen 127.0.0.1:{server.port}", **backends(*ports)})
    return server


class Traefik(Server):
    def is_ready(self):
        # It listens before it has read its routes.
        return super().is_ready() and send(self, "/search/ready").status == 200


def traefik(*ports):
    server = Traefik([program("traefik"), "--configFile=traefik.yaml"])
    own = {'":80"': f'"127.0.0.1:{server.port}"', ":8099": f":{free_port()}"}
    install("traefik", server.folder, {**own, **backends(*ports)})
    return server


def send(server, target, method="GET", headers=(), body=None, source="127.0.0.1"):
    """Send the target as it is written, which requests would normalise."""
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=30, source_address=(source, 0))
    with contextlib.closing(connection):
        connection.request(method, target, body, dict(headers))
        response = connection.getresponse()
        response.body = response.read()
        return response


class Echo(BaseHTTPRequestHandler):
    def answer(self):
        self.server.seen.append(self.path)
        sent = self.rfile.read(int(self.headers.get("Content-Length", 0))).decode()
        body = json.dumps({"body": sent}).encode()
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        if self.path.endswith("/cached"):
            self.send_header("Cache-Control", "public, max-age=60")
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = answer  # noqa: N815

    def log_message(self, *args):
        pass


@contextlib.contextmanager
def echo_service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Echo) as server:
        server.seen = []
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
