def many_policies(count, rate="60/min"):
    """A file of ordinary policies, each about as long as an export writes it."""
    policies = (
        f"""
  - name: api-{number}
    description: The public API of customer {number}, as agreed in its contract.
    paths: [/api/v1/customers/{number}/*, /api/v2/customers/{number}/*]
    methods: [GET, POST]
    key: [client]
    limits:
      - {{rate: {rate}, algorithm: sliding_log}}
      - {{rate: 10000/day, algorithm: fixed_window}}
      - {{rate: 50/s, algorithm: token_bucket, burst: 200, tier: pro}}"""
        for number in range(count)
    )
    return "tiers: [{name: free, default: true}, {name: pro}]\npolicies:" + "".join(policies)
