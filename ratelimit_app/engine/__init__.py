"""The way of a request: match, identify, decide, answer, record. Read `pipeline` first.

What it works on    state (one request), engine (what requests share), live (this process's engine), steps
Before the store    planning, gateway (charges that a proxy has paid), refusal_memory, leases
After the store     verdicts, outage, waiting, adjusting (give-backs), revising (an earlier stage's charges)
The answer          refusals, headers, cors, signalling, logged_path
Ways in             http and view_traits (Django), drf, direct and holding (`limiter`), standing (usage)
"""
