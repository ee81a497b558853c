// dsh bundles this file with its own UI, which one error here would take down. So it only reserves our places,
// swallows its errors, and loads all else apart.
window.__ModuleLoader__.load({
  id: 'dshd-panel',
  factory(require) {
    const warn = (error) => console.warn('dshd:', error)
    const guarded = (action) => (...given) => { try { return action(...given) } catch (error) { warn(error) } }
    const inWords = (english, chinese) => () => document.documentElement.lang.startsWith('zh') ? chinese : english
    const broken = inWords('dshd’s panel did not load. `dshd ctl url` prints the link to its page.',
      'dshd 面板未能加载。`dshd ctl url` 可输出其页面的链接。')
    const DOCK = { width: 'calc(100% - 2 * var(--dsh-composer-side-clearance, 0px))', margin: '0 auto',
      maxWidth: 'var(--dsh-composer-card-max-width)' }

    function apply(ctx) {
      const { createElement: h, useEffect, useRef } = require('react')
      const address = (path) => new URL(`double/${path}`, document.baseURI).href
      const chats = () => ctx.get('sessions').list
      const host = {
        endpoint: address('ui'),
        openChat: guarded((id) => ctx.get('uiWorkspace').openSession(id)),
        openPanel: guarded(() => ctx.get('layout').selectPanel('dshd')),
        folderOf: guarded((id) => chats().getSnapshot().byId[id]?.cwd),
      }
      const place = (part, style, ownsItsPlace) => ({ sessionId: chat }) => {
        const box = useRef()
        useEffect(() => {
          const element = box.current.appendChild(document.createElement('div'))
          const mounted = import(address('panel/embed.js')).then(({ embed }) => embed(part, element, { ...host, chat }))
          mounted.catch((error) => { warn(error); if (ownsItsPlace) element.replaceWith(broken()) })
          return () => { element.remove(); mounted.then((unmount) => unmount()).catch(() => {}) }
        }, [chat])
        // Settings wraps the Tab key around at the last stop that it can see, and it cannot see into a shadow root.
        return h('div', { style, 'data-dshd': part }, h('div', { ref: box }), part === 'settings' && h('div', { tabIndex: 0 }))
      }
      const Glyph = ({ size }) => h('svg', { width: size, height: size, viewBox: '0 0 16 16', fill: 'none' },
        h('path', { d: 'M1 8.5h3l2-5.5 3.5 10 2-4.5H15', stroke: 'currentColor', strokeLinejoin: 'round' }))
      const fill = (name, options, component) => guarded(() => ctx.slots.inject(name,
        guarded(() => ctx.slots.register({ name, id: 'dshd', order: 90, ...options }, component))))()

      fill('settings.section', { label: inWords('Self-management', '自我管理') }, place('settings', {}, true))
      fill('sidebar.panellist', { label: inWords('Plans', '计划') }, Glyph)
      fill('main', { key: 'dshd' }, place('panel', { height: '100%', overflow: 'auto' }, true))
      fill('conversation.input.dock', { order: 5 }, place('dock', DOCK))
      fill('shell.overlay', {}, place('banner', {}))

      // The bundled dsh dates its files by its own start. So after a restart an open tab swaps every plugin, this one
      // too, and is left blank.
      const reloadIfBlank = () => document.body.innerText.trim() || location.reload()
      ctx.effect(() => () => { for (const ms of [500, 2000, 8000]) setTimeout(reloadIfBlank, ms) })

      // dsh has no address for a chat, and dshd's page needs one to link to.
      const wanted = new URLSearchParams(location.hash.slice(1)).get('dshd-chat')
      if (wanted) ctx.inject(['sessions', 'uiWorkspace'], guarded((ctx) => {
        let isOpened = false
        const open = guarded(() => {
          if (isOpened || !chats().getSnapshot().byId[wanted]) return
          isOpened = true
          history.replaceState(history.state, '', location.pathname + location.search)
          host.openChat(wanted)
        })
        ctx.effect(() => chats().subscribe(open))
        open()
      }))
    }

    return { inject: ['slots'], apply: guarded(apply) }
  },
})
