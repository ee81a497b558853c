// A folder's status board.
import { h } from './dom.js'
import { icon } from './icons.js'
import { action, badge, card, chatLink, facts, few, fold, notice, when } from './parts.js'
import { livenessBadge, why } from './seats.js'
import { named, stopwatch, t } from './words.js'

export function boards(view) {
  const row = (board) => fold({ key: board.workspace, class: 'plan', created: (node) => { node.open = board.enabled } },
    [h('h3.grow.clip', board.title), board.phase && h('span.faint.clip', board.phase), boardStanding(board)], boardBody(view, board))
  return view.data.boards.length > 0 && card('boards', t('boards'), null, h('.rows', view.data.boards.map(row)))
}

export function boardStanding({ enabled, hold, blocked }) {
  return !enabled ? badge('plain', t('off')) : hold ? badge('warn', t('gate')) : blocked ? badge('warn', t('blocked')) : badge('busy', t('active'))
}

export function boardBody(view, board) {
  const { workspace, hold, blocked, in_flight: flying, next, done, keeper, quota } = board
  const item = (shape, text, ...rest) => h('.item', icon(shape), h('span.grow', text), rest)
  const finished = ({ summary, verify, at }) => item('reported', [summary, h('span.faint', ` · ${verify || t('unverified')}`)], at && when(view, at))
  const chat = keeper?.session ?? board.last_session
  return [
    hold && notice('paused', t('gate'), h('p.text', hold)),
    blocked && notice('warn', t('blocked'), h('p.text', blocked.reason)),
    facts(
      [t('goal'), board.goal],
      [t('inFlight'), flying && item('running', flying.summary, flying.since && h('span.timer', stopwatch(view.now - flying.since)))],
      [t('next'), next.length > 0 && next.map((text) => item('waiting', text))],
      [t('done'), done.length > 0 && few(view, `done ${workspace}`, done, 5, finished)],
      [t('verifyWith'), board.verify_hint && h('code', board.verify_hint)],
      [t('chat'), keeper && quota > 0 && [livenessBadge(keeper), ' ', t('turns', keeper.turns, quota), keeper.reason && [' · ', why(keeper)]]]),
    h('footer', h('span.faint.small.grow', [workspace, board.branch].filter(Boolean).join(' · '), board.updated && [' · ', when(view, board.updated)]),
      h('.tools', chat && chatLink(view, chat),
        board.can_resume && action(view, named('verb', 'resume'), 'board resume', { dir: workspace }, { style: 'solid', quiet: true }))),
  ]
}
