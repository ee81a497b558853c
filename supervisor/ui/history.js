// What has happened to main: incidents and evolves, the newest first.
import { h } from './dom.js'
import { icon } from './icons.js'
import { badge, card, empty, few, fold, prose, when } from './parts.js'
import { named, t } from './words.js'

const PHASES = ['gate', 'drain', 'apply', 'confirm', 'probation']
const OUTCOMES = { applied: 'good', refused: 'plain', 'rolled-back': 'warn', unfinished: 'bad' }

export function incidents(view) {
  const row = ({ id, opened, closed, cause, repairs, text }) => fold({ key: id, 'data-incident': id },
    [h('span.grow.clip', cause), closed ? badge(repairs.length ? 'good' : 'plain', t(repairs.length ? 'repaired' : 'over')) : badge('warn', t('open')), when(view, opened)],
    h('p.text.story', prose(text)))
  const all = view.data.incidents.toReversed()
  return card('incidents', t('incidents'), null, all.length ? few(view, 'allIncidents', all, 5, row) : empty(t('noIncidents')))
}

export function evolutions(view) {
  const row = ({ id, started, source, phase, outcome, detail, problems, notes }) => h('div', { key: id, 'data-evolution': id },
    fold({}, [h('span.grow.clip', source), outcome ? badge(OUTCOMES[outcome], named('outcome', outcome)) : badge('busy', named('phase', phase)), when(view, started)],
      h('p.text.faint', source), [detail, ...problems, ...notes].map((text) => text && h('p.text', prose(text)))),
    PHASES.includes(phase) && steps(phase))
  const all = view.data.evolutions.toReversed()
  return card('evolutions', t('evolutions'), null, all.length ? few(view, 'allEvolutions', all, 5, row) : empty(t('noEvolutions')))
}

function steps(phase) {
  const reached = PHASES.indexOf(phase)
  return h('ol.steps', PHASES.map((each, index) => h('li', { 'aria-current': index === reached && 'step' },
    icon(index < reached ? 'reported' : index === reached ? 'running' : 'waiting'), named('phase', each))))
}
