"""The shop's endpoints. Their limits are in policies.yaml, not in this code."""
