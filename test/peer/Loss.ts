/** The database is away while the middle half of a fan-out is created. Then it is back, and every action succeeds. */
import { Array, Console, Duration, Effect } from "effect"
import * as Assert from "node:assert/strict"
import { phaseNumber } from "../../src/domain/Phase.js"
import { taskAction } from "../../src/layers/memory/TaskActionBuilder.js"
import * as Recorder from "../support/Recorder.js"
import { query } from "../support/servers/Postgres.js"
import * as Proxy from "../support/servers/Proxy.js"
import * as Wire from "./Wire.js"
import { actionId, countRows, soon, type World } from "./World.js"

const FLYTE_LABEL = "flyte.org/terminal-status-recorded=true"
const OWN_LABEL = "flyte-recorder/recorded=true"
const succeeded = `phase = ${phaseNumber("SUCCEEDED")}`

/** Lets the watchers meet the last of what was created during the outage. */
const OUTAGE_TAIL = "1 second"

type Beside = (flyteUrl: string, databaseUrl: string) => ReadonlyArray<string>

const fanOut = (world: World, beside?: Beside) =>
  Effect.gen(function* () {
    const { actions, taskActions } = world
    const database = yield* world.postgres.createDatabase
    const proxy = yield* Proxy.start(world.postgres.port)
    const flyte = yield* world.flyte(proxy.through(database))
    if (beside) {
      yield* Recorder.start([...beside(flyte.url, proxy.through(database)), ...world.cluster, "--receipt", "own"])
    }
    const names = Array.makeBy(actions, (index) => `a${index}`)
    const manifest = (name: string, phase: "RUNNING" | "SUCCEEDED") =>
      taskAction({ name, phase, parent: name === "a0" ? undefined : "a0" })
    const create = (part: Array<string>) => taskActions.createAll(part.map((name) => manifest(name, "RUNNING")))
    const finish = (name: string) => taskActions.setStatus(`run1-${name}`, manifest(name, "SUCCEEDED").status)
    const allLabelled = (label: string) =>
      soon(
        label,
        Effect.map(Effect.delay(taskActions.list(label), "3 seconds"), (list) => list.length),
        actions,
        "5 minutes"
      )
    const quarter = Math.ceil(actions / 4)

    yield* create(names.slice(0, quarter))
    yield* soon("rows before the outage", countRows(database), quarter)
    const parent = yield* Wire.open(flyte.url, "actions.ActionsService/WatchForUpdates", [
      { parentActionId: actionId() }
    ])
    yield* Effect.zipRight(proxy.refuse, proxy.cut)
    const [outage] = yield* Effect.timed(
      Effect.zipRight(create(names.slice(quarter, -quarter)), Effect.sleep(OUTAGE_TAIL))
    )
    yield* proxy.accept
    yield* create(names.slice(-quarter))
    yield* Effect.forEach(names.toReversed(), finish, { concurrency: 16 })

    yield* allLabelled(FLYTE_LABEL)
    if (beside) yield* allLabelled(OWN_LABEL)
    const ends = () =>
      parent.messages
        .map(({ actionUpdate }) => actionUpdate)
        .filter((update) => update?.phase === "ACTION_PHASE_SUCCEEDED" && update.actionId.name !== "a0")
    const told = Effect.sync(() => new Set(ends().map((update) => update.actionId.name)).size)
    yield* soon("children whose end the parent heard of", told, actions - 1)

    const lost = actions - (yield* countRows(database))
    const unfinished = yield* countRows(database, `not ${succeeded}`)
    const seconds = Duration.toSeconds(outage).toFixed(1)
    yield* Console.log(
      `  ${actions} actions, outage ${seconds} s: ${lost} lost, ${unfinished} unfinished, ${actions} labelled by Flyte, ` +
        `${actions - 1} ends told to the parent`
    )
    return { database, lost, unfinished }
  })

/** Flyte alone loses actions; `audit` names exactly those, and `audit --repair` brings them back. */
export const flyteAlone = (world: World) =>
  Effect.gen(function* () {
    const { database, lost } = yield* fanOut(world)
    Assert.ok(lost > 0, "Flyte lost nothing, so the comparison shows nothing")
    const audit = (...flags: Array<string>) =>
      Recorder.run(["audit", "--database-url", database, ...world.cluster, ...flags])

    const found = yield* audit()
    yield* Console.log(found.output.replace(/^/gm, "  | "))
    Assert.equal(found.code, 1)
    Assert.match(found.output, new RegExp(`missing row +${lost}\\b`))
    Assert.match(found.output, new RegExp(`labelled.* ${lost}\\b|\\b${lost} .*labelled`))
    Assert.deepEqual(yield* query(database, "select from pg_class where relname like 'flyte_recorder%'"), [])
    const repair = yield* audit("--repair")
    yield* Console.log(repair.output.replace(/^/gm, "  | "))
    Assert.deepEqual([repair.code, (yield* audit()).code], [0, 0])
    Assert.equal(yield* countRows(database, succeeded), world.actions)
  })

const losesNothing = (beside: Beside) => (world: World) =>
  Effect.map(fanOut(world, beside), ({ lost, unfinished }) => Assert.deepEqual([lost, unfinished], [0, 0]))

/** `serve` on Flyte's database, through the same outage. */
export const besideServe = losesNothing((_, database) => ["serve", "--database-url", database])

/** `watch`, which reaches the database only through Flyte. */
export const besideWatch = losesNothing((flyte) => ["watch", "--run-service", flyte])
