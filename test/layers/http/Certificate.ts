import { generateKeyPairSync, sign, X509Certificate } from "node:crypto"
import { writeFileSync } from "node:fs"
import { join } from "node:path"

const der = (tag: number, ...parts: Array<Buffer>) => {
  const body = Buffer.concat(parts)
  const { length } = body
  const size = length < 128 ? [length] : length < 256 ? [0x81, length] : [0x82, length >> 8, length & 255]
  return Buffer.concat([Buffer.from([tag, ...size]), body])
}
const sequence = (...parts: Array<Buffer>) => der(0x30, ...parts)
const hex = (text: string) => Buffer.from(text, "hex")

const version3AndSerial = hex("a003020102020101")
const ecdsaWithSha256 = sequence(hex("06082a8648ce3d040302"))
const validity = sequence(der(0x17, Buffer.from("200101000000Z")), der(0x18, Buffer.from("21000101000000Z")))
const loopbackAltName = der(0xa3, sequence(sequence(hex("0603551d11"), der(0x04, sequence(hex("87047f000001"))))))

/** Writes a self-signed certificate for 127.0.0.1 and its key, with no tool but Node. */
export const writeCertificate = (directory: string, commonName: string) => {
  const { publicKey, privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" })
  const name = sequence(der(0x31, sequence(hex("0603550403"), der(0x0c, Buffer.from(commonName)))))
  const spki = publicKey.export({ type: "spki", format: "der" })
  const body = sequence(version3AndSerial, ecdsaWithSha256, name, validity, name, spki, loopbackAltName)
  const signature = der(0x03, hex("00"), sign("sha256", body, privateKey))
  const ca = new X509Certificate(sequence(body, ecdsaWithSha256, signature)).toString()
  const [certFile, keyFile] = [join(directory, "tls.crt"), join(directory, "tls.key")]
  writeFileSync(certFile, ca)
  writeFileSync(keyFile, privateKey.export({ type: "pkcs8", format: "pem" }))
  return { ca, certFile, keyFile, reloadInterval: 20 }
}
