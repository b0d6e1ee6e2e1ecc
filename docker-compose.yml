# Server mode. Put EVALHUB_SECRET_KEY and POSTGRES_PASSWORD in .env first: see docs/running.md.
name: evalhub

x-evalhub: &evalhub
  build: .
  restart: unless-stopped
  init: true
  stop_grace_period: 60s
  environment:
    DATABASE_URL: postgres://evalhub:${POSTGRES_PASSWORD:?set it in .env, to letters and digits}@postgres/evalhub
    REDIS_URL: redis://redis:6379/0
    EVALHUB_SECRET_KEY: ${EVALHUB_SECRET_KEY:?set it in .env, to a long random text}
    EVALHUB_PUBLIC_URL: ${EVALHUB_PUBLIC_URL:-http://localhost:8000}
    EVALHUB_EMAIL_URL: ${EVALHUB_EMAIL_URL:-}
    EVALHUB_EMAIL_FROM: ${EVALHUB_EMAIL_FROM:-}
    EVALHUB_ALLOWED_NETWORKS: ${EVALHUB_ALLOWED_NETWORKS:-}
    HTTPS_PROXY: ${HTTPS_PROXY:-}
    NO_PROXY: ${NO_PROXY:-}
  depends_on:
    postgres: {condition: service_healthy}
    redis: {condition: service_healthy}

services:
  web:
    <<: *evalhub
    command: serve
    ports:
      - ${EVALHUB_BIND:-127.0.0.1:8000}:8000
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:8000/healthz')"]
      interval: 10s
      timeout: 5s
      start_period: 60s

  worker:
    <<: *evalhub
    command: worker
    deploy:
      replicas: ${EVALHUB_WORKERS:-2}

  postgres:
    image: postgres:17
    restart: unless-stopped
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
    command: [redis-server, --save, ""] # It only wakes workers, so it keeps nothing.
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 3s
      retries: 20

volumes:
  postgres:
