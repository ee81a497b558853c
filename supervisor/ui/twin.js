// The twin: its life, what has been said and done between the two sides, and a way to talk to it.
import { showing } from './diff.js'
import { h } from './dom.js'
import { icon } from './icons.js'
import { action, asking, badge, button, card, choices, empty, prose, stateBadge } from './parts.js'
import { clock, named, t } from './words.js'

const REPLAY_SECONDS = 2 // a turn's tool calls are no news to the overview
const DELTA = ['testbed diff', { review: true }]

export function twin(view) {
  const { has_twin: exists, status: { testbed: { state } }, transcript } = view.data
  const isAwake = state !== 'stopped', tab = view.local.twinTab ?? 'transcript'
  const tabs = [['transcript', t('transcript')], ['testbed', t('twinChat')], ['main', t('mainChat')]]
  const life = [
    isAwake ? stateBadge(state) : badge('plain', t('dormant')),
    !isAwake && action(view, t('wake'), 'testbed up'),
    isAwake && action(view, t('restart'), 'testbed restart', {}, { ask: asking(t('askRestartTwin'), t('askRestartHint'), true) }),
    isAwake && action(view, t('sleep'), 'testbed down', {}, { ask: asking(t('askSleep'), t('askSleepHint')) }),
  ]
  return card('twin', t('twin'), life,
    !exists && empty(t('noTwin')),
    (exists || transcript.length > 0) && [
      h('.row.wrap', choices(view, 'twinTab', t('twin'), tabs, tab), h('.tools.end', exists && merging(view))),
      h('.log', { key: tab, tabindex: 0, role: 'log', 'aria-label': new Map(tabs).get(tab) }, tab === 'transcript' ? entries(view) : chat(view, tab)),
    ],
    exists && messageBox(view))
}

const merging = (view) => [
  button(t('diff'), () => view.open(showing(t('delta'), DELTA)), { class: 'quiet' }),
  action(view, t('sync'), 'testbed sync', {}, { style: 'quiet' }),
  action(view, t('reset'), 'testbed reset', {}, { ask: showing(t('askReset'), DELTA, t('askResetHint')), style: 'quiet' }),
  action(view, t('evolveMain'), 'twin evolve', {}, { ask: { ...showing(t('askEvolve'), DELTA, t('askEvolveHint')), expectField: 'expect' }, style: 'quiet' }),
]

const said = (view, time, who, ...body) => h('li', { key: time }, h('header', h('b', who), h('time.faint', clock(time, view.now))), body)

function entries(view) {
  const entry = ({ time, who, what, outcome, ok }) => said(view, time, named('who', who),
    h('p.text', what), h('p.text.answer', { class: !ok && 'tinted bad' }, prose(outcome)))
  return view.data.transcript.length ? h('ol', view.data.transcript.map(entry)) : empty(t('nothingYet'))
}

function chat(view, side) {
  const answer = view.look('twin threads', `${view.data.version} ${Math.floor(view.now / REPLAY_SECONDS)}`)
  const sayings = answer?.result?.[side]
  if (!sayings?.length) return empty(answer?.error ?? t(!answer ? 'loading' : sayings ? 'nothingYet' : 'notRunning'))
  return h('ol', sayings.map(({ time, kind, text }) => said(view, time, named('saying', kind),
    h('p.text', { class: kind.startsWith('tool') ? 'mono faint' : kind === 'failure' && 'tinted bad' }, text))))
}

function messageBox(view) {
  const isBusy = view.isBusy('twin message')
  const onsubmit = async (event) => {
    event.preventDefault()
    const box = event.target.elements.text, text = box.value
    if (isBusy || !text.trim()) return
    box.value = ''
    const { succeeded } = await view.run('twin message', {}, { quiet: true, more: { text } })
    if (!succeeded) box.value ||= text
  }
  const onkeydown = (event) => {
    if (event.key !== 'Enter' || event.shiftKey || event.isComposing) return
    event.preventDefault()
    event.target.form.requestSubmit()
  }
  return h('form.inline.compose', { onsubmit },
    h('textarea', { name: 'text', rows: 1, placeholder: t('message'), 'aria-label': t('message'), onkeydown }),
    h('button.solid', { 'aria-disabled': isBusy || Boolean(view.feed.fault) }, isBusy && icon('running'), t('send')))
}
