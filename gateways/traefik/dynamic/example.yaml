# A Django project on port 8000, and a service of any kind on port 9000.
http:
  routers:
    search:
      entryPoints: [web]
      rule: PathPrefix(`/search/`)
      priority: 2
      middlewares: [ratelimit]
      service: search
    django:
      entryPoints: [web]
      rule: "!PathPrefix(`/check/`)"
      priority: 1
      middlewares: [ratelimit-django]
      service: django

  services:
    search:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:9000
    django:
      loadBalancer:
        servers:
          - url: http://127.0.0.1:8000
