// What agents have asked for, with the bytes that a yes would apply.
import { diffText, visible } from './diff.js'
import { h } from './dom.js'
import { icon } from './icons.js'
import { action, badge, card, few, fold, prose, when } from './parts.js'
import { named, t } from './words.js'

const TONES = { running: 'busy', done: 'good', failed: 'bad', rejected: 'plain' }

export function approvals(view) {
  return view.data.approvals.approvals.map(({ id, created, who, what, details }) =>
    h('section.card.approval', { key: id, 'data-request': id, 'aria-label': t('request', id) },
      h('header', icon('warn'), h('h2', t('asks', named('who', who))), h('span.faint', t('request', id), ' · ', when(view, created))),
      h('p.text.what', visible(what)),
      details && diffText(details, t('exactChange')),
      h('footer.tools', action(view, t('reject'), 'reject', { id }), action(view, t('approve'), 'approve', { id }, { style: 'solid' }))))
}

export function requests(view) {
  const all = view.data.approvals.recent.toReversed()
  const row = ({ id, created, state, who, what, outcome, succeeded }) => {
    const end = state === 'done' && !succeeded ? 'failed' : state
    return fold({ key: id }, [h('span.grow.clip', what), badge(TONES[end], named('request', end)), when(view, created)],
      h('p.text.faint', t('request', id), ' · ', named('who', who), ' · ', what), h('p.text', prose(outcome)))
  }
  return all.length > 0 && card('requests', t('requests'), null, few(view, 'allRequests', all, 3, row))
}
