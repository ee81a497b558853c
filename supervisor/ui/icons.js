// Each state has a shape of its own, so that none is told by colour alone.
import { h } from './dom.js'

const RING = 'M8 2a6 6 0 1 0 0 12A6 6 0 0 0 8 2Z'
const TICK = 'm5.4 8.2 1.8 1.8 3.4-3.8'
const CROSS = 'm4 4 8 8m0-8-8 8'

const SHAPES = {
  waiting: [RING],
  running: ['M8 2a6 6 0 1 1-6 6'],
  reported: ['m3 8.5 3.3 3.3L13 4.5'],
  succeeded: [RING, TICK],
  failed: [CROSS],
  skipped: [RING, 'm4 12 8-8'],
  good: [RING, TICK],
  warn: [RING, 'M8 5v3.4M8 10.9v.1'],
  bad: ['M5.5 2h5L14 5.5v5L10.5 14h-5L2 10.5v-5Z', 'm6 6 4 4m0-4-4 4'],
  paused: [RING, 'M6.5 6v4m3-4v4'],
  info: [RING, 'M8 7.6V11M8 5.1V5'],
  unknown: ['M4.5 8h7'],
  close: [CROSS],
  chevron: ['m6 4 4 4-4 4'],
  pulse: ['M1 8.5h3L6 3l3.5 10 2-4.5H15'],
}

export const icon = (shape, label) => h('svg.icon',
  { class: `is-${shape}`, viewBox: '0 0 16 16', role: label && 'img', 'aria-label': label, 'aria-hidden': !label },
  SHAPES[shape].map((d) => h('path', { d })))
