// The snapshots, and the ways back to them.
import { showing } from './diff.js'
import { h } from './dom.js'
import { action, asking, badge, button, card, empty, few, when } from './parts.js'
import { named, t } from './words.js'

export function snapshots(view) {
  const { snapshots: all, last_change: last, expect } = view.data
  const undo = last && h('.row.shaded', h('span.grow', h('span.faint', t('lastChange')), ' ', last),
    action(view, t('undo'), 'undo', { expect }, { ask: asking(t('askUndo'), t('askUndoHint', last), true) }))
  return card('snapshots', t('snapshots'), taking(view), undo,
    all.length ? few(view, 'allSnapshots', all.toReversed(), 5, (each) => row(view, each), (each) => each.last_known_good) : empty(t('noSnapshots')))
}

function taking(view) {
  const onsubmit = async (event) => {
    event.preventDefault()
    const form = event.target
    if ((await view.run('snapshot', {}, { more: { message: form.elements.label.value } })).succeeded) form.reset()
  }
  return h('form.inline', { onsubmit },
    h('input', { name: 'label', maxlength: 500, autocomplete: 'off', placeholder: t('snapshotLabel'), 'aria-label': t('snapshotLabel') }),
    h('button', { 'aria-disabled': view.isBusy('snapshot') || Boolean(view.feed.fault) }, t('takeSnapshot')))
}

function row(view, { id, created, reason, label, last_known_good: isGood }) {
  const load = ['diff', { old: id }]
  const confirmation = { ...showing(t('askRollBack', id), load, t('askRollBackHint')), expectField: 'state' }
  return h('.row', { key: id, 'data-snapshot': id },
    h('.grow', h('.title', h('span', label ?? named('reason', reason)), isGood && badge('good', t('knownGood'))),
      h('.faint.small', h('code', id), ' · ', when(view, created))),
    button(t('diff'), () => view.open(showing(t('changedSince', id), load)), { class: 'quiet' }),
    action(view, t('rollBack'), 'rollback', { id }, { ask: confirmation, style: 'quiet' }))
}
