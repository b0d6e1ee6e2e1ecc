# Server mode. Put EVALHUB_SECRET_KEY and POSTGRES_PASSWORD in .env first: see docs/operating.md.
name: evalhub

x-logging: &logging
  driver: json-file
  options: {max-size: 20m, max-file: "5"}

x-evalhub: &evalhub
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 60s
  read_only: true
  volumes: [/tmp] # Uploads pass through it, and can be too large for memory.
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging: *logging
  environment:
    DATABASE_URL: postgres://evalhub:${POSTGRES_PASSWORD:?set it in .env, to letters and digits}@postgres/evalhub
    REDIS_URL: redis://redis:6379/0
    EVALHUB_SECRET_KEY: ${EVALHUB_SECRET_KEY:?set it in .env, to a long random text}
    EVALHUB_PUBLIC_URL: ${EVALHUB_PUBLIC_URL:-http://localhost:8000}
    EVALHUB_LOG_FORMAT: ${EVALHUB_LOG_FORMAT:-json}
    EVALHUB_LOG_LEVEL: ${EVALHUB_LOG_LEVEL:-info}
    # These are passed on if they are set.
    EVALHUB_ALLOWED_NETWORKS:
    EVALHUB_EMAIL_FROM:
    EVALHUB_EMAIL_URL:
    EVALHUB_LEASE_SECONDS:
    EVALHUB_METRICS_TOKEN:
    EVALHUB_OIDC_CLIENT_ID:
    EVALHUB_OIDC_CLIENT_SECRET:
    EVALHUB_OIDC_ISSUER:
    EVALHUB_OIDC_NAME:
    EVALHUB_OIDC_ONLY:
    EVALHUB_OLD_SECRET_KEY:
    EVALHUB_PROXIES:
    EVALHUB_SLOTS:
    EVALHUB_SPAN_WAIT_SECONDS:
    EVALHUB_THROTTLE_PATIENCE_SECONDS:
    HTTPS_PROXY:
    HTTP_PROXY:
    NO_PROXY:
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  web: # The image's health check is for this one.
    <<: *evalhub
    command: serve
    ports:
      - ${EVALHUB_BIND:-127.0.0.1:8000}:8000

  worker:
    <<: *evalhub
    command: worker
    deploy:
      replicas: ${EVALHUB_WORKERS:-2}
    healthcheck:
      test: [CMD, evalhub, manage, check_worker]
      interval: 60s
      timeout: 30s
      start_period: 120s

  postgres:
    image: postgres:17
    shm_size: 256m
    restart: unless-stopped
    logging: *logging
    environment:
      POSTGRES_USER: evalhub
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env, to letters and digits}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while it first sets itself up, the server answers on its socket and then restarts.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=evalhub]
      interval: 3s
      retries: 20

  redis:
    image: redis:7
    restart: unless-stopped
    logging: *logging
    command: [redis-server, --save, ""] # It only wakes workers, so it keeps nothing.
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 3s
      retries: 20

volumes:
  postgres:
