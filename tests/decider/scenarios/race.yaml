- name: the first branch to end wins, once the others have cleaned up
  tasks: &race
    - ref: r
      type: RACE
      forkTasks:
        - [{ref: t, type: TRY, tryTasks: [slow], finallyTasks: [release]}]
        - [quick, quicker]
  steps:
    - {queued: [slow, quick]}
    - {complete: quick, queued: [quicker]}
    - {complete: {quicker: {n: 1}}, withdrawn: [slow], queued: [release]}
    - {complete: release, status: COMPLETED, output: {winner: 1, result: {n: 1}}}

- name: a branch that fails first decides too
  tasks: *race
  steps:
    - {queued: [slow, quick]}
    - {fail: {quick: Lost}, withdrawn: [slow], queued: [release]}
    - {complete: release, status: FAILED, error: Lost}
    - {do: retry, queued: [slow, quick]}

- name: a loser's clean-up that fails is not lost, and a retry finishes it
  tasks: *race
  steps:
    - {queued: [slow, quick]}
    - {complete: quick, queued: [quicker]}
    - {complete: quicker, withdrawn: [slow], queued: [release]}
    - {fail: {release: Stuck}, status: FAILED, error: Stuck}
    - {do: retry, queued: [release]}
    - {complete: release, status: COMPLETED, output: {winner: 1, result: {}}}

- name: a loser takes no further step, though its result came with the winner's
  tasks: [{ref: r, type: RACE, forkTasks: [[a, never], [b]]}, after]
  steps:
    - {queued: [a, b]}
    - {complete: b a, queued: [after], rows: {a: COMPLETED, never: null}}

- name: of two answers that came early the first wins, and the other is kept
  tasks:
    - gate
    - ref: l
      type: DO_WHILE
      items: [1, 2, 3]
      loopOver:
        - ref: r
          type: RACE
          forkTasks:
            - [{ref: approve, type: WAIT}]
            - [{ref: refuse, type: WAIT}]
            - [{ref: timer, type: WAIT, in: {duration: 1h}}]
        - {ref: tell, in: {winner: "${r.output.winner}"}}
  steps:
    - {queued: [gate]}
    - {signal: refuse}
    - {signal: approve}
    - {complete: gate, queued: {tell__1: {winner: 1}}}
    - {complete: tell__1, queued: {tell__2: {winner: 0}}}
    - {complete: tell__2}
    - {wait: 3600, queued: {tell__3: {winner: 2}}}

- name: a branch that has failed is not overtaken while it cancels its other tasks
  tasks:
    - ref: t
      type: TRY
      tryTasks:
        - ref: r
          type: RACE
          forkTasks:
            - [quick]
            - - {ref: f, type: FORK_JOIN, forkTasks: [[a], [{ref: u, type: TRY, tryTasks: [b], finallyTasks: [undo]}]]}
              - {ref: j, type: JOIN, joinOn: [a, u]}
            - [{ref: v, type: TRY, tryTasks: [slow], finallyTasks: [release]}]
      catch: [{tasks: [{ref: tell, in: {winner: "${r.output.winner}", error: "${t.output.error.name}"}}]}]
  steps:
    - {queued: [quick, a, b, slow]}
    - {fail: {a: "First: it broke"}, withdrawn: [b], queued: [undo]}
    - {complete: quick, withdrawn: [slow], queued: [release]}
    - {fail: {release: "Second: it broke too"}}
    - {complete: undo, queued: {tell: {winner: 1, error: First}}}
