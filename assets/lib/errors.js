// The errors that the user is told of. Any other is a bug, and goes to the console.

export class UserError extends Error {}

/** The user has stopped an upload. */
export class CancelledError extends UserError {}

export class ConnectionError extends UserError {}

/** The server no longer has the compilation. */
export class ExpiredError extends UserError {}

/** Another run of the server sent this page. */
export class RestartedError extends ExpiredError {}
