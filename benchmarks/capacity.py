"""What one Redis shard can take: decisions a second, and bytes for each client."""

import ipaddress
import socket

import hiredis
from redis import Redis

from benchmarks.harness.tables import print_table
from ratelimit_app.core.counting import CounterRequest
from ratelimit_app.policies.counters import build_effective
from ratelimit_app.policies.files import parse_document
from ratelimit_app.store.base import ADMITTED, HOLD, Call
from ratelimit_app.store.script import DECIDE

CLIENTS = 20_000
MOST_CALLS = 100_000
CONNECTIONS = 32
FIRST_ADDRESS = ipaddress.ip_address("203.113.100.0")
# With the time given, keys outlive the measurement, however short their window.
NOW = 1_800_000_030_000

# Each case's limits, and how many requests each client makes.
CASES = {
    "`rolling_window`, 10 entries": ("{rate: 100/min}", 10),
    "`rolling_window`, 100 entries": ("{rate: 100/min}", 100),
    "`fixed_window`": ("{rate: 100/min, algorithm: fixed_window}", 3),
    "`sliding_window`": ("{rate: 100/min, algorithm: sliding_window}", 3),
    "`token_bucket`": ("{rate: 100/min, algorithm: token_bucket}", 3),
    "`leaky_bucket`": ("{rate: 100/min, algorithm: leaky_bucket, burst: 10}", 3),
    "`sliding_log`, 10 entries": ("{rate: 100/min, algorithm: sliding_log}", 10),
    "`sliding_log`, 100 entries": ("{rate: 100/min, algorithm: sliding_log}", 100),
    "Three `rolling_window` limits": ("{rate: 200/min}, {rate: 2000/hour}, {rate: 20000/day}", 3),
}


def commands(limits, clients, now):
    (policy,) = parse_document(f"{{version: 1, policies: [{{name: api, limits: [{limits}]}}]}}").policies
    counters = build_effective(policy, policy.limits).counters
    for number in range(clients):
        requests = [
            CounterRequest(counter, f"rl:{{ip:{FIRST_ADDRESS + number}{counter.suffix}", 1)
            for counter in counters
        ]
        yield hiredis.pack_command((*DECIDE.by_digest, *Call(None, HOLD, requests, None, now).arguments()))


def send(port, packed):
    """One call at a time on each connection, as worker processes make them."""
    connections = [socket.create_connection(("127.0.0.1", port)) for _ in range(CONNECTIONS)]
    replies, packed = hiredis.Reader(), iter(packed)
    while batch := list(zip(connections, packed, strict=False)):
        for connection, command in batch:
            connection.sendall(command)
        for connection, _ in batch:
            while (reply := replies.gets()) is False:
                replies.feed(connection.recv(4096))
            assert reply[0] == ADMITTED, reply
    for connection in connections:
        connection.close()


def processor_seconds(client):
    used = client.info("cpu")
    return used["used_cpu_sys"] + used["used_cpu_user"]


def data_bytes(client):
    memory = client.info("memory")
    return memory["used_memory"] - memory["mem_clients_normal"]


def measure(server, client, limits, requests):
    clients = min(CLIENTS, MOST_CALLS // requests)

    client.execute_command("FLUSHALL", "SYNC")
    packed, before = list(commands(limits, clients, None)) * requests, processor_seconds(client)
    send(server.port, packed)
    seconds = (processor_seconds(client) - before) / len(packed)

    client.execute_command("FLUSHALL", "SYNC")
    send(server.port, [each for step in range(requests) for each in commands(limits, clients, NOW + step)])
    full = data_bytes(client)
    client.execute_command("FLUSHALL", "SYNC")
    return (
        f"{seconds * 1e6:.1f}",
        f"{round(1 / seconds, -3):,.0f}",
        round((full - data_bytes(client)) / clients),
    )


def run(redis):
    client = Redis.from_url(redis.url)
    client.script_load(DECIDE.source)
    rows = [[name, *measure(redis, client, *case)] for name, case in CASES.items()]
    header = [
        "Limit",
        "Redis's processor time, µs",
        "Decisions a second on one core",
        "Bytes for each client",
    ]
    print_table("One shard", header, rows)
