- name: it goes on inside a body whose handler only passed the error on
  tasks:
    - {ref: t, type: TRY, tryTasks: [charge, ship], catch: [{tasks: [{ref: up, type: THROW}]}]}
  steps:
    - {queued: [charge]}
    - {complete: charge, queued: [ship]}
    - {fail: ship, status: FAILED}
    - {do: retry, queued: [ship]}
    - {fail: ship, status: FAILED}
    - {rerun: charge, queued: [charge]}

- name: it runs a body again that has been undone, with the variables as they were
  fields: {variables: {log: ""}}
  tasks: &saga
    - before
    - ref: t
      type: TRY
      tryTasks:
        - {ref: note, type: SET_VARIABLE, in: {log: "${workflow.variables.log}x"}}
        - reserve
        - ship
      finallyTasks: [release, tell]
  steps:
    - {queued: [before]}
    - {complete: before, queued: [reserve]}
    - {complete: reserve, queued: [ship]}
    - {fail: ship, queued: [release]}
    - {complete: release, queued: [tell]}
    - {complete: tell, status: FAILED}
    - {rerun: ship, refused: "what 't' has canceled or cleaned up", status: FAILED}
    - {do: retry, queued: [reserve], variables: {log: x}}

- name: it finishes clean-up that was cut off before it runs the body again
  tasks: *saga
  steps:
    - {queued: [before]}
    - {complete: before, queued: [reserve]}
    - {fail: reserve, queued: [release]}
    - {complete: release, queued: [tell]}
    - {terminate: "", withdrawn: [tell], status: TERMINATED}
    - {do: retry, queued: [tell]}
    - {complete: tell, queued: [reserve]}

- name: it finishes clean-up that was cut off in a wait, after a handler had undone the body
  tasks:
    - ref: t
      type: TRY
      tryTasks: [reserve, ship]
      catch: [{tasks: [refund, {ref: up, type: THROW}]}]
      finallyTasks: [{ref: grace, type: WAIT, in: {duration: 1h}}, release]
  steps:
    - {queued: [reserve]}
    - {complete: reserve, queued: [ship]}
    - {fail: ship, queued: [refund]}
    - {complete: refund}
    - {terminate: "", status: TERMINATED}
    - {do: retry}
    - {wait: 3600, queued: [release]}
    - {complete: release, queued: [reserve]}

- name: it never repeats a body that succeeded
  tasks: *saga
  steps:
    - {queued: [before]}
    - {complete: before, queued: [reserve]}
    - {complete: reserve, queued: [ship]}
    - {complete: ship, queued: [release]}
    - {fail: release, status: FAILED}
    - {do: retry, queued: [release]}
    - {complete: release, queued: [tell]}
    - {complete: tell, status: COMPLETED}

- name: it goes on inside a body that was terminated
  tasks: *saga
  steps:
    - {queued: [before]}
    - {complete: before, queued: [reserve]}
    - {complete: reserve, queued: [ship]}
    - {terminate: "", withdrawn: [ship], status: TERMINATED}
    - {do: retry, queued: [ship]}

- name: it goes on inside a handler that failed, and then runs the body that it undid
  tasks:
    - ref: t
      type: TRY
      tryTasks: [charge, ship]
      catch: [{tasks: [refund, tell, {ref: up, type: THROW}]}]
  steps:
    - {queued: [charge]}
    - {complete: charge, queued: [ship]}
    - {fail: ship, queued: [refund]}
    - {complete: refund, queued: [tell]}
    - {fail: tell, status: FAILED}
    - {do: retry, queued: [tell]}
    - {complete: tell, queued: [charge]}

- name: it leaves a failure that was handled
  tasks: [{ref: t, type: TRY, tryTasks: [a], catch: [{}]}, b]
  steps:
    - {queued: [a]}
    - {fail: a, queued: [b]}
    - {fail: b, status: FAILED}
    - {do: retry, queued: [b]}

- name: it finds a permissive failure in an optional loop
  tasks:
    - {ref: l, type: DO_WHILE, optional: true, items: [1], loopOver: [{ref: a, permissive: true}]}
  steps:
    - {queued: [a__1]}
    - {fail: a__1, status: FAILED}
    - {do: retry, queued: [a__1]}
    - {complete: a__1, status: COMPLETED}

- name: it never repeats a body that completed the run, which is no cancellation either
  tasks:
    - ref: t
      type: TRY
      tryTasks: [charge, {ref: end, type: TERMINATE, in: {terminationStatus: COMPLETED}}]
      catch: [{errors: [Canceled], tasks: [refund]}]
      finallyTasks: [{ref: release, in: {error: "${t.output.error}"}}]
    - never
  steps:
    - {queued: [charge]}
    - {complete: charge, queued: {release: {error: null}}}
    - {fail: release, status: FAILED}
    - {do: retry, queued: [release]}
    - {complete: release, status: COMPLETED}

- name: a TRY that was canceled between two tries begins a whole new one each time
  tasks:
    - ref: t
      type: TRY
      retry: [{retryDelaySeconds: 60}]
      tryTasks: [a, b]
      finallyTasks: [{ref: z, type: NOOP}]
  steps:
    - {queued: [a]}
    - {fail: a}
    - {cancel: "", status: TERMINATED}
    - {do: retry, queued: [a]}
    - {complete: a, queued: [b]}
    - {fail: b}
    - {cancel: "", status: TERMINATED}
    - {do: retry, queued: [a]}
    - {complete: a, queued: [b]}
    - {complete: b, status: COMPLETED}

- name: a retry between two tries undoes only what the clean-up had set
  tasks:
    - &before_tries {ref: first, type: SET_VARIABLE, in: {v: first}}
    - {ref: dropped, type: SET_VARIABLE, in: {v: dropped}}
    - &between_tries
      ref: t
      type: TRY
      retry: [{retryDelaySeconds: 60}]
      tryTasks: [a, {ref: s, type: SET_VARIABLE, in: {v: body}}, b]
      finallyTasks: [{ref: z, type: SET_VARIABLE, in: {v: finally}}]
  steps:
    - {queued: [a]}
    - {complete: a, queued: [b]}
    - {fail: b}
    - {cancel: "", status: TERMINATED, variables: {v: finally}}
    - {do: retry, queued: [a], variables: {v: body}}
    - {upgrade: {tasks: [*before_tries, *between_tries]}, variables: {v: body}}
