// A plan's tasks, each with its stage and its timer.
import { h } from './dom.js'
import { icon } from './icons.js'
import { facts } from './parts.js'
import { isHalted, seatState } from './seats.js'
import { named, stopwatch, t } from './words.js'

// While its seat has stopped, that is shown in place of the stage.
export function stageOf(plan, task) {
  const halted = plan.seats.find((seat) => seat.task === task.id && isHalted(seat))
  return halted ? { shape: 'warn', words: seatState(plan, halted) } : { shape: task.state, words: named('stage', task.state) }
}

export function timer(view, { seconds, timer_runs: runs }) {
  return h('span.timer', seconds !== null && stopwatch(seconds + (runs ? view.now - view.data.now : 0)))
}

export function progress(plan, { isBrief = false } = {}) {
  const confirmed = plan.tasks.filter(({ state }) => state === 'succeeded').length
  const words = t('confirmed', confirmed, plan.tasks.length)
  return h('span.progress', h('span.pips', { 'aria-hidden': true }, plan.tasks.map((task) => h('i', { class: `is-${stageOf(plan, task).shape}` }))),
    h('span.faint', { title: isBrief && words }, isBrief ? `${confirmed}/${plan.tasks.length}` : words))
}

export const tasks = (view, plan) => h('.tasks', plan.tasks.map((task) => {
  const { shape, words } = stageOf(plan, task), { report } = task
  return h('details', { key: task.id, 'data-task': task.id },
    h('summary', icon(shape), h('span.grow.clip', task.title), h('span.stage', { class: `is-${shape}` }, words), timer(view, task)),
    facts(
      [t('task'), `${task.id}: ${task.title}`],
      [t('needs'), task.needs.join(', ')],
      [t('writes'), task.writes.join(', ')],
      [t('attempts'), task.attempts > 1 && task.attempts],
      [t('checkpoint'), task.checkpoints.at(-1)],
      [t('report'), report?.summary],
      [t('validation'), report?.validation],
      [t('files'), report?.files.join(', ')],
      [t('verdict'), task.note],
      [t('quarantine'), task.quarantine.join(', ')]))
}))
