"""Filling in the admin's forms as a browser does: from what the page holds."""

from html import unescape
from html.parser import HTMLParser

from django.contrib.auth.models import Permission, User
from django.test import Client
from django.urls import reverse
from django.utils.html import strip_tags

from ratelimit_app.core.serialization import to_mapping
from ratelimit_app.models import Policy
from ratelimit_app.policies import history, transfer
from ratelimit_app.policies.stored import read_stored

PLANS = """
tiers: [{name: free, default: true}, {name: pro}]
policies:
  - name: api
    paths: /api/*
    limits: [{rate: 2/min}, {rate: 50/s, burst: 200, tier: pro}]
"""


def url(name, *args):
    return reverse(f"admin:ratelimit_app_{name}", args=args)


def policy_url(name="api"):
    return url("policy_change", Policy.objects.get(name=name).pk)


def load(source):
    with history.recording("setup", "import") as state:
        history.write(transfer.plan_import(source, state), state)


def stored(name="api"):
    return next(to_mapping(policy) for policy in read_stored("default")[0].policies if policy.name == name)


def staff(*permissions):
    user = User.objects.create(username=f"staff{User.objects.count()}", is_staff=True)
    user.user_permissions.set(Permission.objects.filter(codename__in=permissions))
    client = Client()
    client.force_login(user)
    return client


def words(response):
    return " ".join(unescape(strip_tags(response.content.decode().replace("<", " <"))).split())


class Page(HTMLParser):
    def __init__(self, response):
        super().__init__()
        self.response, self.values, self._open = response, {}, None
        self.feed(response.content.decode())

    def handle_starttag(self, tag, attributes):
        given = dict(attributes)
        kind, name = given.get("type"), given.get("name")
        if tag in ("textarea", "select"):
            self._open = name
            self.values[name] = ""
        elif tag == "option" and "selected" in given:
            self.values[self._open] = given["value"]
        elif kind in ("checkbox", "radio"):
            if "checked" in given:
                self.values[name] = given.get("value", "on")
        elif tag == "input" and name and kind not in ("submit", "file"):
            self.values[name] = given.get("value", "")

    def handle_data(self, data):
        if self.lasttag == "textarea" and self._open:
            self.values[self._open] += data

    def handle_endtag(self, tag):
        if tag in ("textarea", "select"):
            self._open = None

    def submit(self, changes=None, to=None):
        address = to or self.response.wsgi_request.get_full_path()
        return self.response.client.post(address, {**self.values, **(changes or {})})


def edit(client, address, changes):
    return Page(client.get(address)).submit(changes)


def act(client, action, name="api", **more):
    selection = {"action": action, "_selected_action": Policy.objects.get(name=name).pk}
    return client.post(url("policy_changelist"), {**selection, **more}, follow=True)
