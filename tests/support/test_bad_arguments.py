import pytest
from django.core.management import CommandError

from tests.support.conftest import command

pytestmark = pytest.mark.django_db


def test_an_expiry_beyond_the_calendar_is_a_plain_error():
    with pytest.raises(CommandError, match="--expires takes"):
        command("apikey", "create", "--name", "x", "--expires", "9999-12-31T23:59-12:00")


@pytest.mark.parametrize("name", ["loop", "x" * 300], ids=["a loop of links", "too long"])
def test_a_log_that_cannot_be_examined_is_a_plain_error(tmp_path, name):
    command("import", "--starter")
    (tmp_path / "loop").symlink_to(tmp_path / "loop")
    with pytest.raises(CommandError, match="Cannot read"):
        command("replay", str(tmp_path / name))
