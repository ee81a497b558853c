// What needs a person's eye: a lost connection, main's troubles, and how a restart went.
import { h } from './dom.js'
import { notice, outLink, prose } from './parts.js'
import { named, t } from './words.js'

const lines = (texts) => texts.filter(Boolean).map((text) => h('p.text', prose(text)))

export function connection({ feed, host }) {
  if (!feed.fault) return null
  if (feed.fault === 'error') return notice('bad', t('cannotTell'), lines([feed.error]))
  const isDsh = host.isInside && feed.fault === 'unreachable'
  const key = isDsh ? 'dshDown' : feed.fault === 'logged-out' ? 'loggedOut' : 'dshdDown'
  const way = isDsh && feed.pageLink && outLink(feed.pageLink, t('openPage'), 'button')
  return h('.alert', { role: 'alert' }, notice('warn', t(key), lines([t(`${key}Hint`)]), way))
}

export function troubles(view) {
  const { main, next_boot: nextBoot, advice } = view.data.status
  const tone = { down: 'bad', stopped: 'paused' }[main.state] ?? 'warn'
  const isAmiss = main.problems.length > 0 || (advice && nextBoot.ok)
  return [
    isAmiss && notice(tone, t('mainIs', named('state', main.state)), lines([...main.problems, advice])),
    !nextBoot.ok && notice('bad', t('nextBootFails'), lines([...nextBoot.problems, !isAmiss && advice])),
  ]
}

export function outcome({ reason, ok, detail, undo }, ...tools) {
  return notice(ok ? 'good' : 'warn', named('restart', reason), lines([detail, undo && t('toUndo', undo)]), tools)
}
