- name: what always runs follows a body that succeeds
  tasks:
    - {ref: t, type: TRY, tryTasks: [a], catch: [{tasks: [mend]}], finallyTasks: [release]}
  steps:
    - {queued: [a], rows: {t: IN_PROGRESS, a: SCHEDULED}}
    - {complete: {a: {n: 1}}, queued: [release]}
    - {complete: release, status: COMPLETED, output: {result: {n: 1}, error: null, handler: null}}

- name: the first handler that names the error takes it, and reads it
  tasks:
    - ref: t
      type: TRY
      tryTasks: [a, never]
      catch:
        - {errors: [Other], tasks: [wrong]}
        - errors: [CardDeclined]
          tasks: [{ref: mend, in: {error: "${t.output.error}", never: "${never.status}"}}]
        - {tasks: [rest]}
    - {ref: after, in: {result: "${t.output.result.ok}", a: "${a.status}", rest: "${rest.status}"}}
  steps:
    - {queued: [a]}
    - fail: {a: "shop.CardDeclined: no funds"}
      queued:
        mend:
          error: {name: CardDeclined, message: no funds, details: {n: 1}, bases: [], task: a}
          never: null
    - {complete: {mend: {ok: 7}}, queued: {after: {result: 7, a: FAILED, rest: null}}}
    - {complete: after, status: COMPLETED}
    - {do: retry, refused: nothing to retry, status: COMPLETED}

- name: an error that no handler takes climbs on, after the clean-up
  tasks:
    - ref: outer
      type: TRY
      tryTasks:
        - {ref: inner, type: TRY, tryTasks: [a], catch: [{errors: [X]}], finallyTasks: [first]}
      finallyTasks: [second]
  steps:
    - {queued: [a]}
    - {fail: {a: "Boom: now"}, queued: [first]}
    - {complete: first, queued: [second], rows: {inner: FAILED}}
    - {complete: second, status: FAILED, reason: "Task 'a' failed: Boom: now", error: Boom}

- name: a failure cancels its siblings before the handler runs
  tasks:
    - ref: t
      type: TRY
      tryTasks:
        - ref: f
          type: FORK_JOIN
          forkTasks:
            - [a]
            - [{ref: l, type: DO_WHILE, items: [1, 2], loopOver: [b]}]
            - - {ref: d, type: FORK_JOIN_DYNAMIC, in: {forkTaskName: c, forkTaskInputs: [1, 2]}}
              - {ref: dj, type: JOIN}
        - {ref: j, type: JOIN, joinOn: [a, l, dj]}
      catch: [{tasks: [mend]}]
  steps:
    - {queued: [a, b__1, _c_0, _c_1]}
    - fail: a
      withdrawn: [b__1, _c_0, _c_1]
      queued: [mend]
      rows: {l: CANCELED, j: CANCELED, dj: CANCELED}
    - {complete: mend, status: COMPLETED}

- name: a clean-up that fails does not hide the first error
  tasks: [{ref: t, type: TRY, tryTasks: [a], finallyTasks: [release]}]
  steps:
    - {queued: [a]}
    - {fail: {a: "First: one"}, queued: [release]}
    - fail: {release: "Second: two"}
      status: FAILED
      error: First
      reason: "Task 'a' failed: First: one. Clean-up also failed: Task 'release' failed: Second: two"

- name: a handler's own failure replaces the error, and names it
  tasks: [{ref: t, type: TRY, tryTasks: [a], catch: [{tasks: [mend]}]}]
  steps:
    - {queued: [a]}
    - {fail: {a: "First: one"}, queued: [mend]}
    - {fail: {mend: "Second: two"}, status: FAILED, error: Second, reason: "handling this: Task 'a'"}

- name: a thrown error is caught by its base, and passed on unchanged
  tasks:
    - ref: t
      type: TRY
      tryTasks:
        - {ref: raise, type: THROW, in: {error: KeyError, message: sku, bases: [LookupError]}}
      catch: [{errors: [LookupError], tasks: [log, {ref: again, type: THROW}]}]
  steps:
    - {queued: [log]}
    - {complete: log, status: FAILED, error: KeyError, reason: "KeyError: sku"}

