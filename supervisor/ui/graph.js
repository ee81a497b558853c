// The tasks as a graph, from left to right. dshd gives each its layer.
import { h } from './dom.js'
import { icon } from './icons.js'
import { stageOf } from './tasks.js'
import { t } from './words.js'

const [WIDTH, HEIGHT, LANE, GAP, GUTTER] = [148, 32, 2, 10, 36]

const mean = (numbers) => numbers.reduce((sum, each) => sum + each, 0) / (numbers.length || 1)

// An edge that skips a layer gets a lane of its own there, so that it never runs behind a task.
function arrange(tasks) {
  const columns = [], byId = new Map(), lanes = new Map()
  const add = (item) => { (columns[item.layer] ??= []).push(item); return item }
  for (const task of tasks) byId.set(task.id, add({ task, layer: task.layer, height: HEIGHT }))
  const reach = (source, layer) => {
    if (layer <= source.layer) return source
    const key = `${layer} ${source.task.id}`
    if (!lanes.has(key)) lanes.set(key, add({ layer, height: LANE, from: [reach(source, layer - 1)] }))
    return lanes.get(key)
  }
  for (const item of byId.values()) item.from = item.task.needs.map((id) => reach(byId.get(id), item.layer - 1))
  const heightOf = (column) => column.reduce((sum, { height }) => sum + height + GAP, -GAP)
  const height = Math.max(...columns.filter(Boolean).map(heightOf))
  for (const [index, column] of columns.filter(Boolean).entries()) {
    const pull = (item) => mean(item.from.map(({ y }) => y))
    let top = (height - heightOf(column)) / 2
    for (const item of column.sort((a, b) => pull(a) - pull(b))) {
      Object.assign(item, { x: index * (WIDTH + GUTTER), y: top + item.height / 2 })
      top += item.height + GAP
    }
  }
  const items = columns.flat()
  return { items, height, width: Math.max(...items.map(({ x }) => x)) + WIDTH }
}

function edge(from, to) {
  const start = from.x + WIDTH, middle = (start + to.x) / 2
  const end = to.task ? 'm-5-3 4 3-4 3' : `h${WIDTH}`
  return h('path', { d: `M${start} ${from.y}C${middle} ${from.y} ${middle} ${to.y} ${to.x} ${to.y}${end}` })
}

export function graph(plan) {
  const { items, width, height } = arrange(plan.tasks)
  const node = ({ task, x, y }) => {
    const { shape, words } = stageOf(plan, task)
    const style = { left: `${x}px`, top: `${y - HEIGHT / 2}px`, width: `${WIDTH}px`, height: `${HEIGHT}px` }
    return h('.node', { key: task.id, class: `is-${shape}`, style, title: `${task.title} · ${words}` }, icon(shape, words), h('span.clip', task.title))
  }
  return h('.graph', { tabindex: 0, role: 'group', 'aria-label': t('graph') },
    h('div', { style: { width: `${width}px`, height: `${height}px` } },
      h('svg.edges', { width, height, 'aria-hidden': true }, items.flatMap((item) => item.from.map((from) => edge(from, item)))),
      items.filter(({ task }) => task).map(node)))
}
