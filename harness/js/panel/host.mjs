// Serves the panels' code behind dsh's login. It reads the disk, so that they can tell when dshd is down.
// This folder is a package of its own because two rows that share a browser package are fatal to dsh.
import { readFile } from 'node:fs/promises'
import { join } from 'node:path'
import { getRejectionStatus } from '../login.mjs'

const FILE = /^\/double\/panel\/([a-z]+\.(js|css))(?:\?|$)/
const TYPES = { js: 'text/javascript; charset=utf-8', css: 'text/css; charset=utf-8' }

export const name = 'dshd-panel'

export function apply(ctx, { files }) {
  ctx.inject(['webServer', 'connection'], (ctx) => {
    const handler = async (request, response, peer) => {
      try {
        const rejection = getRejectionStatus(ctx, request, peer)
        if (rejection) return void response.writeHead(rejection).end()
        const [, file, type] = FILE.exec(request.url)
        const body = await readFile(join(files, file))
        response.writeHead(200, { 'content-type': TYPES[type], 'cache-control': 'no-cache' }).end(body)
      } catch {
        try { response.writeHead(404).end() } catch {}
      }
    }
    try { ctx.effect(() => ctx.webServer.register({ kind: 'prefix', path: '/double/panel', handler })) } catch {}
  })
}
