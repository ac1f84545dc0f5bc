import { defineConfig } from "eslint/config"
import typescript from "typescript-eslint"

const drivers = [
  "pg",
  "pg-*",
  "@effect/sql*",
  "@effect/platform*",
  "@effect/rpc",
  "@effect/cli",
  "@electric-sql/*",
  "@kubernetes/*",
  "@connectrpc/*",
  "node:*",
  "!node:buffer",
  "!node:crypto"
]

/** Imports point one way: main.ts → layers → services → domain. Drivers appear only under layers. */
const importRule = (folder, above) => ({
  files: [`src/${folder}/**`],
  rules: {
    "no-restricted-imports": [
      "error",
      {
        patterns: [
          {
            group: [...above.map((name) => `**/${name}/**`), "**/main.js", "**/index.js", "**/testing.js"],
            message: `src/${folder} may not import from above.`
          },
          ...(folder === "layers" ? [] : [{ group: drivers, message: "Drivers belong under src/layers." }])
        ]
      }
    ]
  }
})

export default defineConfig(
  { ignores: ["dist/", ".cache/", "src/domain/idl/"] },
  typescript.configs.strict,
  {
    rules: {
      "@typescript-eslint/no-unused-vars": ["error", { argsIgnorePattern: "^_", ignoreRestSiblings: true }],
      // `Effect.async<void>` and its kin are how Effect spells "no result".
      "@typescript-eslint/no-invalid-void-type": "off"
    }
  },
  {
    files: ["src/**/*.{ts,tsx}"],
    extends: [typescript.configs.recommendedTypeCheckedOnly],
    languageOptions: { parserOptions: { projectService: true } }
  },
  importRule("domain", ["services", "layers"]),
  importRule("services", ["layers"]),
  importRule("layers", [])
)
