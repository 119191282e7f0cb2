# docker compose -f packaging/docker/compose.yaml up, and then http://127.0.0.1:8080
services:
  app:
    build:
      context: ../..
      dockerfile: packaging/docker/Dockerfile
    ports:
      - 127.0.0.1:8080:8080
    volumes:
      - ../../examples/hello:/var/www/html:ro
    environment:
      WORKER_MODE_ENABLED: "true"
      DOCUMENT_ROOT: /var/www/html/public
      ENTRY_FILE: ../worker.php
      PHP_WORKERS: "4"
      WORKER_MAX_MEMORY_MIB: "128"
    # Docker's 10 seconds are less than DRAIN_TIMEOUT_SECONDS.
    stop_grace_period: 35s
    restart: unless-stopped
