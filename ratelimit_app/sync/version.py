"""How far the database has got, and what has changed between two such points."""

from typing import NamedTuple

from ratelimit_app.models.changes import ALL_CLIENTS, POLICIES, ClientChange, Revision, database

_TAIL = 500


class Version(NamedTuple):
    token: str  # changes with the policies
    # The journal's newest entries, by id. A single id would not do, since they commit out of order.
    journal: list[tuple[int, str]]

    @classmethod
    def read(cls) -> "Version":
        journal = ClientChange.objects.using(database()).order_by("-pk").values_list("pk", "subject")
        return cls(Revision.current(database()), list(journal[:_TAIL]))

    def changes_since(self, earlier: "Version | None") -> set[str]:
        """What the edits in between announced. ALL_CLIENTS if the journal cannot tell."""
        if earlier is None:
            return {POLICIES, ALL_CLIENTS}
        now, then = set(self.journal), set(earlier.journal)
        changed = {subject for _, subject in now - then}
        oldest = self.journal[-1][0] if len(now) == _TAIL else 0
        overrun = oldest and now.isdisjoint(then)
        taken_back = any(number >= oldest for number, _ in then - now)  # as by restoring a backup
        if overrun or taken_back:
            changed.add(ALL_CLIENTS)
        return changed | {POLICIES} if self.token != earlier.token else changed
