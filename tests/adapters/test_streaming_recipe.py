"""docs/streaming.md, on real servers and with a client that really hangs up."""

import contextlib
from http.client import HTTPConnection

import pytest
import requests

from tests.docs.examples import block
from tests.servers import Site, eventually

PAGE = "docs/streaming.md"
AROUND = """
import asyncio, time
from django.http import JsonResponse
from django.urls import path

def stream_model(prompt):
    for _ in range(int(prompt)):
        yield "word", 1
        time.sleep(0.05)

async def astream_model(prompt):
    for _ in range(int(prompt)):
        yield "word", 1
        await asyncio.sleep(0.05)

def used(request):
    decision = limiter.peek("llm", request)
    return JsonResponse(decision.limit - decision.remaining, safe=False)

urlpatterns = [path("complete/", complete), path("used/", used)]
"""


@pytest.mark.parametrize(("heading", "server"), [("Under WSGI", Site.gunicorn), ("Under ASGI", Site.uvicorn)])
def test_a_client_pays_for_what_was_made_before_it_hung_up(heading, server):
    with Site(ROOT_URLCONF="recipe") as site:
        (site.folder / "recipe.py").write_text(block(PAGE, heading, "python") + AROUND)
        site.import_policies(block(PAGE, "Charging for a streamed answer", "yaml"))
        with server(site, workers=1) as web:

            def used():
                return requests.get(f"{web.url}/used/").json()

            assert requests.get(f"{web.url}/complete/?prompt=3").text == "word" * 3
            eventually(lambda: used() == 3)
            for _ in range(3):  # more than it has slots
                with contextlib.closing(HTTPConnection("127.0.0.1", web.port, timeout=10)) as connection:
                    connection.request("GET", "/complete/?prompt=400")
                    with connection.getresponse() as response:
                        assert response.read(4) == b"word"
                eventually(lambda: used() < 200)
            assert used() >= 6
