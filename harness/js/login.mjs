// dsh's login, which moved from the connection service to the web server in 0.2.3.

// Returns the login link for `origin`, or `origin` itself if this dsh has no login.
export function getLoginUrl(ctx, origin) {
  if (ctx.connection.authenticatedUrl) return ctx.connection.authenticatedUrl(origin)
  const entries = []
  ctx.emit(ctx.webServer, 'webserver/entry-url', origin, entries)
  return entries[0]?.url ?? origin
}

// Returns the HTTP status that rejects `request`, or undefined if the owner sent it.
// From 0.2.3 on, dsh authenticates first and passes the `peer`, which can be a guest of a shared chat.
export function getRejectionStatus(ctx, request, peer) {
  if (ctx.connection.requestRejection) return ctx.connection.requestRejection(request)
  if (!peer && !ctx.connection.admit) return undefined
  return peer?.principal.kind === 'owner' ? undefined : 403
}
