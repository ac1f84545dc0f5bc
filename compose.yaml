# The run service and a Postgres of its own. docs/deploying.md has the commands that make .env and .secrets/.
name: flyte-recorder

services:
  recorder:
    build: .
    environment:
      FLYTE_RECORDER_DATABASE_URL: postgres://flyte@postgres:5432/flyte
      PGPASSWORD: ${POSTGRES_PASSWORD:?put a password in .env, see docs/deploying.md}
      FLYTE_RECORDER_READ_TOKEN_FILE: /run/secrets/read-token
      FLYTE_RECORDER_WRITE_TOKEN_FILE: /run/secrets/write-token
    secrets: [read-token, write-token]
    ports: ["127.0.0.1:8090:8090"]
    read_only: true
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    restart: unless-stopped
    depends_on:
      postgres:
        condition: service_healthy

  postgres:
    image: postgres:17
    environment:
      POSTGRES_USER: flyte
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?put a password in .env, see docs/deploying.md}
    volumes: ["postgres:/var/lib/postgresql/data"]
    restart: unless-stopped
    healthcheck:
      # Over TCP: the image's first start runs a temporary server on the socket alone.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=flyte]
      interval: 2s
      retries: 30

secrets:
  read-token:
    file: .secrets/read-token
  write-token:
    file: .secrets/write-token

volumes:
  postgres:
