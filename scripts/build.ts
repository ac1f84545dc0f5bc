/** Writes `dist/`: the library, module by module with declarations, the command as a bundle, and its page. */
import { build, type Plugin } from "esbuild"
import { execFileSync } from "node:child_process"
import { readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs"
import { createRequire } from "node:module"
import { join } from "node:path"
import { parseArgs } from "node:util"

const { values } = parseArgs({
  options: { out: { type: "string", default: "dist" }, "command-only": { type: "boolean" } }
})
const { out } = values
const require = createRequire(import.meta.url)

/** The package does not declare that its modules only define things, so none that is unused would be left out. */
const pureKubernetesClient: Plugin = {
  name: "pure-kubernetes-client",
  setup: ({ onResolve }) =>
    onResolve({ filter: /^\./ }, ({ importer, path, resolveDir }) =>
      importer.includes("@kubernetes/client-node") ? { path: join(resolveDir, path), sideEffects: false } : undefined
    )
}

rmSync(out, { recursive: true, force: true })

if (values["command-only"] !== true) {
  const tsc = require.resolve("typescript/bin/tsc")
  execFileSync(process.execPath, [tsc, "-p", "tsconfig.build.json", "--outDir", join(out, "lib")], { stdio: "inherit" })
}

const command = await build({
  entryPoints: ["src/main.ts"],
  outdir: out,
  chunkNames: "chunks/[name]-[hash]",
  bundle: true,
  splitting: true,
  format: "esm",
  platform: "node",
  target: "node20",
  // These find their WebAssembly and native code beside their own files.
  external: ["@electric-sql/pglite", "fs-native-extensions", "pg-native"],
  banner: {
    js: `import { createRequire as requireFrom } from "node:module"; const require = requireFrom(import.meta.url);`
  },
  // Less text to parse at each start. Names stay, so that a stack trace can still be read.
  minifyWhitespace: true,
  lineLimit: 200,
  plugins: [pureKubernetesClient],
  metafile: true,
  logLevel: "warning"
})

const page = await build({
  entryPoints: ["main.tsx", "main.css", "index.html", "icon.svg"].map((file) => `src/layers/page/browser/${file}`),
  outdir: join(out, "page"),
  loader: { ".html": "copy", ".svg": "copy" },
  bundle: true,
  minify: true,
  format: "esm",
  target: "es2023",
  metafile: true,
  logLevel: "warning"
})

const inputs = [command, page].flatMap(({ metafile }) => Object.keys(metafile.inputs))
const bundled = new Set(inputs.flatMap((path) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(path) ?? []))
const notices = [...bundled].sort().map((folder) => {
  const { license, name, version } = JSON.parse(readFileSync(join(folder, "package.json"), "utf8")) as Record<
    string,
    string
  >
  const texts = readdirSync(folder).filter((file) => /^(licen[cs]e|notice)/i.test(file))
  return [`${name} ${version} (${license})`, ...texts.map((file) => readFileSync(join(folder, file), "utf8"))].join(
    "\n\n"
  )
})
writeFileSync(join(out, "THIRD_PARTY_NOTICES.txt"), notices.join(`\n${"-".repeat(80)}\n`))
