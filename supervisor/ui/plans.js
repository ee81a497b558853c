// Plans of every kind: how far each is, and what a person can do about it.
import { h } from './dom.js'
import { graph } from './graph.js'
import { icon } from './icons.js'
import { action, asking, badge, card, empty, facts, few, fold, notice, prose, when } from './parts.js'
import { isHalted, seatState, seats } from './seats.js'
import { progress, tasks } from './tasks.js'
import { named, t } from './words.js'

const TONES = { held: 'warn', completed: 'sealed', partial: 'warn', failed: 'bad', cancelled: 'plain' }

export const openFirst = (plans) => plans.toSorted((a, b) => Boolean(a.outcome) - Boolean(b.outcome) || b.id - a.id)

export function plans(view) {
  const all = openFirst(view.data.plans)
  // Only at first: after that it is for the reader to fold.
  const row = (plan) => fold({ key: plan.id, class: 'plan', 'data-plan': plan.id, created: (node) => { node.open = !plan.outcome } },
    [h('h3.grow.clip', plan.title), standing(plan), progress(plan)], planBody(view, plan))
  return card('plans', t('plans'), null, all.length ? few(view, 'allPlans', all, 5, row, (plan) => !plan.outcome) : empty(t('noPlans')))
}

export function standing(plan) {
  const halted = plan.seats.find(isHalted), code = plan.outcome ?? plan.phase
  return halted ? badge('warn', seatState(plan, halted)) : badge(TONES[code] ?? 'busy', named('standing', code))
}

export function planBody(view, plan) {
  const hasEdges = plan.kind !== 'pair' && plan.tasks.some(({ needs }) => needs.length)
  const check = ({ command, exit_code: code, output }) => fold({}, [icon(code === 0 ? 'good' : 'bad'), h('code.clip', command)], h('p.text.mono', output))
  return [
    plan.hold && notice('paused', named('standing', 'held'), h('p.text', prose(plan.hold))),
    plan.summary && h('p.text', plan.summary),
    hasEdges && graph(plan),
    tasks(view, plan),
    seats(view, plan),
    plan.checks.length > 0 && facts([t('checks'), plan.checks.map(check)]),
    plan.actions.includes('model') && nextModel(view, plan),
    h('footer', h('span.faint.small.grow', `${t('plan', plan.id)} · ${named('kind', plan.kind)} · ${plan.workspace} · `, when(view, plan.created)),
      h('.tools', plan.actions.filter((verb) => verb !== 'model').map((verb) => command(view, plan, verb)))),
  ]
}

function command(view, plan, verb) {
  const ask = verb === 'cancel' && asking(t('askCancel', plan.title), t('askCancelHint'))
  const style = { cancel: 'danger', hold: '' }[verb] ?? 'solid'
  return action(view, named('verb', verb), `plan ${verb}`, { id: plan.id }, { ask, style, quiet: true })
}

function nextModel(view, { id, next_route: route }) {
  const onsubmit = (event) => {
    event.preventDefault()
    const { model, effort } = event.target.elements
    view.run('plan model', { id }, { quiet: true, more: { model: model.value || null, effort: effort.value || null } })
  }
  const field = (name, label) => h('input', { name, value: route[name], placeholder: label, 'aria-label': label })
  return fold({}, h('span.faint', t('nextModel'), route.model && `: ${route.model}`, route.effort && ` · ${route.effort}`),
    h('form.inline', { onsubmit }, field('model', t('model')), field('effort', t('thinking')), h('button', t('choose'))))
}
