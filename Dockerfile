# test/package/Container.test.ts runs these instructions one by one, so RUN uses only relative paths.
# Debian, not Alpine: the embedded database's file lock is prebuilt for glibc only.
FROM node:26-slim AS build
WORKDIR /src
COPY package.json package-lock.json ./
RUN npm ci --ignore-scripts --no-audit --no-fund
COPY . .
RUN npm run build -- --command-only
# The bundle holds everything but these two packages. Take them, and what they need, at their locked versions.
RUN npm query '#@electric-sql/pglite, #fs-native-extensions, #fs-native-extensions *' > external.json \
  && node -p 'require("./external.json").map(({ location }) => location).join("\n")' | xargs cp -r --parents -t dist \
  && cp package.json LICENSE dist \
  && mkdir data

FROM node:26-slim
COPY --from=build /src/dist /app
COPY --from=build --chown=1000:1000 /src/data /data
# Without --database-url, the embedded database is in .flyte-recorder here. Nothing else is ever written.
WORKDIR /data
VOLUME /data
# Numeric, so that Kubernetes can check runAsNonRoot.
USER 1000:1000
# Beyond loopback the command refuses to start until it is given a token file.
ENV NODE_ENV=production FLYTE_RECORDER_HOST=0.0.0.0 FLYTE_RECORDER_PORT=8090
EXPOSE 8090
# It asks this container's own port and sends no secret, so it need not trust the certificate.
HEALTHCHECK --interval=15s --timeout=5s --start-period=30s CMD ["node", "-e", \
  "const { env } = process; (env.FLYTE_RECORDER_TLS_CERT_FILE ? https : http).get({ host: '127.0.0.1', port: env.FLYTE_RECORDER_PORT, path: '/healthz', rejectUnauthorized: false }, (answer) => process.exit(answer.statusCode === 200 ? 0 : 1))"]
# No shell in between: Node gets SIGTERM itself, finishes the writes in flight and exits with 0.
ENTRYPOINT ["node", "/app/main.js"]
CMD ["serve"]
