"""Views for the API's consumers, for gateways and for monitoring."""
