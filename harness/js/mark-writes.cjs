// Marks each file in the profile that code in the profile writes, with an empty file of the same path under `markers`.
// dshd decides which of those are data. A marker is created before its file, and outlives a crash of either process.
const fs = require('node:fs')
const path = require('node:path')
const { fileURLToPath, pathToFileURL } = require('node:url')

const WRITE_FLAGS = fs.constants.O_WRONLY | fs.constants.O_RDWR
const isWriteFlag = (flags) => typeof flags === 'string' ? /[wa+]/.test(flags) : flags & WRITE_FLAGS

module.exports = function markWrites({ profile, markers }) {
  const { closeSync, existsSync, mkdirSync, openSync, realpathSync, rmSync, statSync } = fs
  let roots // resolved at the first write, because a new profile does not exist yet

  function findMarker(file) {
    roots ??= [profile, realpathSync(profile)].map((root) => root + path.sep)
    const absolute = path.resolve(file instanceof URL ? fileURLToPath(file) : String(file))
    const root = roots.find((root) => absolute.startsWith(root))
    return root && path.join(markers, absolute.slice(root.length))
  }

  // The agent's own file tools run in this process too, and what they write is an edit.
  function isCalledFromProfile() {
    const frames = new Error().stack.split('\n').filter((frame) => !frame.includes('at async '))
    return roots.some((root) => frames.some((frame) => frame.includes(root) || frame.includes(pathToFileURL(root).href)))
  }

  function markFile(file) {
    const marker = findMarker(file)
    if (!marker || existsSync(marker) || !isCalledFromProfile()) return
    mkdirSync(path.dirname(marker), { recursive: true })
    closeSync(openSync(marker, 'a'))
  }

  function moveMarker(from, to) {
    if (!findMarker(from) && !findMarker(to)) return
    if (statSync(from).isDirectory()) return
    markFile(to)
    const marker = findMarker(from)
    if (marker) rmSync(marker, { force: true })
  }

  const observers = {
    writeFile: markFile,
    appendFile: markFile,
    createWriteStream: markFile,
    open: (file, flags) => isWriteFlag(flags) && markFile(file),
    copyFile: (_, to) => markFile(to),
    rename: moveMarker,
  }
  for (const [name, observe] of Object.entries(observers)) {
    for (const [owner, key] of [[fs, name], [fs, `${name}Sync`], [fs.promises, name]]) {
      owner[key] &&= new Proxy(owner[key], {
        apply(write, self, args) {
          try { if (typeof args[0] !== 'number' && !args[0].fd) observe(...args) } catch {}
          return Reflect.apply(write, self, args)
        },
      })
    }
  }
  require('node:module').syncBuiltinESMExports()
}
