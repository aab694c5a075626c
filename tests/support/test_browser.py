from django.contrib.auth.models import User
from playwright.sync_api import expect

from tests.enforcement.scene import statuses


def test_an_operator_lets_a_locked_out_customer_back_in(live_server, page, scene, client, admin_user):
    scene.policy("paths: [/plain/], methods: [POST], key: ['body:username'], limits: [2/10m]")
    User.objects.create_user("alice")
    assert statuses(client, "/plain/", 3, "post", data={"username": "Alice"}) == [200, 200, 429]

    page.goto(f"{live_server.url}/admin/")
    page.fill("#id_username", "admin")
    page.fill("#id_password", "password")
    page.keyboard.press("Enter")
    page.get_by_role("link", name="Client look-up").click()
    page.get_by_label("Client", exact=True).fill("alice")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Being refused by p.", timeout=30_000)
    expect(page.get_by_label("Client", exact=True)).to_have_value("alice")
    page.get_by_role("button", name="Reset", exact=True).click()
    page.get_by_role("button", name="Test a request").click()
    page.get_by_label("Method").select_option("POST")
    page.get_by_label("Path or URL").fill("/plain/")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("It would pass.", timeout=30_000)
    expect(page.get_by_label("Client", exact=True)).to_have_value("alice")

    assert client.post("/plain/", {"username": "Alice"}).status_code == 200
