// The parts that are shown inside dsh. Each has a shadow root, so that neither side's styles reach the other.
import { approvals, requests } from './approvals.js'
import { banner } from './banner.js'
import { boards } from './board.js'
import { dock } from './dock.js'
import { h } from './dom.js'
import { Feed } from './feed.js'
import { health } from './health.js'
import { evolutions, incidents } from './history.js'
import { connection, troubles } from './notices.js'
import { empty, outLink } from './parts.js'
import { plans } from './plans.js'
import { snapshots } from './snapshots.js'
import { twin } from './twin.js'
import { View } from './view.js'
import { t } from './words.js'

// Fetched once, so that a part can still be opened while dsh is down.
const sheets = await Promise.all(['base', 'cards', 'plans', 'inside'].map(async (name) => {
  const reply = await fetch(new URL(`${name}.css`, import.meta.url))
  return new CSSStyleSheet().replace(await reply.text())
}))

const stack = (style, ...cards) => (view) => h('.stack', { class: style },
  connection(view),
  view.data ? cards.map((draw) => [draw(view)]) : !view.feed.fault && empty(t('loading')),
  view.feed.pageLink && !view.feed.fault && h('p.small', outLink(view.feed.pageLink, t('openPage'))))

const PARTS = {
  settings: stack('settings', troubles, approvals, health, snapshots, twin, incidents, evolutions, requests),
  panel: stack('panel', troubles, approvals, plans, boards),
  dock,
  banner,
}

const mounted = []
let feed

// Returns what unmounts it.
export function embed(part, element, host) {
  feed ??= new Feed(host.endpoint, { wantsPageLink: true })
  const root = element.attachShadow({ mode: 'open' })
  root.adoptedStyleSheets = sheets
  const view = new View(root, feed, { ...host, isInside: true, isShown: (part) => mounted.includes(part) }, PARTS[part])
  mounted.push(part)
  return () => { view.unmount(); mounted.splice(mounted.indexOf(part), 1) }
}
