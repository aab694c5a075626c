"""Deciding for a proxy, such as nginx or Traefik, before it forwards a request."""
