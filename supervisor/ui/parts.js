// The small pieces that every card is made of.
import { h } from './dom.js'
import { icon } from './icons.js'
import { ago, clock, named, t } from './words.js'

export const TONES = {
  healthy: 'good', degraded: 'warn', starting: 'busy', recovering: 'warn', down: 'bad', stopped: 'plain', unknown: 'plain',
}

export const card = (id, title, tools, ...body) => h('section.card', { id, 'aria-label': title },
  h('header', h('h2', title), h('.tools', tools)), body)

export const badge = (tone, text) => h('span.badge', { class: tone }, text)

export const stateBadge = (state) => badge(TONES[state], named('state', state))

export const empty = (text) => h('p.empty', text)

export const when = (view, time) => h('time.faint', { title: clock(time, view.now) }, ago(time, view.now))

// dshd's sentences put commands in backticks.
export const prose = (text) => text.split(/`([^`\n]+)`/).map((piece, index) => index % 2 ? h('code', piece) : piece)

export const notice = (tone, title, body, ...tools) => h('.notice', { class: tone },
  icon(tone), h('.words', h('strong', title), body), h('.tools', tools))

export const fold = (props, summary, ...body) => h('details', props, h('summary', icon('chevron'), summary), h('.folded', body))

// Rows whose value is empty are left out.
export const facts = (...rows) => h('dl.facts', rows.map(([name, value]) => Boolean(value) && [h('dt', name), h('dd', value)]))

export const button = (label, onclick, props = {}) => h('button', { type: 'button', onclick, ...props }, label)

// `ask` is a dialog that comes first. A busy button is not `disabled`, which would take its focus.
export function action(view, label, operation, given = {}, { ask, style, quiet, then } = {}) {
  const isBusy = view.isBusy(operation, given), isOff = isBusy || Boolean(view.feed.fault)
  const go = (more) => view.run(operation, given, { quiet, more }).then(then)
  // The second click of a double one may land on the button that has moved into this one's place.
  const onclick = ({ detail }) => isOff || detail > 1 || (ask ? view.open({ ...ask, confirm: { label, go, canForce: ask.canForce } }) : go())
  return button([isBusy && icon('running'), label], onclick, { key: operation, class: style, 'aria-disabled': isOff })
}

export const asking = (title, hint, canForce = false) => ({ title, canForce, body: () => h('p', hint) })

export function choices(view, name, label, options, chosen) {
  return h('.choices', { role: 'group', 'aria-label': label }, options.map(([value, text]) =>
    button(text, () => view.set({ [name]: value }), { 'aria-pressed': String(value === chosen) })))
}

// The first few of a list, until the rest is asked for.
export function few(view, name, items, most, draw, isPinned = () => false) {
  const isWhole = view.local[name]
  const more = button(isWhole ? t('showFewer') : t('showAll', items.length), () => view.set({ [name]: !isWhole }), { class: 'more' })
  return [h('.rows', items.filter((item, index) => isWhole || index < most || isPinned(item)).map(draw)), items.length > most && more]
}

export const dshAddress = (view) => view.data.status.main.url

export const outLink = (href, label, style = 'link') => h('a', { href, class: style, target: '_blank', rel: 'noreferrer' }, label)

export function chatLink(view, chat, label = t('openChat')) {
  if (view.host.openChat) return button(label, () => view.host.openChat(chat), { class: 'link' })
  return outLink(`${dshAddress(view)}#dshd-chat=${encodeURIComponent(chat)}`, label)
}
