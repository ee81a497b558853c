// Who works on a plan, and whether each is alive.
import { h } from './dom.js'
import { badge, chatLink, fold } from './parts.js'
import { named, stopwatch, t } from './words.js'

const MOST_SEATS = 6
const TONES = { idle: 'plain', working: 'busy', waiting: 'warn', stopped: 'warn', stalled: 'warn', unknown: 'plain' }
const PLANNERS = { pair: 'endeavour', party: 'commander' }

export function seatName(plan, { name, role, session }) {
  if (role === 'planner') return session ? named('seat', PLANNERS[plan.kind] ?? role) : t('you')
  const [, kind, rest] = /^([a-z]*)[- ]?(.*)$/s.exec(name)
  return `${named('seat', kind)} ${rest}`.trim()
}

export const isHalted = ({ liveness }) => liveness === 'stopped' || liveness === 'stalled'

export const seatState = (plan, seat) => t('seatIs', seatName(plan, seat), named('liveness', seat.liveness))

export const livenessBadge = ({ liveness }) => badge(TONES[liveness], named('liveness', liveness))

// The cause is in the reader's language. dshd's own words follow where they tell more.
export const why = ({ cause, reason }) => cause ? [named('cause', cause), cause.endsWith('error') && `: ${reason}`] : reason

export function seats(view, plan) {
  const rows = (some) => h('ul.seats', some.map((seat) => row(view, plan, seat)))
  if (plan.seats.length <= MOST_SEATS) return rows(plan.seats)
  const idle = plan.seats.filter(({ liveness }) => liveness === 'idle')
  return [rows(plan.seats.filter((seat) => !idle.includes(seat))), idle.length > 0 && fold({}, h('span.faint', t('idleSeats', idle.length)), rows(idle))]
}

function row(view, plan, seat) {
  const { name, session, has_chat: hasChat, task, route: { model, effort }, lease_left: left, lease_runs: runs } = seat
  const lease = left !== null && t('lease', stopwatch(left - (runs ? view.now - view.data.now : 0)))
  const route = session && [model ?? t(hasChat ? 'ownModel' : 'defaultModel'), effort && t('effort', effort)]
  return h('li', { key: name, 'data-seat': name },
    h('b', seatName(plan, seat)), livenessBadge(seat),
    h('.about', h('span.faint', [task && `${t('task')} ${task}`, lease, ...route || []].filter(Boolean).join(' · ')),
      seat.reason && h('p.text', why(seat))),
    hasChat && chatLink(view, session))
}
