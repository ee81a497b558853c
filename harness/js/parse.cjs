// Runs before `dsh --dump-config` (NODE_OPTIONS --require), and notes why any of the listed files does not parse.
// It runs none of their code.
const { readFileSync, writeFileSync } = require('node:fs')
const { SourceTextModule, compileFunction } = require('node:vm')

for (const file of JSON.parse(process.env.DSHD_PARSE)) {
  const code = readFileSync(file, 'utf8')
  try {
    new SourceTextModule(code)
  } catch (error) {
    try { compileFunction(code) } catch { if (error.name === 'SyntaxError') writeFileSync(`${file}.error`, String(error)) }
  }
}
