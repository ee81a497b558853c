// The read-only routes on which the bridge reports dsh's internal state. Each fails alone.
import { readFileSync, statSync } from 'node:fs'
import { Script } from 'node:vm'
import { getRejectionStatus } from './login.mjs'

const PHASES = ['pending', 'loading', 'active', 'failed', null, 'unloading']
const [ACTIVE, FAILED] = [PHASES.indexOf('active'), PHASES.indexOf('failed')]

export function serveQueries(ctx) {
  serveQuery(ctx, 'browser-code', () => parseBrowserCode(ctx))
  serveQuery(ctx, 'rows', () => listRows(ctx))
  serveQuery(ctx, 'jobs', () => listJobs(ctx))
  serveQuery(ctx, 'loaded', () => listLoaded(ctx))
  serveQuery(ctx, 'failed-parts', () => listFailedParts(ctx))
  serveQuery(ctx, 'rejected-edits', watchRejectedEdits(ctx))
}

function serveQuery(ctx, topic, getResult) {
  const handler = (request, response, peer) => {
    try {
      const rejection = getRejectionStatus(ctx, request, peer)
      const body = rejection ? '{}' : JSON.stringify(getResult())
      response.writeHead(rejection ?? 200, { 'content-type': 'application/json' }).end(body)
    } catch (error) {
      response.writeHead(500).end(String(error))
    }
  }
  ctx.effect(() => ctx.webServer.register({ kind: 'exact', path: `/double/bridge/${topic}`, handler }))
}

const parsed = new Map()

function parseBrowserCode(ctx) {
  const modules = ctx.get('clientModules')
  return modules.graph().entries.map(({ id, rev }) => {
    const path = modules.clientPath(id)
    if (parsed.get(id)?.rev !== rev) parsed.set(id, { id, rev, path, error: getSyntaxError(path) })
    return parsed.get(id)
  })
}

function getSyntaxError(path) {
  try {
    new Script(readFileSync(path, 'utf8'))
    return null
  } catch (error) {
    return String(error)
  }
}

// In the form of dsh's own inventory.
function listRows(ctx) {
  return [...ctx.get('loader').entries()].filter(({ options }) => !options.group).map((entry) => ({
    entryId: entry.id, moduleName: entry.options.name, enabled: !entry.disabled, fiberPhase: PHASES[entry.fiber?.state] ?? null,
  }))
}

// In the form of dsh's own list of chats.
function listLoaded(ctx) {
  return ctx.get('agents').list().map(({ status, session: { id, header } }) => ({
    sessionId: id, running: status === 'running', origin: header.origin, parentSessionId: header.parentSession,
  }))
}

function listJobs(ctx) {
  return ctx.get('agents').list().flatMap(({ session }) =>
    ctx.get('jobs').list(session.id).map(({ owner, status, label }) => ({ owner, status, label })))
}

// A plugin counts as active even when something that it started has failed.
function listFailedParts(ctx) {
  const fibers = [...ctx.registry.values()].flatMap(({ fibers }) => [...fibers])
  return fibers.filter((fiber) => fiber.state === FAILED && fiber.entry?.fiber?.state === ACTIVE)
    .map(({ entry, _error, _failure }) => ({ row: entry.options.id, error: String(_failure?.reason ?? _error) }))
}

// dsh goes on with the old configuration of a row whose new one is invalid. Before 0.2 it drops the whole edit.
function watchRejectedEdits(ctx) {
  let dropped
  ctx.on('hmr/config-update-failed', (file, error) => {
    try { dropped = { file, at: statSync(file).ctimeMs, row: null, error: String(error.message) } } catch {}
  })
  const invalid = ({ options: { id, config }, fiber }) => {
    if (fiber?.state !== ACTIVE || !config || JSON.stringify(config).includes('__jsExpr')) return []
    const { issues } = fiber.runtime.Config?.['~standard'].validate(JSON.parse(JSON.stringify(config))) ?? {}
    return issues ? [{ row: id, error: issues.map(({ message }) => message).join('; ') }] : []
  }
  return () => [
    ...[...ctx.get('loader').entries()].flatMap(invalid),
    ...dropped ? [{ ...dropped, editedAfterMs: statSync(dropped.file).ctimeMs - dropped.at }] : [],
  ]
}
