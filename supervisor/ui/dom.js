// Describes elements, and brings the document in step. A node that stays is never replaced, so it keeps its focus,
// typed text, open state and scroll. A string only ever becomes a text node.
const SVG = 'http://www.w3.org/2000/svg'
const drawn = new WeakMap()

// `h('p.note', {title}, 'text')`. Apart from attributes: `key`, `style`, `on…`, and `created(node)`, called once.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split('.')
  const { key, created, ...props } = children[0]?.constructor === Object ? children.shift() : {}
  props.class = [...classes, props.class].filter(Boolean).join(' ') || null
  return new Described(tag || 'div', key, created, props, children)
}

class Described {
  constructor(tag, key, created, props, children) { Object.assign(this, { tag, key, created, props, children }) }
}

export function patch(parent, children) {
  const born = []
  patchChildren(parent, children, born)
  for (const call of born) call()
}

// Without a key, a child is known by its place, which one that is left out still takes up.
function* keyed(children, path = '') {
  for (const [index, child] of children.entries()) {
    if (Array.isArray(child)) yield* keyed(child, `${path}${index}/`)
    else if (child instanceof Described) yield [`${path}${child.key === undefined ? index : `=${child.key}`} ${child.tag}`, child]
    else if (child || child === 0) yield [`${path}${index}`, String(child)]
  }
}

function patchChildren(parent, children, born) {
  const before = drawn.get(parent) ?? new Map(), wanted = new Map(), after = new Map()
  for (const [key, child] of keyed(children)) wanted.set(wanted.has(key) ? `${key} ${wanted.size}` : key, child)
  for (const [key, { node }] of before) if (!wanted.has(key)) node.remove()
  let next = parent.firstChild
  for (const [key, child] of wanted) {
    const old = before.get(key), node = old?.node ?? create(parent, child)
    if (typeof child !== 'string') {
      patchProps(node, old?.child.props ?? {}, child.props)
      patchChildren(node, child.children, born)
      if (!old && child.created) born.push(() => child.created(node))
    } else if (old?.child !== child) node.textContent = child
    if (node === next) next = next.nextSibling
    else parent.insertBefore(node, next)
    after.set(key, { node, child })
  }
  drawn.set(parent, after)
}

function create(parent, child) {
  if (typeof child === 'string') return document.createTextNode('')
  const isDrawn = child.tag === 'svg' || parent.namespaceURI === SVG
  return isDrawn ? document.createElementNS(SVG, child.tag) : document.createElement(child.tag)
}

function patchProps(node, old, props) {
  for (const name of Object.keys({ ...old, ...props })) {
    const value = props[name]
    if (value === old[name]) continue
    if (name === 'style') Object.assign(node.style, value) // the attribute is against the page's content policy
    else if (name.startsWith('on')) node[name] = value ?? null
    else if (value === false || value === null || value === undefined) node.removeAttribute(name)
    else node.setAttribute(name, value === true && !name.startsWith('aria-') ? '' : value)
  }
}
