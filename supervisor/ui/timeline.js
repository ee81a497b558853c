// Main's states as a bar over time, with a mark for each incident.
import { h } from './dom.js'
import { TONES, choices } from './parts.js'
import { clock, named, span, t } from './words.js'

const percent = (share) => `${(share * 100).toFixed(2)}%`

export function timeline(view) {
  const { data: { timeline: starts, uptime, incidents }, now } = view
  if (!starts.length) return null
  const [seconds, share] = uptime.find(([each]) => each === view.local.period) ?? uptime[1]
  const from = Math.max(starts[0][0], now - seconds)
  const at = (time) => Math.max(0, time - from) / Math.max(now - from, 1)
  const spans = starts.map(([start, state], index) => ({ start, state, end: starts[index + 1]?.[0] ?? now })).filter(({ end }) => end > from)
  const piece = ({ start, state, end }) => h('span', {
    key: start, class: `${TONES[state]} ${state}`, style: { left: percent(at(start)), width: percent(at(end) - at(start)) },
    title: `${named('state', state)} · ${clock(start, now)} · ${span(end - start)}`,
  })
  const mark = ({ id, opened, cause }) => h('i', { key: id, style: { left: percent(at(opened)) }, title: `${t('incident', id)}: ${cause}` })
  const figure = share === null ? '–' : `${Math.floor(share * 10000) / 100}%`
  const marks = incidents.filter(({ opened }) => opened >= from)
  return h('.timeline',
    h('header', h('h3', t('uptime')), h('span.figure', figure),
      h('.end', choices(view, 'period', t('period'), uptime.map(([each]) => [each, span(each)]), seconds))),
    h('.marks', marks.map(mark)),
    h('.bar', { role: 'img', 'aria-label': `${t('uptime')} ${figure}` }, spans.map(piece)),
    h('footer.faint', h('time', clock(from, now)),
      h('.legend', [...new Set(spans.map(({ state }) => state))].map((state) => h('span', h('b', { class: `${TONES[state]} ${state}` }), named('state', state))),
        marks.length > 0 && h('span', h('i'), t('incidents'))),
      h('span', t('now'))))
}
