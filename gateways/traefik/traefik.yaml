# Static configuration, for Traefik 3.7 or later.
entryPoints:
  web:
    address: ":80"
  # forwardAuth answers 500 when its server is down. So it asks Traefik itself, here, which can fail over.
  ratelimit:
    address: "127.0.0.1:8099"
    forwardedHeaders:
      trustedIPs: [127.0.0.1]
      notAppendXForwardedFor: true

# Its 200 is the answer while the check is down.
ping:
  manualRouting: true

global:
  checkNewVersion: false

providers:
  file:
    directory: dynamic
