// Beside dsh's composer: the plan that this chat has a seat in, and its folder's board.
import { boardBody, boardStanding } from './board.js'
import { h } from './dom.js'
import { connection } from './notices.js'
import { chatLink, fold } from './parts.js'
import { openFirst, planBody, standing } from './plans.js'
import { seatName } from './seats.js'
import { progress, timer } from './tasks.js'
import { t } from './words.js'

export function dock(view) {
  if (!view.data) return null
  const { chat, folderOf } = view.host
  const plan = openFirst(view.data.plans).find(({ seats }) => seats.some(({ session }) => session === chat))
  const board = view.data.boards.find(({ enabled, workspace, last_session: last }) => enabled && (workspace === folderOf(chat) || last === chat))
  return (plan || board) && h('.dock',
    view.feed.fault === 'no-dshd' && connection(view),
    plan && planStrip(view, plan, chat),
    board && fold({ class: 'plan' },
      [h('h3.clip', board.title), h('span.grow.clip.faint', board.in_flight?.summary ?? board.next[0]), boardStanding(board)], boardBody(view, board)))
}

function planStrip(view, plan, chat) {
  const others = plan.seats.filter(({ session, has_chat: hasChat }) => hasChat && session !== chat)
  const paired = others.find(({ role }) => role === 'planner') ?? (plan.kind === 'pair' && others[0])
  const current = plan.tasks.find(({ state }) => state === 'running')
  return h('.strip', { key: plan.id, 'data-plan': plan.id },
    fold({ class: 'plan' },
      [h('h3.clip', plan.title), h('span.grow.clip.faint', current?.title), current && timer(view, current), standing(plan), progress(plan, { isBrief: true })],
      planBody(view, plan)),
    paired && chatLink(view, paired.session, t('openSeat', seatName(plan, paired))))
}
