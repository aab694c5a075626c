# Gives routers the middlewares `ratelimit` and `ratelimit-django`. Change only the service's URL.
http:
  middlewares:
    ratelimit:
      chain:
        middlewares: [ratelimit-clean, ratelimit-check]
    ratelimit-django:
      chain:
        middlewares: [ratelimit-clean, ratelimit-check-django]

    # A trusted load balancer would pass these on as the client sent them. forwardAuth writes its own.
    ratelimit-clean:
      headers:
        customRequestHeaders:
          X-Forwarded-Method: ""
          X-Forwarded-Host: ""
          X-Forwarded-Uri: ""
          X-RateLimit-Gateway: ""
    ratelimit-check:
      forwardAuth:
        address: http://127.0.0.1:8099/check/
        trustForwardHeader: true
        authResponseHeaders: [X-RateLimit-Receipt]
        maxResponseBodySize: 1048576
    ratelimit-check-django:
      forwardAuth:
        address: http://127.0.0.1:8099/check/django/
        trustForwardHeader: true
        authResponseHeaders: [X-RateLimit-Receipt]
        maxResponseBodySize: 1048576
    ratelimit-host:
      headers:
        customRequestHeaders:
          Host: localhost

  routers:
    ratelimit:
      entryPoints: [ratelimit]
      rule: PathPrefix(`/`)
      priority: 1000000
      middlewares: [ratelimit-host]
      service: ratelimit-or-pass

  services:
    # If the check is down, requests pass. 503 is not listed: a policy may ask for it.
    ratelimit-or-pass:
      failover:
        service: ratelimit
        fallback: ping@internal
        errors:
          status: ["500", "502", "504"]
    ratelimit:
      loadBalancer:
        serversTransport: ratelimit
        servers:
          - url: http://127.0.0.1:8000

  serversTransports:
    ratelimit:
      forwardingTimeouts:
        dialTimeout: 250ms
        responseHeaderTimeout: 1s
