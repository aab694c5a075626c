"""Sending a log's requests to each kind of server, through a proxy's header."""

import contextlib
from http.client import HTTPConnection

POLICY = """
version: 1
policies:
  - {name: xmlrpc, paths: [/xmlrpc.php], methods: [POST], key: [ip], limits: [20/day]}
"""
SERVERS = {
    "gunicorn-sync": lambda site: site.gunicorn(),
    "gunicorn-threads": lambda site: site.gunicorn("--threads=4"),
    "gunicorn-gevent": lambda site: site.gunicorn("--worker-class=gevent"),
    "uwsgi": lambda site: site.uwsgi(workers=4),
    "uvicorn": lambda site: site.uvicorn(workers=2),
}


def send(web, address, method, target):
    with contextlib.closing(HTTPConnection("127.0.0.1", web.port, timeout=20)) as connection:
        connection.request(method, target, headers={"X-Forwarded-For": address})
        response = connection.getresponse()
        response.read()
        return response.status
