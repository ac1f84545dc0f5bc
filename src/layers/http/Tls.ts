import { createPrivateKey, X509Certificate } from "node:crypto"
import { readFile } from "node:fs/promises"
import type { Server } from "node:tls"
import { type Duration, Effect, type Scope } from "effect"
import { ServerSetupFailed } from "./Errors.js"
import { keepLoaded } from "./Reload.js"

/** A certificate chain and its key, in PEM files that may be replaced while the server runs. */
export interface TlsOptions {
  readonly certFile: string
  readonly keyFile: string
  /** How often the files are read again. Defaults to a second. */
  readonly reloadInterval?: Duration.DurationInput | undefined
}

const unusable = (what: string) => (cause: unknown) =>
  new ServerSetupFailed({ message: `${what} cannot be used (${String(cause)})` })

/** Parses too, because TLS takes an empty file without complaint and then fails every handshake. */
const readPem = (what: string, path: string, parse: (pem: string) => unknown) =>
  Effect.tryPromise({
    try: async () => {
      const pem = await readFile(path, "utf8")
      parse(pem)
      return pem
    },
    catch: unusable(`TLS ${what} file ${path}`)
  })

/** Gives a server the files' certificate, now and whenever they change. A bad pair never replaces a good one. */
export const followCertificate = (
  server: Server,
  { certFile, keyFile, reloadInterval }: TlsOptions
): Effect.Effect<void, ServerSetupFailed, Scope.Scope> => {
  let inUse: string | undefined
  const load = Effect.gen(function* () {
    const cert = yield* readPem("certificate", certFile, (pem) => new X509Certificate(pem))
    const key = yield* readPem("key", keyFile, createPrivateKey)
    if (cert + key === inUse) return
    if (!new X509Certificate(cert).checkPrivateKey(createPrivateKey(key))) {
      return yield* new ServerSetupFailed({ message: `TLS key file ${keyFile} is not the key of ${certFile}` })
    }
    yield* Effect.try({
      try: () => server.setSecureContext({ cert, key }),
      catch: unusable(`TLS certificate file ${certFile}`)
    })
    inUse = cert + key
  })
  return keepLoaded({ load, interval: reloadInterval, consequence: "the last good certificate stays in use" })
}
