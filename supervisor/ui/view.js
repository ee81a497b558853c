// One mounted part: it redraws with the feed, runs what its buttons ask for, and shows how that went.
import { h, patch } from './dom.js'
import { icon } from './icons.js'
import { language, t } from './words.js'

const TOAST_MS = 8000

export class View {
  local = {} // what the person has chosen here, such as a tab
  #root
  #draw
  #busy = new Set()
  #looks = new Map()
  #toasts = []
  #dialog = null

  // `host` has `openChat` inside dsh. On the page, chats are links.
  constructor(root, feed, host, draw) {
    Object.assign(this, { feed, host })
    this.#root = root
    this.#draw = draw
    this.unmount = feed.subscribe(() => this.render())
    this.render()
  }

  get data() { return this.feed.overview }
  get now() { return this.feed.now }

  set(choices) {
    Object.assign(this.local, choices)
    this.render()
  }

  render() {
    let content
    try {
      content = this.#draw(this)
    } catch (error) {
      console.error(error)
      content = h('p.notice.bad', t('cannotDraw'))
    }
    const toasts = h('.toasts', { role: 'status' }, this.#toasts.map((each) => this.#toast(each)))
    patch(this.#root, [h('.dshd', { lang: language(), class: this.feed.fault && 'stale' }, [content], toasts, this.#modal())])
  }

  isBusy(operation, given = {}) { return this.#busy.has(JSON.stringify([operation, given])) }

  // `quiet` is for one whose success shows by itself. `more` are arguments that do not tell one button from another.
  async run(operation, given = {}, { quiet = false, more = {} } = {}) {
    if (this.isBusy(operation, given)) return {}
    const key = JSON.stringify([operation, given])
    this.#busy.add(key)
    this.render()
    const answer = await this.feed.press(operation, { ...given, ...more })
    this.#busy.delete(key)
    if (answer.fault) this.#say(t('noAnswer'), 'warn')
    else if (!answer.succeeded) this.#say(answer.error ?? answer.text, 'bad')
    else if (!quiet) this.#say(answer.text, 'good')
    this.render()
    return answer
  }

  // The latest answer of an operation that only looks. It is asked again once `stamp` is another.
  look(operation, stamp) {
    const known = this.#looks.get(operation) ?? this.#looks.set(operation, {}).get(operation)
    if (known.stamp !== stamp && !known.isAsked && !this.feed.fault) {
      Object.assign(known, { stamp, isAsked: true })
      this.feed.press(operation).then((answer) => { Object.assign(known, { answer, isAsked: false }); this.render() })
    }
    return known.answer
  }

  // `{title, body(answer), load: [operation, arguments], expectField, confirm: {label, canForce, go(arguments)}}`
  async open(dialog) {
    this.#dialog = dialog = { ...dialog, key: performance.now() }
    this.render()
    if (dialog.load) dialog.answer = await this.feed.press(...dialog.load)
    this.render()
  }

  #modal() {
    if (!this.#dialog) return null
    const { key, title, body, answer, confirm, load, expectField } = this.#dialog
    // The event comes late, when the next may be open already.
    const onclose = () => { if (this.#dialog?.key === key) this.#dialog = null; this.render() }
    const shown = expectField ? { expect: answer?.result?.[expectField] } : {}
    const onsubmit = ({ submitter, target }) => submitter.value && confirm.go({ ...shown, ...target.elements.now?.checked && { now: true } })
    // Or the same Escape would close dsh's Settings too.
    const onkeydown = (event) => event.stopPropagation()
    return h('dialog', { key, class: load && 'wide', 'aria-label': title, created: (node) => node.showModal(), onclose, onkeydown },
      h('form', { method: 'dialog', onsubmit },
        h('h2', title),
        h('.body', body(answer)),
        h('footer',
          confirm?.canForce && h('label.check', h('input', { type: 'checkbox', name: 'now' }), t('force')),
          h('button', { autofocus: true }, t(confirm ? 'goBack' : 'close')),
          confirm && h('button.danger.solid', { value: 'go', disabled: Boolean(load) && !answer?.result }, confirm.label))))
  }

  #say(text, tone) {
    const toast = { text, tone, key: performance.now() }
    this.#toasts = [...this.#toasts.slice(-2), toast]
    if (tone !== 'bad') setTimeout(() => this.#drop(toast), TOAST_MS)
  }

  #drop(toast) {
    this.#toasts = this.#toasts.filter((each) => each !== toast)
    this.render()
  }

  #toast(toast) {
    return h('.toast', { key: toast.key, class: toast.tone }, icon(toast.tone), h('p.text', toast.text),
      h('button.bare', { 'aria-label': t('dismiss'), onclick: () => this.#drop(toast) }, icon('close')))
  }
}
