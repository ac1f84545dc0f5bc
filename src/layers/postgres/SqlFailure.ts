import type { SqlError } from "@effect/sql/SqlError"
import { Predicate } from "effect"
import { RecordRejected, StatusCode, Unavailable, VerificationFailed } from "../../domain/Errors.js"

/** The SQLSTATE, if the server answered with an error. Socket errors have a `code` too, but no severity. */
export const sqlStateOf = ({ cause }: SqlError): string | undefined =>
  Predicate.hasProperty(cause, "severity") && Predicate.hasProperty(cause, "code") ? String(cause.code) : undefined

/** What went wrong, in the driver's words. A refused connection to a host with several addresses has only a code. */
export const reasonOf = ({ cause, message }: SqlError): string =>
  (Predicate.isError(cause) && cause.message) || (Predicate.hasProperty(cause, "code") ? String(cause.code) : message)

/**
 * Whether no statement would have fared better: no answer, a broken connection (08), exhausted resources (53), a
 * server that is starting or stopping (57P), or one that has become a standby (25006).
 */
export const isOutage = (error: SqlError): boolean => /^(08|53|57P|25006)/.test(sqlStateOf(error) ?? "08")

/** Whether the same statement may succeed soon: an outage, a conflict (40), a lock timeout or a cancellation. */
export const isTransient = (error: SqlError): boolean =>
  isOutage(error) || /^(40|55P03|57014)/.test(sqlStateOf(error) ?? "")

const unavailable = (error: SqlError) => new Unavailable({ message: `the database is unavailable: ${reasonOf(error)}` })

/** A failed update or read. Whatever the cause, it says nothing on whether a row exists. */
export const queryFailure = (error: SqlError): Unavailable | VerificationFailed =>
  isTransient(error)
    ? unavailable(error)
    : new VerificationFailed({ message: `the database failed: ${reasonOf(error)}` })

/** A failed insert. */
export const recordFailure = (error: SqlError): Unavailable | RecordRejected =>
  isTransient(error)
    ? unavailable(error)
    : new RecordRejected({ code: StatusCode.Internal, message: `the database failed: ${reasonOf(error)}` })
