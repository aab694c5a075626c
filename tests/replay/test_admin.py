import gzip

import pytest
from django.contrib.auth.models import Permission
from django.core.files.uploadedfile import SimpleUploadedFile
from django.core.management import call_command

from tests.replay.logs import document, line, policy

pytestmark = pytest.mark.django_db

URL = "/admin/ratelimit_app/logreplay/"
LOG = line(0) + line(1) + line(2)


def upload(content, name="access.log"):
    return SimpleUploadedFile(name, content if isinstance(content, bytes) else content.encode())


def post(client, log, draft=None, **data):
    return client.post(URL, {"logs": upload(log), "draft": upload(draft or document(policy())), **data})


def test_the_page_needs_its_own_permission(client, django_user_model):
    assert client.get(URL).status_code == 302
    client.force_login(user := django_user_model.objects.create(username="ann", is_staff=True))
    assert (client.get(URL).status_code, post(client, LOG).status_code) == (403, 403)
    user.user_permissions.add(Permission.objects.get(codename="view_logreplay"))
    assert URL in client.get("/admin/").text
    assert "At most 10 MiB" in client.get(URL).text


def test_what_a_log_holds_stays_text(admin_client):
    page = post(admin_client, line(client="<i>") * 3 + "<script>alert(1)</script>\n").text
    assert "&lt;script&gt;alert" in page
    assert "<script>alert" not in page
    assert "<i>" not in page


def test_the_maximum_applies_once_unpacked(admin_client):
    packed = gzip.compress("".join(line(at, agent="a" * 2000) for at in range(5100)).encode())
    assert len(packed) < 200_000
    assert "more than 10 MiB" in post(admin_client, packed).context["form"].errors["logs"][0]


def test_an_error_stands_by_its_field(admin_client):
    def errors(response):
        return {name: " ".join(messages) for name, messages in response.context["form"].errors.items()}

    assert "required" in errors(admin_client.post(URL))["logs"]
    assert "access.log has no readable line" in errors(post(admin_client, "nonsense"))["logs"]
    assert "is not a rate" in errors(post(admin_client, LOG, document(policy("often"))))["draft"]
    assert "no tier named 'gold'" in errors(post(admin_client, LOG, tier="gold"))["__all__"]
    assert "no policy to replay" in errors(admin_client.post(URL, {"logs": upload(LOG)}))["__all__"]


def test_an_operator_compares_a_draft_in_a_browser(live_server, page, admin_client, tmp_path):
    files = {
        "a.log": LOG,
        "b.log": line(3),
        "stored": document(policy("3/min")),
        "draft": document(policy("1/min")),
    }
    for name, content in files.items():
        (tmp_path / name).write_text(content)
    call_command("ratelimit_import", str(tmp_path / "stored"), verbosity=0)
    session = admin_client.cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])

    page.goto(live_server.url + URL)
    page.get_by_label("Access logs").set_input_files([tmp_path / "a.log", tmp_path / "b.log"])
    page.get_by_label("Draft").set_input_files(tmp_path / "draft")
    page.get_by_role("button", name="Replay").click()

    assert page.get_by_role("row", name="All requests").inner_text().split()[2:] == ["1", "3", "+2"]
    assert page.locator("path.rl-tone-bad").bounding_box()["height"] > 50
