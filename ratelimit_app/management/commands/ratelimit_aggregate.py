from typing import Any

from django.core.management.base import BaseCommand
from tqdm import tqdm

from ratelimit_app.analytics.aggregation import aggregate
from ratelimit_app.analytics.pruning import prune
from ratelimit_app.management.errors import plain_errors


class Command(BaseCommand):
    help = (
        "Move recorded decisions into the log and the roll-ups, and delete old ones, as the Celery tasks do."
    )

    def handle(self, **options: Any) -> None:
        with plain_errors():
            with tqdm(desc="Rolling up", unit=" requests", disable=None, delay=1, leave=False) as bar:
                requests = aggregate(bar.update)
            with tqdm(desc="Pruning", unit=" rows", disable=None, delay=1, leave=False) as bar:
                rows = prune(bar.update)
        if options["verbosity"]:
            self.stdout.write(f"Requests rolled up: {requests:,}. Old rows deleted: {rows:,}.")
