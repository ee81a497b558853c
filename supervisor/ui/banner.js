// Over dsh's own UI: that it is down, how its restart went, and that a request waits.
import { h } from './dom.js'
import { icon } from './icons.js'
import { connection, outcome } from './notices.js'
import { button, notice } from './parts.js'
import { named, t } from './words.js'

const NEWS_SECONDS = 600 // a tab that is opened later is not told of the restart

export function banner(view) {
  const { data, feed, local } = view
  const isToldElsewhere = view.host.isShown('panel')
  if (feed.fault || !data) return feed.fault === 'unreachable' && !isToldElsewhere && h('.banner', connection(view))
  const { restart, approvals: { approvals } } = data, request = approvals.at(-1)
  local.openedAt ??= data.now
  const isNews = restart && restart.time > local.openedAt - NEWS_SECONDS && !isDismissed(view, 'restart', restart.time)
  return h('.banner', { role: 'status' },
    isNews && outcome(restart, dismissal(view, 'restart', restart.time)),
    request && !isToldElsewhere && !isDismissed(view, 'request', request.created) && notice('info', t('asks', named('who', request.who)), h('p.clip', request.what),
      button(t('review'), () => { view.host.openPanel(); dismiss(view, 'request', request.created) }), dismissal(view, 'request', request.created)))
}

const dismissal = (view, kind, time) => button(icon('close'), () => dismiss(view, kind, time), { class: 'bare', 'aria-label': t('dismiss') })

// The browser may deny storage. Then it holds until the tab is reloaded.
function dismiss(view, kind, time) {
  try { localStorage.setItem(`dshd-${kind}`, time) } catch {}
  view.set({ [kind]: time })
}

function isDismissed(view, kind, time) {
  try { return view.local[kind] === time || localStorage.getItem(`dshd-${kind}`) === String(time) } catch { return false }
}
