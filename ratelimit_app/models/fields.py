"""A column for text that tells one client, or one series of counts, from another."""

from typing import TYPE_CHECKING, Any

from django.db import models
from django.db.models.lookups import IContains

if TYPE_CHECKING:
    _CharField = models.CharField[str, str]
else:
    _CharField = models.CharField


class ExactCharField(_CharField):
    """Holds any character, and equals only the same characters.

    The usual collations of MariaDB and MySQL ignore case, accents and trailing spaces. `db_collation` cannot
    be used, since each database has its own names for collations.
    """

    def db_parameters(self, connection: Any) -> Any:
        parameters = super().db_parameters(connection)
        if connection.vendor != "mysql":
            return parameters
        if connection.mysql_is_mariadb:
            collation = "utf8mb4_nopad_bin"
        else:
            collation = "utf8mb4_0900_bin" if connection.mysql_version >= (8, 0, 17) else "utf8mb4_bin"
        return {**parameters, "collation": collation}


@ExactCharField.register_lookup
class _IContains(IContains):
    """For the admin's search. On MySQL, Django leaves it to the column's collation to ignore case."""

    def process_lhs(self, compiler: Any, connection: Any, lhs: Any = None) -> Any:
        sql, parameters = super().process_lhs(compiler, connection, lhs)
        return f"{sql} COLLATE utf8mb4_general_ci" if connection.vendor == "mysql" else sql, parameters
