// Registers the tools, routes and guidance that dshd lists, and forwards each call to it.
import { connect } from 'node:net'
import { createInterface } from 'node:readline'
import { getRejectionStatus } from './login.mjs'

// Each `register*` function returns the names that could not be registered, because another plugin holds them.
export const registerTools = (ctx, link, { tools }) =>
  registerEach(ctx, tools, (tool) => ctx.get('tools').register(forwardingTool(ctx, tool, link)))

export function registerRoutes(ctx, link, { routes }) {
  const handler = (request, response, peer) => forwardRoute(ctx, request, response, peer, link)
  return registerEach(ctx, routes, (path) => ctx.webServer.register({ kind: 'exact', path, handler }))
}

export const registerGuidance = (ctx, { sections }) => registerEach(ctx, sections, ({ text, chats, ...section }) => {
  const getText = ({ agent }) => (agent?.session.id ?? '').startsWith(chats) ? text : ''
  return ctx.get('systemPrompt').section({ ...section, text: getText })
})

export const registerSkills = (ctx, { skills }) => registerEach(ctx, skills, (skill) => ctx.get('skills').register(skill))

function registerEach(ctx, items, register) {
  const skipped = []
  for (const item of items) {
    try { ctx.effect(() => register(item)) } catch { skipped.push(item.name ?? item) }
  }
  return skipped
}

export const callerOf = (ctx, session) => ({
  id: session.id,
  root: rootOf(ctx, session).id,
  workspace: session.header.cwd,
  folder: ctx.get('workingDirectory')?.get(session) ?? session.header.cwd,
  access: ctx.get('sandboxPolicy')?.resolve({ session }).mode,
  prompts: ctx.get('approval')?.effectivePolicy(session),
  route: (({ provider, model, reasoningEffort } = {}) => ({ provider, model, reasoningEffort }))(session.requestHeader?.()?.config),
})

export function forwardingTool(ctx, tool, link) {
  const execute = async (args, { agent, callId, signal }) => {
    const chat = callerOf(ctx, agent.session)
    const prompt = (reason, signal) => ctx.get('approval').request({ agent, toolName: tool.name, callId, reason, signal })
    const answer = await call(link, { tool: tool.name, arguments: args, chat }, { signal, prompt })
    if (answer.failed) throw new Error(answer.text)
    return answer.text
  }
  return { ...tool, execute, output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] } }
}

export function rootOf(ctx, session) {
  const parent = session.header.origin === 'subagent' && ctx.get('agents').get(session.header.parentSession)
  return parent ? rootOf(ctx, parent.session) : session
}

async function forwardRoute(ctx, request, response, peer, link) {
  const mostBytes = link.bodyBytes
  const reply = (status, text) => { try { response.writeHead(status, { 'content-type': 'application/json' }).end(text) } catch {} }
  try {
    const rejection = getRejectionStatus(ctx, request, peer)
    if (rejection) return reply(rejection, '{}')
    const pieces = []
    let size = 0
    for await (const piece of request) if ((size += piece.length) <= mostBytes) pieces.push(piece)
    if (size > mostBytes) return reply(413, JSON.stringify({ error: `the body is longer than ${mostBytes} bytes` }))
    const { status, text } = await call(link, { route: request.url, method: request.method, body: Buffer.concat(pieces).toString() })
    reply(status, text)
  } catch (error) {
    reply(503, JSON.stringify({ error: error.message, code: 'not-running' }))
  }
}

// One request. dshd sends a line every second until its answer, so silence means that it is frozen.
export function call({ path, silenceMs, answerBytes }, request, { signal, prompt } = {}) {
  const over = new AbortController()
  const socket = connect(path)
  const send = (message) => socket.write(`${JSON.stringify(message)}\n`)
  return new Promise((resolve, reject) => {
    const fail = (why) => reject(new Error(`dshd, the supervisor, ${why}. Ask the user to run \`dshd ctl status\``))
    const hear = (line) => {
      const { alive, progress, ask, text, ...rest } = JSON.parse(line)
      if (typeof text === 'string') resolve({ text, ...rest })
      else if (ask) prompt(ask, over.signal).catch(() => 'unavailable').then((answer) => socket.writable && send({ answer }))
      else if (!alive && !progress) throw new TypeError()
      watchdog.refresh()
    }
    const watchdog = setTimeout(() => fail('does not answer'), silenceMs)
    over.signal.addEventListener('abort', () => clearTimeout(watchdog))
    const hangUp = () => socket.end(`${JSON.stringify({ answer: 'cancelled', by: signal.reason?.kind })}\n`, () => reject(signal.reason))
    signal?.addEventListener('abort', hangUp, { signal: over.signal })
    socket.on('error', (error) => fail(`cannot be reached (${error.code})`))
    socket.on('data', () => socket.bytesRead > answerBytes && fail('gave an answer that is too long'))
    socket.on('close', () => fail('went away before it answered, so the outcome is not known'))
    createInterface({ input: socket }).on('error', () => {}).on('line', (line) => {
      try { hear(line) } catch { fail('gave an answer that makes no sense') }
    })
    send(request)
  }).finally(() => { over.abort(); socket.destroy() })
}
