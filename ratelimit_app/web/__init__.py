"""Django and DRF: requests in, responses and headers out, and what is known of views and URLs."""
