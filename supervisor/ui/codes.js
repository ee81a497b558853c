// What dshd's codes are called, in English and Simplified Chinese.
export const CODES = {
  state: {
    starting: ['Starting', '启动中'], healthy: ['Healthy', '健康'], degraded: ['Degraded', '降级'],
    recovering: ['Recovering', '恢复中'], down: ['Down', '宕机'], stopped: ['Stopped', '已停止'],
    unknown: ['Not watched', '未监控'],
  },
  check: { process: ['Process', '进程'], tcp: ['TCP', 'TCP'], http: ['HTTP', 'HTTP'], api: ['API', 'API'] },
  result: { up: ['up', '正常'], down: ['down', '异常'], unknown: ['unknown', '未知'] },
  stage: {
    waiting: ['Waiting to start', '等待开始'], running: ['Working', '进行中'], reported: ['Finished', '已提交'],
    succeeded: ['Confirmed', '已确认'], failed: ['Failed', '失败'], skipped: ['Skipped', '已跳过'],
  },
  liveness: {
    idle: ['idle', '空闲'], working: ['working', '工作中'], waiting: ['waiting', '等待中'],
    stopped: ['stopped', '已停止'], stalled: ['stalled', '已卡住'], unknown: ['unreachable', '无法连接'],
  },
  cause: {
    person: ['Stop was pressed', '有人按下了停止'], crash: ['dsh went down', 'dsh 已崩溃'],
    'passing error': ['A passing error', '暂时性错误'], 'lasting error': ['A lasting error', '持续性错误'],
    'early end': ['Its turn ended early', '回合提前结束'],
  },
  kind: { pair: ['Pair', '双人组'], dag: ['Task graph', '任务图'], party: ['Party', '小队'] },
  seat: {
    endeavour: ['Endeavour', 'Endeavour'], challenger: ['Challenger', 'Challenger'], planner: ['Planner', '规划者'],
    commander: ['Commander', '指挥官'], executor: ['Executor', '执行者'], validator: ['Validator', '验证者'],
    worker: ['Worker', '工作者'],
  },
  standing: {
    planning: ['Planning', '规划中'], executing: ['Running', '执行中'], reviewing: ['In review', '评审中'],
    held: ['On hold', '已暂停'], completed: ['Completed', '已完成'], partial: ['Partly done', '部分完成'],
    failed: ['Failed', '失败'], cancelled: ['Cancelled', '已取消'],
  },
  verb: {
    resume: ['Resume', '继续'], verify: ['Confirm finished', '确认已提交项'], retry: ['Retry', '重试'],
    hold: ['Hold', '暂停'], cancel: ['Cancel plan', '取消计划'],
  },
  phase: {
    gate: ['Trial', '试运行'], drain: ['Drain', '排空'], apply: ['Apply', '应用'], confirm: ['Confirm', '确认'],
    probation: ['Probation', '观察期'], 'roll-back': ['Rolling back', '回滚中'], done: ['Done', '完成'],
  },
  outcome: { applied: ['Applied', '已应用'], refused: ['Refused', '已拒绝'], 'rolled-back': ['Rolled back', '已回滚'], unfinished: ['Unfinished', '未完成'] },
  request: {
    running: ['Under way', '执行中'], done: ['Done', '已完成'], failed: ['Failed', '失败'], rejected: ['Rejected', '已驳回'],
  },
  reason: {
    boot: ['At boot', '启动时'], periodic: ['Periodic', '定期'], 'by hand': ['By hand', '手动'], migrated: ['After a migration', '迁移后'],
    evolve: ['After an evolve', '进化后'], 'before evolve': ['Before an evolve', '进化前'],
    rollback: ['After a rollback', '回滚后'], 'before rollback': ['Before a rollback', '回滚前'],
    recovery: ['After a repair', '修复后'], 'before recovery': ['Before a repair', '修复前'],
    undo: ['After an undo', '撤销后'], 'before undo': ['Before an undo', '撤销前'],
  },
  change: { added: ['added', '新增'], removed: ['removed', '删除'], changed: ['changed', '修改'] },
  saying: {
    message: ['Message', '消息'], reply: ['Reply', '回复'], 'tool call': ['Tool call', '工具调用'],
    'tool result': ['Tool result', '工具结果'], failure: ['Failure', '失败'],
  },
  who: {
    'the operator': ['The operator', '操作员'], "main's agent": ['Main’s agent', '主实例的智能体'],
    "main's user": ['Main’s user', '主实例的用户'], "the twin's agent": ['The twin’s agent', '孪生实例的智能体'],
    "the twin's user": ['The twin’s user', '孪生实例的用户'],
  },
  restart: {
    exit: ['dsh exited, and is back', 'dsh 曾退出，现已恢复'],
    killed: ['dsh was killed, and is back', 'dsh 曾被终止，现已恢复'],
    memory: ['dsh ran out of memory, and is back', 'dsh 曾内存耗尽，现已恢复'],
    frozen: ['dsh froze, and was restarted', 'dsh 曾冻结，已重启'],
    stalled: ['dsh stalled, and was restarted', 'dsh 曾卡住，已重启'],
    restart: ['dsh was restarted', 'dsh 已重启'],
    rollback: ['dsh was rolled back', 'dsh 已回滚'],
    evolve: ['dsh was restarted for an evolve', 'dsh 已因进化而重启'],
    recovery: ['dsh could not run, and was repaired', 'dsh 曾无法运行，现已修复'],
    undo: ['The last change was taken back', '上一次更改已撤销'],
  },
}
