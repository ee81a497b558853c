// dshd's bridge. It tells dshd what only dsh knows, and decides nothing.
// One unhandled error here would end dsh, so every path swallows its own.
import { connect } from 'node:net'
import { createInterface } from 'node:readline'
import { getLoginUrl } from './login.mjs'
import { registerGuidance, registerRoutes, registerSkills, registerTools } from './offer.mjs'
import { serveQueries } from './queries.mjs'
import { createRunCommand, createSeatCommands, registerPresets, registerSeats } from './seats.mjs'

const RECONNECT_MS = 250
const MAX_COMMAND_BYTES = 1 << 20

export const name = 'dshd-bridge'

export function apply(ctx, config) {
  ctx.inject(['webServer', 'connection'], (ctx) => {
    runGuarded(() => serveQueries(ctx))
    whenReady(ctx, () => runGuarded(() => ctx.effect(() => start(ctx, config))))
  })
}

function runGuarded(action) {
  try { action() } catch {}
}

// By then the user's plugins have registered their names, which take precedence over dshd's.
function whenReady(ctx, callback) {
  const appReady = ctx.get('appReady')
  if (appReady) appReady.onReady(callback)
  else ctx.get('loader')?.await().then(callback, () => {})
}

function start(ctx, config) {
  let socket, timer, disposed = false
  const send = (message, target = socket) => runGuarded(() => target.write(`${JSON.stringify(message)}\n`))
  const { skipped, unsupported, commands } = startFeatures(ctx, config, send)
  if (!config.socket) return () => {}

  const execute = async (line, source) => {
    const { number, verb, ...request } = JSON.parse(line)
    try { send({ answers: number, value: await commands[verb](request) }, source) } catch (error) {
      send({ answers: number, error: String(error?.message ?? error) }, source)
    }
  }
  // Each connection starts with the login link, so that a restarted dshd gets it again.
  const connectToDshd = () => {
    if (disposed) return
    const origin = ctx.webServer.getOrigin?.() ?? `http://127.0.0.1:${ctx.webServer.port}`
    const greeting = { url: origin, skipped, unsupported, seats: 'look' in commands, running: [] }
    runGuarded(() => { greeting.url = getLoginUrl(ctx, origin) })
    runGuarded(() => { greeting.advertisedUrl = ctx.get('webApp').getAdvertisedUrl() })
    runGuarded(() => { greeting.running = listRunningChats(ctx) })
    const connection = socket = connect(config.socket)
    socket.on('error', () => {}).on('close', () => { timer = setTimeout(runGuarded, RECONNECT_MS, connectToDshd).unref() })
    let pendingBytes = 0
    socket.unref().on('data', (chunk) => {
      pendingBytes = chunk.includes('\n') ? 0 : pendingBytes + chunk.length
      if (pendingBytes > MAX_COMMAND_BYTES) connection.destroy()
    })
    createInterface({ input: connection }).on('error', () => {}).on('line', (line) => execute(line, connection).catch(() => {}))
    send({ bridge: greeting })
  }
  ctx.on('session/event', ({ id }, { type, data }) => {
    const { everywhere, prefix, types, bare } = config.follow
    if (!(id.startsWith(prefix) ? types : everywhere).includes(type)) return
    send({ chat: id, type, data: bare.includes(type) ? {} : data })
  })
  ctx.on('agent/status', ({ agent, status }) => runGuarded(() => {
    if (isChat(agent)) send({ turning: agent.session.id, running: status === 'running' })
  }))
  runGuarded(connectToDshd)
  return () => { disposed = true; clearTimeout(timer); socket?.destroy() }
}

// Starts each feature whose requirements this dsh meets. `unsupported` has the reason for each of the others.
function startFeatures(ctx, { socket, offer, follow, requirements, alternatives }, send) {
  const skipped = [], unsupported = {}, commands = {}
  const link = { path: socket, ...offer?.limits }
  const starters = {
    'tools': () => skipped.push(...registerTools(ctx, link, offer)),
    'routes': () => skipped.push(...registerRoutes(ctx, link, offer)),
    'guidance': () => skipped.push(...registerGuidance(ctx, offer)),
    'skills': () => skipped.push(...registerSkills(ctx, offer)),
    'presets': () => skipped.push(...registerPresets(ctx, link, offer)),
    'plans': () => {
      registerSeats(ctx, link, offer)
      Object.assign(commands, createSeatCommands(ctx, follow.seats, (chat) => send({ stirred: chat })))
    },
    'verification commands': () => { commands.run = createRunCommand(ctx) },
  }
  const hasMember = (path) => {
    const [service, member] = path.split('.')
    return ctx.get(service)?.[member] !== undefined
  }
  for (const [feature, requiredMembers] of Object.entries(offer ? requirements : {})) {
    try {
      const missing = requiredMembers.find((member) => !(alternatives[member] ?? [member]).some(hasMember))
      if (missing) unsupported[feature] = `this dsh has no ${missing}`
      else starters[feature]?.()
    } catch (error) {
      unsupported[feature] = String(error)
    }
  }
  return { skipped, unsupported, commands }
}

const isChat = ({ session }) => session.header.origin !== 'subagent'

const listRunningChats = (ctx) =>
  ctx.get('agents').list().filter((agent) => isChat(agent) && agent.status === 'running').map(({ session }) => session.id)
