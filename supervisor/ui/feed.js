// The line to dshd: one long poll for all that is mounted, and only while the tab is on view.
const RETRY_MS = 1000
const REST_MS = 50
const SILENCE_MS = 35_000 // dshd answers within 25 s, even with no news
const FAULTS = { 401: 'logged-out', 403: 'logged-out', 503: 'no-dshd' }

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms))

export class Feed {
  overview = null
  fault = null // 'unreachable', 'no-dshd', 'logged-out', or 'error' with dshd's words in `error`
  error = null
  pageLink = null
  #endpoint
  #wantsPageLink
  #getHeaders
  #listeners = new Set()
  #polling = null
  #heardAt = 0
  #lostAt = null

  constructor(endpoint, { wantsPageLink = false, getHeaders = () => ({}) } = {}) {
    this.#endpoint = endpoint
    this.#wantsPageLink = wantsPageLink
    this.#getHeaders = getHeaders
    document.addEventListener('visibilitychange', () => this.#adjust())
  }

  // By dshd's clock. It stands still while nothing is known.
  get now() {
    return (this.overview?.now ?? 0) + ((this.#lostAt ?? performance.now()) - this.#heardAt) / 1000
  }

  subscribe(listener) {
    this.#listeners.add(listener)
    this.#adjust()
    return () => { this.#listeners.delete(listener); this.#adjust() }
  }

  // It never rejects: a `fault` says that there was no answer.
  async press(operation, given = {}, signal = null) {
    try {
      const body = JSON.stringify({ operation, arguments: given })
      const headers = { 'content-type': 'application/json', ...this.#getHeaders() }
      const reply = await fetch(this.#endpoint, { method: 'POST', headers, body, signal })
      if (FAULTS[reply.status]) return { fault: FAULTS[reply.status] }
      return reply.status === 413 ? { error: await reply.text() } : await reply.json()
    } catch {
      return { fault: 'unreachable' }
    }
  }

  #adjust() {
    const isWanted = this.#listeners.size > 0 && !document.hidden
    if (isWanted && !this.#polling) this.#poll((this.#polling = new AbortController()).signal)
    if (!isWanted) { this.#polling?.abort(); this.#polling = null }
  }

  async #poll(signal) {
    const ticking = setInterval(() => this.#tell(), 1000)
    signal.addEventListener('abort', () => clearInterval(ticking))
    let version = null
    while (!signal.aborted) {
      const { result, fault, error } = await this.press('overview', { version }, AbortSignal.any([signal, AbortSignal.timeout(SILENCE_MS)]))
      if (signal.aborted) return
      // The link must be at hand before dsh goes down, and each dshd has its own.
      if (result && !version && this.#wantsPageLink) this.pageLink = (await this.press('page link')).result?.page ?? this.pageLink
      if (result) [this.overview, this.#heardAt] = [result, performance.now()]
      this.fault = result ? null : fault ?? 'error'
      this.#lostAt = result ? null : this.#lostAt ?? performance.now()
      this.error = error
      version = result?.version ?? null
      this.#tell()
      await pause(result ? REST_MS : RETRY_MS)
    }
  }

  #tell() {
    for (const listener of this.#listeners) listener()
  }
}
