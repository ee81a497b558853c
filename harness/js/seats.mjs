// The chats in which plans are worked on: their presets and tools, and what dshd asks to have done with them.
import { call, callerOf, forwardingTool, rootOf } from './offer.mjs'

const SETTLE_MS = 250

// Gives each seat's chat its own tools in place of the usual ones, and has dshd veto its writes.
export function registerSeats(ctx, link, offer) {
  const { seats } = offer
  ctx.on('agent/created', ({ agent }) => {
    const seat = seats.find(({ chats }) => agent.session.id.startsWith(chats))
    try { if (seat) furnish(agent.ctx, link, seat) } catch {}
    for (const { name } of seat ? offer.tools : []) {
      try { agent.ctx.get('tools').restrict({ deny: [name] }) } catch {}
    }
  })
  ctx.on('tools/pre-execute', async ({ name, arguments: args, agent, signal }, next) => {
    const chat = agent ? rootOf(ctx, agent.session).id : ''
    const veto = seats.find(({ chats, guarded }) => chat.startsWith(chats) && guarded.includes(name))?.veto
    if (!veto) return next()
    const request = { tool: veto, arguments: { tool: name, arguments: args }, chat: callerOf(ctx, agent.session) }
    const { failed, text } = await call(link, request, { signal }).catch(({ message }) => ({ failed: true, text: message }))
    return failed ? { kind: 'deny', reason: text } : next()
  })
}

// Returns the presets that could not be registered, because the user has one with the same id.
export function registerPresets(ctx, link, offer) {
  const free = offer.presets.filter(({ id }) => !ctx.get('agentPresets').definitions.has(id))
  if (free.length) ctx.inject(['agentPresets'], (ctx) => offerPresets(ctx, link, free, offer))
  return offer.presets.filter((preset) => !free.includes(preset)).map(({ id }) => `preset ${id}`)
}

// Each is the base preset with one more row, and is made again when the user edits the base.
function offerPresets(ctx, link, presets, { basePreset, basicRows }) {
  const registry = ctx.agentPresets
  let made = [], madeFrom, timer
  const removeAll = async () => { for (const remove of await Promise.all(made)) remove?.().catch(() => {}) }
  const make = async () => {
    const others = [basePreset, registry.defaultId].filter((id) => !presets.some((preset) => preset.id === id))
    const base = others.map((id) => registry.definitions.get(id)).find(Boolean) ?? null
    if (base === madeFrom) return
    madeFrom = base
    if (made.length) await removeAll()
    made = presets.map(({ tools, text, ...preset }) => {
      const row = { id: 'dshd-seat', name: import.meta.url, config: { seat: { tools, text }, link } }
      const plugins = [...base?.config.plugins ?? basicRows, row]
      // Through the base's own context, where the names in its rows resolve.
      return (base?.context.get('agentPresets') ?? registry).register({ ...preset, plugins }).catch(() => {})
    })
  }
  make().catch(() => {})
  ctx.on('tools/change', () => {
    clearTimeout(timer)
    timer = setTimeout(() => make().catch(() => {}), SETTLE_MS).unref()
  })
  ctx.effect(() => () => { clearTimeout(timer); removeAll().catch(() => {}) })
}

// As a row of a preset, this file offers that preset's tools.
export const inject = ['tools', 'systemPrompt']
export const apply = (ctx, { seat, link }) => furnish(ctx, link, seat)

function furnish(ctx, link, { tools, text }) {
  for (const tool of tools) ctx.effect(() => ctx.get('tools').register(forwardingTool(ctx, tool, link)))
  ctx.effect(() => ctx.get('systemPrompt').section({ name: 'dshd-seat', order: 510, text: () => text }))
}

