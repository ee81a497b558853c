// Each dsh with the evidence for its state, and the buttons for main's life.
import { h } from './dom.js'
import { icon } from './icons.js'
import { action, asking, badge, card, chatLink, facts, outLink, prose, stateBadge, when } from './parts.js'
import { timeline } from './timeline.js'
import { named, t } from './words.js'

const RESULTS = { up: 'good', down: 'bad', unknown: 'unknown' }

export function health(view) {
  const { status } = view.data
  return card('health', t('health'), buttons(view, status),
    h('.instances', ['main', 'testbed', 'trial', 'standby'].map((role) => status[role] && instance(role, status[role]))),
    timeline(view),
    facts(
      [t('knownGood'), status.last_known_good ? [h('code', status.last_known_good), ' ', when(view, status.last_known_good_time)] : t('noneYet')],
      [t('nextBoot'), status.next_boot.ok && t('nextBootOk')],
      ...status.disabled.map((text) => [t('disabled'), prose(text)]),
      ...status.interrupted.map((chat) => [t('interrupted'), chatLink(view, chat, chat)]),
      [t('notes'), status.notes.length > 0 && status.notes.map((text) => h('p.text', prose(text)))]))
}

function instance(role, { state, port, version, evidence, problems = [] }) {
  const isDormant = role !== 'main' && state === 'stopped'
  const link = ({ check, result, detail }) => h('li',
    icon(isDormant ? 'unknown' : RESULTS[result], named('result', result)), h('span', named('check', check)), h('span.faint', detail))
  return h('.instance', { 'data-role': role, class: isDormant && 'dormant' },
    h('header', h('h3', t(role)), isDormant ? badge('plain', t('dormant')) : stateBadge(state),
      h('span.faint.end', [version, t('port', port)].filter(Boolean).join(' · '))),
    h('ul.evidence', evidence.map(link)),
    role !== 'main' && problems.map((text) => h('p.text.tinted.warn', text)))
}

function buttons(view, { main, standby }) {
  const link = view.local.standby
  const keepLink = ({ result }) => view.set({ standby: result })
  return [
    action(view, t('check'), 'check'),
    standby && (link?.pid === standby.pid && link.url ? outLink(link.url, t('openStandby'), 'button')
      : action(view, t('standbyLink'), 'standby wake', {}, { quiet: true, then: keepLink })),
    standby ? action(view, t('stopStandby'), 'standby stop')
      : action(view, t('wakeStandby'), 'standby wake', {}, { quiet: true, then: keepLink }),
    main.state === 'stopped' ? action(view, t('start'), 'start', {}, { style: 'solid' }) : [
      action(view, t('restart'), 'restart', {}, { ask: asking(t('askRestart'), t('askRestartHint'), true) }),
      action(view, t('stop'), 'stop', {}, { ask: asking(t('askStop'), t('askStopHint')), style: 'danger' }),
    ],
  ]
}
