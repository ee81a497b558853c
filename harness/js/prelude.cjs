// Runs before dsh's own code (NODE_OPTIONS --require) and does what DSHD_PRELUDE lists.
const { DSHD_PRELUDE: orders } = process.env

// Changes what Node does for each module, until the result is called. The wheel's runtime adds hooks of its own that
// end the chain, and the newest hook runs first.
function hookModules(hook) {
  const modules = require('node:module')
  const register = modules.registerHooks
  let handle = register(hook)
  modules.registerHooks = (theirs) => {
    const theirHandle = register(theirs)
    handle?.deregister()
    handle &&= register(hook)
    return theirHandle
  }
  modules.syncBuiltinESMExports()
  return () => { handle.deregister(); handle = null }
}

// An import that fails is tried again at the address given for it.
const supplyModules = (addresses) => hookModules({
  resolve(specifier, context, next) {
    try {
      return next(specifier, context)
    } catch (error) {
      if (!Object.hasOwn(addresses, specifier)) throw error
      return { url: addresses[specifier], shortCircuit: true }
    }
  },
})

// Lists every module that is loaded, in order. It does so on SIGTERM, because a slow shutdown ends in SIGKILL.
function recordModules(file) {
  const seen = new Set()
  hookModules({ load(url, context, next) { seen.add(url); return next(url, context) } })
  process.on('SIGTERM', () => require('node:fs').writeFileSync(file, JSON.stringify([...seen])))
}

// dsh goes as far as the call that boots its profile, with its .env read as in any boot. There it imports the listed
// modules, says so, and blocks until dshd answers. If dshd hangs up instead, it exits.
function holdAtBoot({ script, call, list, line }) {
  const fs = require('node:fs')
  const { setFlagsFromString } = process.getBuiltinModule('node:v8') // past the hooks, as it is not dsh that loads it
  setFlagsFromString('--no-lazy') // compile each function now, and not at its first call in the boot
  const key = Symbol.for('dshd.hold')
  globalThis[key] = (boot, load) => async (options) => {
    delete globalThis[key]
    unhook()
    const folder = process.cwd()
    for (const url of JSON.parse(fs.readFileSync(list, 'utf8'))) await load(url).catch(() => {})
    setFlagsFromString('--lazy')
    try {
      fs.writeSync(line, 'h')
      if (!fs.readSync(line, Buffer.alloc(1))) process.exit(0)
      fs.closeSync(line)
      process.chdir(folder) // it may have been made anew meanwhile
    } catch {
      process.exit(1)
    }
    return boot(options)
  }
  const unhook = hookModules({
    load(url, context, next) {
      const loaded = next(url, context)
      if (!new RegExp(script).test(url)) return loaded
      const source = Buffer.from(loaded.source).toString()
      const held = `await globalThis[Symbol.for('dshd.hold')](${call}, (url) => import(url))(`
      if (![held, `await ${call}(`, 'import("./bin-'].some((text) => source.includes(text))) process.exit(1)
      return { ...loaded, source: source.replace(`await ${call}(`, held) }
    },
  })
}

// Every TCP port that is asked for gets a stand-in, the same one each time, so that
// two listeners in one trial still collide while none takes a port from main.
function divertPorts(standIns) {
  const { Server } = require('node:net')
  const listen = Server.prototype.listen
  Server.prototype.listen = function (target, ...rest) {
    const port = Number(target?.port ?? target)
    if (!(port > 0)) return listen.apply(this, arguments)
    const standIn = standIns[port] ?? 0
    this.prependOnceListener('listening', () => { standIns[port] ??= this.address().port })
    return listen.call(this, typeof target === 'object' ? { ...target, port: standIn } : standIn, ...rest)
  }
}

// The wheel's runtime can start a worker from its embedded files by path, but not by URL.
function startWorkersByPath() {
  const threads = require('node:worker_threads')
  threads.Worker = new Proxy(threads.Worker, {
    construct: (Worker, [entry, options]) => entry instanceof URL && entry.href.startsWith('file:///snapshot/')
      ? new threads.Worker(require('node:url').fileURLToPath(entry), options)
      : new Worker(entry, options),
  })
}

// A launcher such as npx can install another dsh between dshd's check and this start.
function exitIfReplaced(realPath, { path, ctimeNs, message }) {
  const fs = require('node:fs')
  if (realPath === path && String(fs.statSync(path, { bigint: true }).ctimeNs) === ctimeNs) return
  fs.writeSync(2, `${message}\n`)
  process.exit(1)
}

function getRealPath(path) {
  try { return require('node:fs').realpathSync(path) } catch { return path }
}

// A launcher such as npx is Node too, and only passes the orders on. dsh's own children never get them.
const { entryPoint, report, guard, modules, workersByPath, ports, writes, cache, record, hold, nodeOptions } = JSON.parse(orders ?? '{}')
const realPath = orders && getRealPath(process.argv[1])
if (orders && [process.argv[1], realPath].some((path) => new RegExp(entryPoint).test(path))) {
  if (report) require('node:fs').writeSync(2, `${report}${realPath}\n`)
  if (guard) exitIfReplaced(realPath, guard)
  if (workersByPath) startWorkersByPath()
  if (modules) supplyModules(modules)
  if (record) recordModules(record)
  if (hold) holdAtBoot(hold)
  if (cache) require('node:module').enableCompileCache(cache) // after the hold, as Node keeps one for each set of flags
  if (ports) divertPorts(ports)
  if (writes) require('./mark-writes.cjs')(writes)
  delete process.env.DSHD_PRELUDE
  if (nodeOptions) process.env.NODE_OPTIONS = nodeOptions
  else delete process.env.NODE_OPTIONS
}
