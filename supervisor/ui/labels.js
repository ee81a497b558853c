// Our own words, in English and Simplified Chinese. dshd's sentences are shown as they come.
export const LABELS = {
  seconds: ['{0} s', '{0} 秒'], minutes: ['{0} min', '{0} 分钟'], hours: ['{0} h', '{0} 小时'], days: ['{0} d', '{0} 天'],
  justNow: ['just now', '刚刚'], ago: ['{0} ago', '{0}前'], now: ['now', '现在'],
  close: ['Close', '关闭'], dismiss: ['Dismiss', '关闭提示'], goBack: ['Go back', '返回'], loading: ['Loading…', '加载中…'],
  showAll: ['Show all {0}', '显示全部 {0} 项'], showFewer: ['Show fewer', '收起'],
  force: ['Wait for no chat, and heed no warning', '不等待会话，并忽略警告'],

  // The line to dshd
  noAnswer: ['The connection was lost before the answer. It may still be carried out.', '连接在收到答复前中断，操作可能仍会执行。'],
  cannotDraw: ['This view cannot be drawn. Reload the tab.', '无法显示此视图，请刷新页面。'],
  dshDown: ['dsh does not answer', 'dsh 没有响应'],
  dshDownHint: ['dshd’s page works without it, and shows what is being done.', 'dshd 的页面不依赖 dsh，可在那里查看处理进展。'],
  dshdDown: ['dshd does not answer', 'dshd 没有响应'],
  dshdDownHint: ['dsh runs on without it. See `dshd ctl status`.', 'dsh 会继续运行。请查看 `dshd ctl status`。'],
  loggedOut: ['This login has ended', '登录已失效'],
  loggedOutHint: ['Open the link that `dshd ctl url` prints.', '请打开 `dshd ctl url` 输出的链接。'],
  cannotTell: ['dshd cannot give its overview', 'dshd 无法提供概览'],
  openPage: ['Open dshd’s page', '打开 dshd 页面'], openDsh: ['Open dsh', '打开 dsh'], sections: ['Sections', '页面分区'],

  // Health
  health: ['Health', '健康状况'], main: ['Main', '主实例'], testbed: ['Twin', '孪生实例'], trial: ['Trial', '试运行实例'],
  standby: ['Standby', '备用实例'], dormant: ['Dormant', '休眠中'], port: ['port {0}', '端口 {0}'],
  start: ['Start', '启动'], stop: ['Stop', '停止'], restart: ['Restart', '重启'], check: ['Check', '检查'],
  wakeStandby: ['Wake standby', '唤醒备用实例'], stopStandby: ['Stop standby', '停止备用实例'],
  openStandby: ['Open the standby', '打开备用实例'],
  askStop: ['Stop main?', '停止主实例？'],
  askStopHint: ['Running turns are cut. It stays stopped until you start it.', '进行中的回合会被中断。在你再次启动前，它将保持停止。'],
  askRestart: ['Restart main?', '重启主实例？'],
  askRestartHint: ['It waits for running turns first.', '会先等待进行中的回合结束。'],
  nextBootFails: ['The next boot will fail', '下次启动将会失败'], nextBoot: ['Next boot', '下次启动'],
  nextBootOk: ['passes the static check', '已通过静态检查'],
  knownGood: ['Last known good', '最近可用版本'], noneYet: ['none yet', '暂无'], disabled: ['Disabled', '已禁用'],
  notes: ['Notes', '备注'], interrupted: ['Cut short by a crash', '因崩溃而中断'], mainIs: ['Main: {0}', '主实例：{0}'],
  uptime: ['Uptime', '可用率'], period: ['Period', '时间范围'], incident: ['Incident {0}', '事件 {0}'],

  // Snapshots
  snapshots: ['Snapshots', '快照'], takeSnapshot: ['Take snapshot', '创建快照'],
  snapshotLabel: ['Label (optional)', '标签（可选）'], noSnapshots: ['No snapshots yet.', '暂无快照。'],
  diff: ['Diff', '差异'], rollBack: ['Roll back', '回滚'], undo: ['Undo', '撤销'],
  changedSince: ['What has changed since {0}', '自 {0} 以来的更改'], nothingDiffers: ['Nothing differs.', '没有差异。'],
  moreFiles: ['And {0} more files.', '另有 {0} 个文件。'],
  askRollBack: ['Roll back to {0}?', '回滚到 {0}？'],
  askRollBackHint: [
    'The changes below are taken back, and main may restart. Chats and working keys stay, and Undo brings it all back.',
    '以下更改将被撤回，主实例可能会重启。会话和可用的密钥不受影响，可通过“撤销”恢复。',
  ],
  lastChange: ['Last change:', '上一次更改：'], askUndo: ['Undo the last change?', '撤销上一次更改？'],
  askUndoHint: ['This takes back “{0}”. Main may restart. A second undo redoes it.', '将撤销“{0}”。主实例可能会重启，再次撤销即可重做。'],

  // History and approvals
  incidents: ['Incidents', '事件'], noIncidents: ['Nothing has needed a repair.', '尚无需要修复的故障。'],
  open: ['Open', '处理中'], repaired: ['Repaired', '已修复'], over: ['Over', '已结束'],
  evolutions: ['Evolutions', '进化记录'], noEvolutions: ['No evolves yet.', '暂无进化记录。'],
  requests: ['Recent requests', '最近的请求'], asks: ['{0} asks for approval', '{0}请求批准'],
  request: ['Request {0}', '请求 {0}'], approve: ['Approve', '批准'], reject: ['Reject', '驳回'], review: ['Review', '查看'],
  exactChange: ['The exact change', '确切的更改'], toUndo: ['To undo it: `{0}`', '撤销方法：`{0}`'],

  // The twin
  twin: ['Twin', '孪生实例'], wake: ['Wake', '唤醒'], sleep: ['Sleep', '休眠'], sync: ['Sync', '同步'], reset: ['Reset', '重置'],
  noTwin: ['A second dsh for trying changes. Waking it makes it.', '用于试验更改的第二个 dsh，首次唤醒时创建。'],
  delta: ['The twin’s delta', '孪生实例的增量'], evolveMain: ['Evolve main', '进化主实例'],
  askEvolve: ['Apply the twin’s delta to main?', '将孪生实例的增量应用到主实例？'],
  askEvolveHint: ['It is tried on a copy first, and then main restarts.', '会先在副本上试运行，然后重启主实例。'],
  askReset: ['Make the twin as main is?', '将孪生实例重置为与主实例一致？'],
  askResetHint: ['Its delta, below, is dropped. A snapshot keeps it.', '以下增量将被丢弃，但会保留在快照中。'],
  askSleep: ['Put the twin to sleep?', '让孪生实例休眠？'],
  askRestartTwin: ['Restart the twin?', '重启孪生实例？'],
  askSleepHint: ['Running turns are cut. Its files and chats stay.', '进行中的回合会被中断，文件和会话会保留。'],
  transcript: ['Transcript', '通信记录'], twinChat: ['Twin’s chat', '孪生实例会话'], mainChat: ['Main’s chat', '主实例会话'],
  nothingYet: ['Nothing yet.', '暂无内容。'], notRunning: ['It is not running.', '该实例未运行。'],
  message: ['Message the twin’s agent', '给孪生实例的智能体发消息'], send: ['Send', '发送'],

  // Plans
  plans: ['Plans', '计划'], plan: ['Plan {0}', '计划 {0}'], you: ['You', '你'], seatIs: ['{0} {1}', '{0} {1}'],
  noPlans: ['No plans yet. Open a chat with the preset Endeavour or Party.', '暂无计划。请用 Endeavour 或 Party 预设新建会话。'],
  confirmed: ['{0} of {1} confirmed', '已确认 {0}/{1}'], graph: ['Task graph', '任务图'],
  openChat: ['Open chat', '打开会话'], openSeat: ['Open {0}', '打开 {0}'], idleSeats: ['{0} idle', '{0} 个空闲'],
  ownModel: ['the model chosen in its chat', '其会话中所选的模型'], defaultModel: ['the default model', '默认模型'],
  effort: ['thinking {0}', '思考强度 {0}'], lease: ['lease {0}', '租约 {0}'],
  needs: ['Needs', '依赖'], writes: ['Writes', '写入范围'], quarantine: ['In quarantine', '已隔离'],
  checkpoint: ['Checkpoint', '检查点'], report: ['Report', '报告'], validation: ['Checked', '验证'], files: ['Files', '文件'],
  verdict: ['Note', '评语'], attempts: ['Attempts', '尝试次数'], task: ['Task', '任务'], checks: ['Checks', '检查命令'],
  askCancel: ['Cancel “{0}”?', '取消“{0}”？'],
  askCancelHint: ['Its executors are interrupted. Retry takes it up again.', '执行者会被中断，之后可通过“重试”继续。'],
  nextModel: ['Challenger’s model for the next plan', '下一个计划中 Challenger 的模型'],
  model: ['Model', '模型'], thinking: ['Thinking effort', '思考强度'], choose: ['Choose', '选用'],

  // The board
  boards: ['Status boards', '状态看板'], board: ['Board', '看板'], active: ['Active', '进行中'], off: ['Off', '已关闭'],
  blocked: ['Blocked', '受阻'], gate: ['Waits for you', '等待你处理'], goal: ['Goal', '目标'], inFlight: ['In flight', '正在处理'],
  next: ['Next', '下一步'], done: ['Done', '已完成'], unverified: ['not verified', '未验证'], verifyWith: ['Verify with', '验证方式'],
  chat: ['Chat', '会话'], turns: ['{0} of {1} turns used', '已用 {0}/{1} 回合'],
}
