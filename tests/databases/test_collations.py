"""`folded` against the weights that a real MariaDB gives each character."""

import string

import pytest

from ratelimit_app.identity.spelling import folded


@pytest.mark.parametrize("collation", ["general_ci", "unicode_ci", "unicode_520_ci", "uca1400_ai_ci"])
def test_what_mariadb_skips_or_takes_for_an_ascii_character_is_folded_alike(mariadb, collation):
    collation = f"utf8mb4_{collation}"
    with mariadb.connect() as connection, connection.cursor() as cursor:
        connection.select_db(mariadb.create_database()["NAME"])
        cursor.execute(
            f"SELECT seq, WEIGHT_STRING(CONVERT(CHAR(seq USING utf32) USING utf8mb4) COLLATE {collation})"
            " FROM seq_0_to_131071 WHERE seq NOT BETWEEN 0xD800 AND 0xDFFF"
        )
        weights = {chr(code): weight for code, weight in cursor.fetchall()}
    plain = {weights[each]: each for each in string.ascii_lowercase + string.digits + "@.+-_"} | {b"": ""}
    missed = [
        ascii(each)
        for each, weight in weights.items()
        # ß depends on the project's database.
        if weight in plain and each != "ß" and folded(f"x{each}x") != f"x{plain[weight]}x"
    ]
    assert not missed