- name: the body is tried again after a growing delay, and cleans up once
  tasks:
    - ref: t
      type: TRY
      retry: [{errors: [Busy], retryCount: 2, retryDelaySeconds: 1, backoffRate: 3}]
      tryTasks: [a, {ref: b, in: {a: "${a.output.try}"}}]
      finallyTasks: [{ref: release, in: {b: "${b.status}"}}]
  steps:
    - {queued: [a]}
    - {complete: {a: {try: 1}}, queued: {b: {a: 1}}}
    - {fail: {b: Busy}}
    - {wait: 0.9}
    - {wait: 0.1, queued: [a]}
    - {complete: {a: {try: 2}}, queued: {b: {a: 2}}}
    - {fail: {b: Busy}}
    - {wait: 2.9}
    - {wait: 0.1, queued: [a]}
    - {fail: {a: Busy}, queued: {release: {b: null}}}
    - {complete: release, status: FAILED, error: Busy}

- name: its deadline stops the body, whose own scopes clean up first
  tasks:
    - ref: t
      type: TRY
      timeoutSeconds: "${workflow.input.limit}"
      tryTasks: [{ref: inner, type: TRY, tryTasks: [a], catch: [{}], finallyTasks: [release]}]
      catch: [{errors: [TimeoutError], tasks: [late]}]
  input: {limit: 2.5}
  steps:
    - {queued: [a]}
    - {wait: 2.4}
    - {wait: 0.1, withdrawn: [a], queued: [release]}
    - {wait: 60}
    - {complete: release, queued: [late]}
    - {complete: late, status: COMPLETED}

- name: it catches a timeout whose policy would end the workflow
  tasks:
    - ref: t
      type: TRY
      tryTasks: [{ref: a, taskDefinition: {pollTimeoutSeconds: 5, timeoutPolicy: TIME_OUT_WF}}]
      catch: [{errors: [TimeoutError], tasks: [late]}]
  steps:
    - {queued: [a]}
    - {wait: 5, withdrawn: [a], queued: [late], rows: {a: TIMED_OUT}}

- name: it catches a sub-workflow's error by name, and a permissive failure at the body's end
  tasks:
    - {ref: t, type: TRY, tryTasks: [{ref: s, child: [a]}], catch: [{errors: [Deep], tasks: [b]}]}
    - ref: u
      type: TRY
      tryTasks: [{ref: c, permissive: true}, d]
      catch: [{errors: [Soft], tasks: [e]}]
  steps:
    - {queued: [a]}
    - {fail: {a: "Deep: down"}, queued: [b]}
    - {complete: b, queued: [c]}
    - {fail: {c: Soft}, queued: [d]}
    - {complete: d, queued: [e]}
    - {complete: e, status: COMPLETED}

- name: a join passes on that a permissive task was canceled
  tasks:
    - ref: t
      type: TRY
      tryTasks:
        - ref: f
          type: FORK_JOIN
          forkTasks:
            - - ref: s
                permissive: true
                child: [{ref: end, type: TERMINATE, in: {terminationStatus: TERMINATED}}]
            - [a]
        - {ref: j, type: JOIN, joinOn: [s, a]}
      catch: [{errors: [TaskCanceled], tasks: [mend]}, {tasks: [wrong]}]
  steps:
    - {queued: [a], rows: {s: CANCELED}}
    - {complete: a, queued: [mend], rows: {j: FAILED}}
    - {complete: mend, status: COMPLETED}

- name: a TERMINATE task leaves through what always runs, and is not caught
  tasks:
    - ref: t
      type: TRY
      tryTasks:
        - {ref: end, type: TERMINATE, in: {terminationStatus: COMPLETED, workflowOutput: {n: 1}}}
      catch: [{tasks: [mend]}]
      finallyTasks: [release]
    - never
  steps:
    - {queued: [release]}
    - {complete: release, status: COMPLETED, output: {n: 1}}
    - {do: retry, refused: nothing to retry, status: COMPLETED}

- name: a join that can never fill fails inside its scope
  tasks:
    - ref: t
      type: TRY
      tryTasks:
        - {ref: s, type: SWITCH, in: {value: y}, cases: {x: [a]}}
        - {ref: j, type: JOIN, joinOn: [a]}
      catch: [{tasks: [mend]}]
  steps:
    - {queued: [mend], rows: {j: FAILED}}

- name: a TERMINATE task does not complete the run past a permissive failure
  tasks:
    - ref: t
      type: TRY
      tryTasks:
        - {ref: a, permissive: true}
        - {ref: end, type: TERMINATE, in: {terminationStatus: COMPLETED}}
      finallyTasks: [release]
  steps:
    - {queued: [a]}
    - {fail: a, queued: [release]}
    - {complete: release, status: FAILED, reason: "Task 'a' failed"}
