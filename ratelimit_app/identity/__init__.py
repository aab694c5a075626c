"""Who is asking: address, credentials, tier, region, and the key that names a counter."""
