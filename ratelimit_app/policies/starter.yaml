# Every policy starts in shadow mode: it counts and logs, and refuses nobody.
version: 1

tiers:
  - {name: free, default: true}
  - {name: pro, priority: 10}

policies:
  - name: ceiling
    description: All traffic together. Set it a little below what the site can serve.
    mode: shadow
    paths: [/*]
    key: [global]
    hide_headers: true
    limits: [{rate: 500/s, burst: 2000}]

  - name: api
    description: Each client's share of the API, by tier.
    mode: shadow
    paths: [/api/*]
    limits:
      - {rate: 60/min, tier: anonymous}
      - {rate: 5/s, burst: 100}
      - {rate: 50/s, burst: 1000, tier: pro}

  - name: failed-authentication
    description: One address guessing tokens, keys or passwords. Only 401 answers count.
    mode: shadow
    paths: [/*]
    key: [ip]
    count_statuses: [401]
    hide_headers: true
    limits: [{rate: 60/10m}]

  - name: login-by-address
    description: One address trying many accounts. Django answers a good login with 302, which is free.
    mode: shadow
    views: &logins [login, "admin:login", "rest_framework:login"]
    methods: [POST]
    key: [ip]
    limits: [{rate: 20/10m}]
    hide_headers: true
    free_statuses: [302]
    ban: {after: 20, within: 10m, duration: 1h}

  - name: login-by-account
    description: Many addresses trying one account.
    mode: shadow
    views: *logins
    methods: [POST]
    key: ["body:username"]
    limits: [{rate: 30/10m}]
    hide_headers: true
    free_statuses: [302]
