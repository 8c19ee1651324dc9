# docker compose up                      the API at http://127.0.0.1:8000, a worker and Redis
# docker compose exec api cat api.key    the API key, which the first start writes
# docker compose up --scale worker=4     more workers
#
# Other UME_ settings go in a file named .env beside this one.

x-ume: &ume
  build: .
  env_file:
    - path: .env
      required: false
  init: true
  restart: unless-stopped
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  depends_on:
    redis:
      condition: service_healthy

services:
  api:
    <<: *ume
    command: [ume, serve, --host, 0.0.0.0, --workers, "0", --key-file, /data/api.key]
    environment:
      UME_REDIS_URL: redis://redis:6379
      UME_PORT: "8000" # in the container; UME_PORT in .env sets the published port
      UME_API_KEYS: ${UME_API_KEYS:-} # if given, these replace the key file
      UME_CLASSIFY_KEYS: ${UME_CLASSIFY_KEYS:-}
      UME_PROCESSES: ${UME_PROCESSES:-1}
    ports:
      - 127.0.0.1:${UME_PORT:-8000}:8000
    volumes:
      - key:/data
    networks: [default, store]
    stop_grace_period: 30s

  worker:
    <<: *ume
    command: [ume, worker]
    environment:
      UME_REDIS_URL: redis://redis:6379
    networks: [store]
    healthcheck:
      disable: true # the image's check is the API's

  redis:
    image: redis:8-alpine
    command:
      [redis-server, --appendonly, "yes", --appendfsync, always, --save, "", --maxmemory-policy, noeviction,
       --rdbcompression, "no"]
    restart: unless-stopped
    volumes:
      - redis:/data
    networks: [store]
    healthcheck:
      test: [CMD-SHELL, "redis-cli ping | grep -q PONG"]
      interval: 2s
      start_period: 10m # loading a large collection

networks:
  store:
    internal: true

volumes:
  key:
  redis:
