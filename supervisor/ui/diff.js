// Changed files, line by line.
import { h } from './dom.js'
import { badge, empty } from './parts.js'
import { named, t } from './words.js'

const MOST_FILES = 300
const TONES = { added: 'good', removed: 'bad', changed: 'busy' }
const MARKS = { '+': 'add', '-': 'drop', '@': 'hunk' }
const INDENT = '    '
const UNSEEN = /(?![\n\t])[\p{Cc}\p{Cf}\p{Default_Ignorable_Code_Point}\u2028\u2029]/gu

// Characters that hide or reorder text must not do so in what a person approves.
export const visible = (text) => text.replace(UNSEEN, (each) => `\\u${each.codePointAt(0).toString(16).padStart(4, '0')}`)

// Every character of the text is shown. Lines that dshd has indented are a diff's.
export function diffText(text, label) {
  const line = (each) => h('span', { class: each.startsWith(INDENT) ? `line ${MARKS[each[INDENT.length]] ?? ''}` : 'file' }, visible(each), '\n')
  return h('pre.diff', { tabindex: 0, role: 'group', 'aria-label': label }, text.trimEnd().split('\n').map(line))
}

export function difference(answer) {
  if (!answer) return empty(t('loading'))
  if (!answer.result) return h('p.text.tinted.bad', answer.error ?? t('noAnswer'))
  const { changes } = answer.result
  const ordered = [...changes.filter(({ diff }) => diff), ...changes.filter(({ diff }) => !diff)]
  const file = ({ path, change, detail, diff }) => h('.change',
    h('header', badge(TONES[change], named('change', change)), h('code', visible(path)), h('span.faint', visible(detail))),
    diff && diffText(diff, path))
  return [
    changes.length ? ordered.slice(0, MOST_FILES).map(file) : empty(t('nothingDiffers')),
    changes.length > MOST_FILES && empty(t('moreFiles', changes.length - MOST_FILES)),
  ]
}

// A dialog that shows a diff, under a hint if it asks something.
export const showing = (title, load, hint) => ({ title, load, canForce: true, body: (answer) => [hint && h('p', hint), difference(answer)] })
