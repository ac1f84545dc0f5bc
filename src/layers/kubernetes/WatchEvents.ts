import { Chunk, Either, Option, Schema, Stream } from "effect"
import { type ClusterUnavailable, VersionExpired, type WatchEvent } from "../../services/Cluster.js"
import { refusal, Status } from "./Answers.js"
import { failure, type Request } from "./ApiClient.js"

type WatchError = ClusterUnavailable | VersionExpired

const eventTypes = { ADDED: "changed", MODIFIED: "changed", DELETED: "deleted", BOOKMARK: "bookmark" } as const

const parseJson = Option.liftThrowable((line: string): unknown => JSON.parse(line))
const isChange = Schema.is(
  Schema.Struct({
    type: Schema.Literal("ADDED", "MODIFIED", "DELETED", "BOOKMARK"),
    object: Schema.Struct({ metadata: Schema.Struct({ resourceVersion: Schema.NonEmptyString }) })
  })
)
const isError = Schema.is(Schema.Struct({ type: Schema.Literal("ERROR"), object: Status }))

/** The error for a refused watch. A version is too large when etcd was restored from a backup. */
export const watchError = (request: Request, status: Status): WatchError =>
  status.code === 410 ||
  status.details?.causes?.some(({ reason }) => reason === "ResourceVersionTooLarge") === true ||
  /too large resource version/i.test(status.message ?? "")
    ? new VersionExpired()
    : refusal(request, status)

const eventOf = (request: Request, line: string): Either.Either<WatchEvent, WatchError> => {
  const event = Option.getOrUndefined(parseJson(line))
  if (isChange(event)) {
    const { object, type } = event
    return Either.right({ type: eventTypes[type], object, resourceVersion: object.metadata.resourceVersion })
  }
  return Either.left(
    isError(event) ? watchError(request, event.object) : failure(request, "an event was cut short or malformed")
  )
}

/** The events of a watch's body, which has one on each line. Those before a failure are delivered first. */
export const eventsOf = (
  request: Request,
  body: Stream.Stream<string, ClusterUnavailable>
): Stream.Stream<WatchEvent, WatchError> =>
  Stream.splitLines(body).pipe(
    Stream.chunks,
    Stream.flatMap((lines) => {
      const events: Array<WatchEvent> = []
      const delivered = () => Stream.fromChunk(Chunk.unsafeFromArray(events))
      for (const line of lines) {
        if (line === "") continue
        const event = eventOf(request, line)
        if (Either.isLeft(event)) return Stream.concat(delivered(), Stream.fail(event.left))
        events.push(event.right)
      }
      return delivered()
    })
  )
