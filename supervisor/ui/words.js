// Labels and times in the document's language, which dsh sets, and on the page the browser.
import { CODES } from './codes.js'
import { LABELS } from './labels.js'

const isChinese = () => document.documentElement.lang.startsWith('zh')
const formats = new Map()

export const language = () => isChinese() ? 'zh-CN' : 'en'

export const t = (key, ...values) => LABELS[key][+isChinese()].replace(/\{(\d)\}/g, (_, index) => values[index])

// A code that is newer than this file is shown as it is.
export const named = (kind, code) => Object.hasOwn(CODES[kind], code) ? CODES[kind][code][+isChinese()] : code

const two = (number) => String(Math.floor(number)).padStart(2, '0')

export function stopwatch(seconds) {
  const all = Math.max(0, seconds), minutes = Math.floor(all / 60)
  return `${minutes < 60 ? minutes : `${Math.floor(minutes / 60)}:${two(minutes % 60)}`}:${two(all % 60)}`
}

export function span(seconds) {
  const [size, unit] = [[86400, 'days'], [3600, 'hours'], [60, 'minutes']].find(([size]) => seconds >= size) ?? [1, 'seconds']
  return t(unit, Math.floor(Math.max(0, seconds) / size))
}

export const ago = (time, now) => now - time < 60 ? t('justNow') : t('ago', span(now - time))

// With the day, unless that is today.
export function clock(time, now) {
  const date = new Date(time * 1000)
  const hour = `${two(date.getHours())}:${two(date.getMinutes())}:${two(date.getSeconds())}`
  if (date.toDateString() === new Date(now * 1000).toDateString()) return hour
  if (!formats.has(language())) formats.set(language(), new Intl.DateTimeFormat(language(), { month: 'short', day: 'numeric' }))
  return `${formats.get(language()).format(date)} ${hour.slice(0, 5)}`
}