// What dshd may ask for. `stirred` is called when a chat that it has looked at has news.
export function createSeatCommands(ctx, { types, fields, notActivity }, stirred) {
  const watched = new Map()
  const stir = (session, isNews) => {
    const { id } = rootOf(ctx, session)
    if (!watched.has(id)) return
    watched.get(id).stirrings += 1
    if (isNews) stirred(id)
  }
  ctx.on('session/event', (session, { type }) => notActivity.includes(type) || stir(session, types.includes(type)))
  ctx.on('agent/status', ({ agent }) => stir(agent.session, true))
  ctx.on('agent/assistant-stream', ({ agent }) => agent && stir(agent.session, false))
  ctx.on('agent/request', async ({ agent }, next) => {
    const proposed = await next()
    const route = watched.get(agent.session.id)?.route
    const { reasoningEffort, ...rest } = proposed
    return route ? { ...rest, ...route } : proposed
  }, { prepend: true })

  const jobsOf = (chat) => ctx.get('jobs').list(chat).filter(({ owner, status }) => owner === chat && status === 'running')
  const familyOf = ({ session }) => ctx.get('agents').list().filter((each) => rootOf(ctx, each.session) === session)
  const queueOf = ({ inbox }) => [...inbox.nextTurn, ...inbox.nextStep]
  const brief = ({ type, time, data }) => ({ type, time, data: Object.fromEntries(fields.map((key) => [key, data[key]])) })
  return {
    async look({ chat, from, route }) {
      watched.set(chat, { stirrings: 0, ...watched.get(chat), route })
      const { agent, error } = await ctx.get('sessionController').resolveAgent(chat)
      if (error?.code === 'session/not-found') return null
      if (error) throw error
      const { session } = agent
      const events = session.snapshotEvents(from)
      const subagents = familyOf(agent).filter((each) => each !== agent && each.status === 'running')
      const { pending, lastUsed } = ctx.get('sessionProjections').stateOf(session, 'modelSelection')
      const seen = {
        next: from + events.length,
        events: events.filter(({ type }) => types.includes(type)).map(brief),
        reply: events.findLast(({ type }) => type === 'assistant/message')?.data.message.content,
        running: agent.status === 'running',
        helpers: [...jobsOf(chat).map(({ startedAt }) => startedAt), ...subagents.map(() => Date.now())],
        archived: ctx.get('workspaceRegistry')?.archivedSessionIds.includes(chat),
        queued: queueOf(agent).map(({ source }) => source.rpcId),
        access: callerOf(ctx, session).access,
        route: pending ?? lastUsed ?? ctx.get('agentDefaultModel').currentSelection(),
        stirrings: watched.get(chat)?.stirrings ?? 0,
      }
      await ctx.get('sessions').flush(session) // so that what dshd hears of outlives a crash
      return seen
    },
    forget: ({ chat }) => watched.delete(chat),
    withdraw({ chat, request }) {
      const agent = ctx.get('agents').get(chat)
      for (const { id, source } of agent ? queueOf(agent) : []) if (source.rpcId === request) agent.inbox.remove(id)
    },
    interrupt({ chat, turn }) {
      const agent = ctx.get('agents').get(chat)
      if (agent?.session.snapshotEvents().findLast(({ type }) => type === 'turn/start')?.data.turn !== turn) return
      for (const member of familyOf(agent)) {
        for (const { id, owner } of jobsOf(member.session.id)) ctx.get('jobs').kill(id, owner, 'dshd')
        member.cancel({ kind: 'hook', reason: 'dshd' }, { keepInbox: member === agent })
      }
    },
  }
}

// The command that runs a shell command in a chat's own sandbox.
export const createRunCommand = (ctx) => async ({ chat, command, timeoutMs }) => {
  const { agent: { session } } = await ctx.get('sessionController').resolveAgent(chat)
  const [shell, sandboxPolicy] = [ctx.get('shell'), ctx.get('sandboxPolicy').resolve({ session })]
  const spec = shell.resolve({ command, timeoutMs, workdir: session.header.cwd, sandboxPolicy })
  const { exitCode, timedOut, stdout, stderr } = await (await shell.execute(spec)).result()
  return { exitCode, timedOut, output: stdout.text + stderr.text }
}
