import { Data } from "effect"

/** The server cannot start with these settings. The message names the setting and the cause. */
export class ServerSetupFailed extends Data.TaggedError("ServerSetupFailed")<{ readonly message: string }> {}

/** A token file is missing, unreadable or holds no token. The message names the file, and never its content. */
export class TokenFileInvalid extends Data.TaggedError("TokenFileInvalid")<{ readonly message: string }> {}
