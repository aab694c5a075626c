import requests

from tests.project.settings import MIDDLEWARE

POLICIES = "{version: 1, policies: [{name: api, paths: [/plain/, /async/], limits: [2/hour]}]}"


def test_a_subclass_of_the_lazy_user_is_counted_as_that_user_under_asgi(site):
    def status(user, path):
        return requests.get(web.url + path, headers={"X-User": user}, timeout=10).status_code

    site.settings["MIDDLEWARE"] = [
        *MIDDLEWARE[:-1],
        "tests.deployment.project.sign_in_by_header",
        MIDDLEWARE[-1],
    ]
    with site.shell() as run:
        run(
            "load(text); User.objects.create(username='ann'); bob = User.objects.create(username='bob')",
            text=POLICIES,
        )
    with site.uvicorn() as web:
        for user in "ann", "bob":
            assert [status(user, path) for path in ("/async/", "/plain/", "/async/")] == [200, 200, 429]
