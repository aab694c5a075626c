"""A decorated view that answers although no URL pattern led to it."""

import pytest
from asgiref.sync import async_to_sync
from django.test import AsyncClient, Client
from django.urls import get_resolver

from tests.enforcement import urls

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.enforcement.urls")]


@pytest.fixture(params=["wsgi", "asgi"])
def missing(request, monkeypatch):
    monkeypatch.setattr(get_resolver().urlconf_module, "handler404", urls.limited_not_found, raising=False)
    get = Client().get if request.param == "wsgi" else async_to_sync(AsyncClient().get)
    return lambda count: [get("/missing/").status_code for _ in range(count)]


def test_path_policies_count_a_404_whose_view_has_its_own_limit(scene, missing):
    scene.policy("paths: [/*], limits: [{rate: 2/min}]", "limits: [{rate: 9/min}]")
    assert missing(3) == [404, 404, 429]


def test_a_policy_that_both_name_is_charged_once(scene, missing):
    scene.policy("limits: [{rate: 9/min}]", "paths: [/*], limits: [{rate: 2/min}]")
    assert missing(3) == [404, 404, 429]


def test_what_the_views_own_limit_refuses_costs_the_others_nothing(scene, missing, client):
    scene.policy("paths: [/*], limits: [{rate: 2/min}]", "limits: [{rate: 1/min}]")
    assert missing(3) == [404, 429, 429]
    assert client.get("/things/1/").status_code == 200
