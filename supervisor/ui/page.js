// dshd's own page.
import { approvals, requests } from './approvals.js'
import { boards } from './board.js'
import { h } from './dom.js'
import { Feed } from './feed.js'
import { health } from './health.js'
import { evolutions, incidents } from './history.js'
import { icon } from './icons.js'
import { connection, troubles } from './notices.js'
import { dshAddress, empty, outLink, stateBadge } from './parts.js'
import { plans } from './plans.js'
import { snapshots } from './snapshots.js'
import { twin } from './twin.js'
import { View } from './view.js'
import { named, t } from './words.js'

const SECTIONS = ['health', 'plans', 'incidents', 'evolutions', 'snapshots', 'twin']

function page(view) {
  const { data, feed } = view, state = data && !feed.fault && data.status.main.state
  const title = state ? `${named('state', state)} · dshd` : 'dshd'
  if (document.title !== title) document.title = title
  return [
    h('header.top', h('div',
      h('h1', icon('pulse'), 'dshd'),
      h('span', { role: 'status' }, state && stateBadge(state)),
      data && h('nav', { 'aria-label': t('sections') }, SECTIONS.map((id) => h('a', { href: `#${id}` }, t(id)))),
      data && outLink(dshAddress(view), t('openDsh'), 'button end'))),
    h('main.stack', connection(view), data ? everything(view) : !feed.fault && empty(t('loading'))),
  ]
}

const everything = (view) => [
  troubles(view),
  approvals(view),
  health(view),
  h('.columns', { class: !view.data.plans.length && !view.data.boards.length && 'unplanned' },
    h('.stack', plans(view), boards(view)),
    h('.stack', incidents(view), evolutions(view), snapshots(view), twin(view), requests(view))),
  h('p.faint.small', view.data.status.home),
]

// Unlike a cookie, local storage is private to this port.
function getHeaders() {
  const token = new URLSearchParams(location.hash.slice(1)).get('token')
  if (token) {
    localStorage.setItem('token', token)
    history.replaceState(null, '', '/')
  }
  return { authorization: `Bearer ${localStorage.getItem('token')}` }
}

document.documentElement.lang = navigator.languages.find((each) => /^(en|zh)\b/.test(each))?.startsWith('zh') ? 'zh-CN' : 'en'
new View(document.getElementById('page'), new Feed('/press', { getHeaders }), {}, page)
