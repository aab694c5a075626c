from typing import Any

from django.core.management.base import BaseCommand, CommandError

from ratelimit_app.core.validation import InvalidPolicy
from ratelimit_app.management.errors import plain_errors
from ratelimit_app.models.changes import database
from ratelimit_app.policies.transfer import export


class Command(BaseCommand):
    help = "Print the stored tiers, regions and policies as YAML that ratelimit_import reads back unchanged."

    def handle(self, **options: Any) -> None:
        # Import reads UTF-8, whatever the locale of the shell that redirected this to a file.
        if hasattr(self.stdout, "reconfigure"):
            self.stdout.reconfigure(encoding="utf-8")
        try:
            with plain_errors():
                self.stdout.write(export(database()))
        except InvalidPolicy as error:
            raise CommandError(f"{error}\nRepair it in the admin, then export again.") from None
