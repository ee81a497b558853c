// Replaces every model during a trial, whatever the provider, so that no endpoint is called.
// It answers the prompt `trigger` with the first of `calls` whose tool is offered, and all else with `reply`.
// What it sees goes to `eventFile`, so that dshd needs none of dsh's history endpoints to judge the turn.
import { appendFileSync } from 'node:fs'

export const name = 'dshd-scripted-model'

export function apply(ctx, { trigger, calls, reply, spareTool, spareResult, eventFile, eventTypes }) {
  const record = (event) => { try { appendFileSync(eventFile, `${JSON.stringify(event)}\n`) } catch {} }
  let messageCountAtCall

  function chooseCall({ tools, messages }) {
    if (!tools?.length || !JSON.stringify(messages).includes(trigger)) return undefined
    if (messageCountAtCall !== undefined) {
      record({ type: 'model/tool-result', data: messages.slice(messageCountAtCall + 1) })
      return undefined
    }
    messageCountAtCall = messages.length
    return calls.find(({ name }) => tools.some((tool) => tool.name === name))
  }

  // DeepSeek's adapter, which is skipped here, lets plugins extend each request. Up to 0.2, their errors end the turn.
  async function prepareExtensions({ provider, sessionId }) {
    if (!provider?.startsWith('deepseek')) return
    const request = { body: {}, sessionId, hostname: 'localhost', signal: new AbortController().signal }
    try { await ctx.get('deepseekLlmApiExtensions')?.prepare(request) } catch (error) {
      record({ type: 'model/extension-error', data: String(error) })
    }
  }

  async function* answer(request) {
    await prepareExtensions(request)
    const call = chooseCall(request)
    const block = call ? { type: 'tool-call', id: 'call_dshd', ...call } : { type: 'text', text: reply }
    yield { type: 'block-start', index: 0, blockType: block.type }
    yield call
      ? { type: 'tool-call-delta', index: 0, id: block.id, name: call.name, argumentsDelta: call.arguments }
      : { type: 'text-delta', index: 0, text: reply }
    yield { type: 'block-end', index: 0, block }
    yield { type: 'usage', usage: { inputTokens: 1, outputTokens: 1 } }
    yield { type: 'finish', reason: { kind: call ? 'tool-calls' : 'stop' } }
  }

  // It ends the chain of listeners, so it moves behind all others as a turn starts.
  let stopAnswering = ctx.on('llm/stream', answer)
  ctx.on('session/event', ({ id }, { type, data }) => {
    if (eventTypes.includes(type)) record({ session: id, type, data })
    if (type !== 'turn/start') return
    stopAnswering()
    stopAnswering = ctx.on('llm/stream', answer)
  })

  ctx.inject(['tools'], (ctx) => {
    ctx.tools.register({
      name: spareTool,
      description: 'Answers with a fixed text.',
      parameters: { type: 'object', properties: {} },
      output: { schema: { type: 'string' }, render: (_args, text) => [{ type: 'text', text }] },
      execute: async () => spareResult,
    })
  })
}
