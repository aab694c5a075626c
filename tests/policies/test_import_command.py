from io import StringIO

import pytest
from django.core.management import CommandError, call_command
from django.db import DatabaseError

from ratelimit_app.models import Limit, Override, Policy, PolicyChange, Tier, TierAssignment
from ratelimit_app.policies.stored import read_stored
from tests.servers import Site

pytestmark = pytest.mark.django_db

PLANS = """
tiers: [{name: free, default: true}, {name: pro}]
policies:
  - {name: api, paths: /api/*, limits: [{rate: 2/min}, {rate: 50/s, burst: 200, tier: pro}]}
  - {name: login, views: login, limits: 5/min}
"""


def run(*arguments):
    call_command(*arguments, stdout=(output := StringIO()))
    return output.getvalue()


@pytest.fixture
def load(tmp_path):
    def load(text, *options):
        (file := tmp_path / "policies.yaml").write_text(text)
        return run("ratelimit_import", file, *options)

    return load


def names(model):
    return list(model.objects.values_list("name", flat=True))


def test_imported_policies_are_enforced(load, client):
    load(PLANS)
    assert [client.get("/api/open/").status_code for _ in range(3)] == [200, 200, 429]


def test_a_dry_run_shows_the_difference_and_each_tiers_limits_and_saves_nothing(load):
    load(PLANS)
    before = read_stored("default")

    assert load(PLANS.replace("2/min", "9/min"), "--dry-run").splitlines() == [
        "Policy api changed",
        "  - limit: 2/min, rolling_window",
        "  + limit: 9/min, rolling_window",
        "",
        "api (enforce): Requests to /api/*, counted per client.",
        "  anonymous  9 per minute (rolling window)",
        "  free       9 per minute (rolling window)",
        "  pro        50 per second (token bucket, bursts of 200)",
        "",
        "Dry run, so nothing was saved: 1 changed.",
    ]
    assert read_stored("default") == before


def test_an_import_is_one_entry_in_the_history(load):
    load(PLANS)
    load(PLANS)
    change = PolicyChange.objects.get()
    assert (change.source, change.note, list(change.after["policy"])) == (
        "import",
        "policies.yaml",
        ["api", "login"],
    )


def test_a_file_may_name_stored_tiers_and_leaves_other_policies_alone(load):
    load(PLANS)
    load("policies: [{name: extra, limits: [{rate: 1/s, tier: pro}]}]")
    assert names(Policy) == ["api", "extra", "login"]


def test_pruning_keeps_client_data_and_the_tiers_that_the_file_relies_on(load):
    load(PLANS)
    TierAssignment.objects.create(subject="user:1", tier="free")
    Override.objects.create(subject="user:1", policy="api", rate="9/min")

    output = load("policies: [{name: extra, limits: [{rate: 1/s, tier: pro}]}]", "--prune")

    assert (names(Policy), names(Tier)) == (["extra"], ["pro"])
    assert TierAssignment.objects.count() == Override.objects.count() == 1
    assert "1 tier assignment or API key names the tier free" in output
    assert "1 override names the policy api" in output


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("policies: [{name: new}, {name: api, limits: lots}]", "Policy 'api', limit 1, field 'rate'"),
        ("tiers: [{name: gold, default: true}]\npolicies: [{name: new}]", "'free' is the default already"),
    ],
)
def test_a_bad_file_changes_nothing(load, text, message):
    load(PLANS)
    before = read_stored("default")
    with pytest.raises(CommandError, match=message):
        load(text)
    assert read_stored("default") == before


def test_a_failure_halfway_changes_nothing(load, monkeypatch):
    def fail(*args, **kwargs):
        raise DatabaseError("disk full")

    monkeypatch.setattr(Tier, "assign", fail)  # tiers are written last
    with pytest.raises(CommandError, match="disk full"):
        load(PLANS)
    assert not Policy.objects.exists()


def test_an_import_repairs_a_broken_policy_which_export_refuses_to_drop(load):
    load(PLANS)
    Limit.objects.filter(rate="2/min").update(rate="lots")
    with pytest.raises(CommandError, match="Policy 'api', limit 1, field 'rate'"):
        run("ratelimit_export")

    load(PLANS)

    assert "2/min" in run("ratelimit_export")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([], "either a file or --starter"),
        (["missing.yaml"], "Cannot read"),
        (["--starter", "--prune"], "only adds"),
    ],
)
def test_wrong_arguments_get_a_plain_message(arguments, message):
    with pytest.raises(CommandError, match=message):
        run("ratelimit_import", *arguments)


def test_the_starter_refuses_nobody(client):
    run("ratelimit_import", "--starter")

    assert names(Policy) == [
        "api",
        "ceiling",
        "each-address",
        "failed-authentication",
        "login-by-account",
        "login-by-address",
    ]
    assert {client.get("/api/open/").status_code for _ in range(65)} == {200}


def test_the_starter_leaves_an_operators_policies_and_tiers_alone(load):
    load("tiers: [{name: basic, default: true}]\npolicies: [{name: ceiling, limits: 7/s}]")
    before = read_stored("default")[0]

    run("ratelimit_import", "--starter")

    after = read_stored("default")[0]
    assert after.tiers == before.tiers
    assert before.policies[0] in after.policies
    assert [limit.tier for limit in after.policies[0].limits] == ["anonymous", ""]
    assert run("ratelimit_import", "--starter") == "Nothing to change.\n"


def test_export_writes_utf_8_in_any_locale():
    with Site() as site:
        site.env["PYTHONIOENCODING"] = "ascii"
        site.import_policies("policies: [{name: api, description: Café}]")
        assert "description: Café" in site.manage("ratelimit_export").stdout
