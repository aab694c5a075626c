"""One database and one Redis, under two versions of the code."""

import contextlib
import copy
import os

from tests.deployment.sites import Deployment
from tests.servers import Redis

ALGORITHMS = "sliding_log", "sliding_window", "fixed_window", "token_bucket", "leaky_bucket"
# Each lets 10 through at once, and no more for days. The leaky bucket would hold a second request back.
COUNTING = {algorithm: 1 if algorithm == "leaky_bucket" else 10 for algorithm in ALGORITHMS}
POLICIES = """
version: 1
tiers:
  - {name: pro, groups: [Subscribers], priority: 5}
  - {name: free, default: true}
regions:
  - {name: nordics, countries: [DK, FI]}
policies:
  - name: api
    description: For everyone
    paths: [/plain/]
    limits: [{rate: 1000/hour}, {rate: 2000/hour, region: nordics}, {rate: 5000/hour, tier: pro}]
  - {name: sliding_log, paths: [/items/0/], limits: [{rate: 10/366d, algorithm: sliding_log}]}
  - {name: sliding_window, paths: [/items/1/], limits: [{rate: 10/366d, algorithm: sliding_window}]}
  - {name: fixed_window, paths: [/items/2/], limits: [{rate: 10/366d, algorithm: fixed_window}]}
  - {name: token_bucket, paths: [/items/3/], limits: [{rate: 10/366d, algorithm: token_bucket}]}
  - {name: leaky_bucket, paths: [/items/4/], limits: [{rate: 1/366d, algorithm: leaky_bucket}]}
  - {name: banning, ban: {after: 2, within: 10m, duration: 7d}, limits: [1/hour]}
  - {name: slots, limits: [{concurrent: 1}]}
  - {name: quota, limits: [100/month]}
  - {name: counted, paths: [/async/], key: [ip], limits: [2/hour]}
"""


@contextlib.contextmanager
def both_versions(released_code):
    """The site on the released code, which has made its tables, and the same site on this code."""
    with Redis() as redis, Deployment(redis=redis, migrate=False) as new:
        old = copy.copy(new)
        old.env = {"PYTHONPATH": os.pathsep.join([str(released_code), new.environment["PYTHONPATH"]])}
        with old.shell() as run:
            assert run("limiter.__file__").startswith(str(released_code))
            run("manage('migrate'); load(text)", text=POLICIES)
        yield old, new
