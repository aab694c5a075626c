"""The demo's dashboard fills by itself."""

import re

import requests

from tests.demo.test_launcher import Demo
from tests.servers import eventually, program


def test_celery_and_made_up_traffic_fill_the_dashboard_and_spare_the_newcomer(tmp_path):
    program("redis-server")
    with Demo(tmp_path) as demo, requests.Session() as browser:
        url = re.search(r"Charts +(\S+)", demo.log)[1]
        login = browser.get(url)
        form = {"username": "admin", "password": re.search(r"Login +admin / (\S+)", demo.log)[1]}
        browser.post(login.url, {**form, "csrfmiddlewaretoken": browser.cookies["csrftoken"]})

        eventually(lambda: ">scraper<" in browser.get(url).text, timeout=90, interval=0.5)
        assert demo.search_statuses(11) == [200] * 10 + [429]
