- name: a failed run takes a corrected version, and charges once
  tasks: [charge, {ref: ship, in: {to: "${charge.output.adress}"}}]
  steps:
    - {queued: [charge]}
    - {complete: {charge: {address: here}}, queued: {ship: {to: null}}}
    - {fail: ship, status: FAILED}
    - upgrade: {tasks: [charge, pack, {ref: ship, in: {to: "${charge.output.address}"}}]}
      status: FAILED
    - {do: retry, queued: [pack]}
    - {complete: pack, queued: {ship: {to: here}}}
    - {complete: {ship: {n: 1}}, status: COMPLETED, output: {n: 1}}

- name: a task that is added behind an open one runs first, and what follows waits for both
  tasks: [a, b, c]
  steps:
    - {queued: [a]}
    - {complete: a, queued: [b]}
    - {upgrade: {tasks: [new, a, b, {ref: c, in: {n: "${new.output.n}"}}]}, queued: [new]}
    - {complete: b}
    - {complete: {new: {n: 1}}, queued: {c: {n: 1}}}

- name: a loop takes it in the middle of a round, and keeps its variables
  tasks:
    - {ref: init, type: SET_VARIABLE, in: {log: ""}}
    - ref: l
      type: DO_WHILE
      items: [1, 2, 3]
      loopOver: [{ref: add, type: SET_VARIABLE, in: {log: "${workflow.variables.log}a"}}, x, y]
  steps:
    - {queued: [x__1]}
    - {complete: x__1, queued: [y__1]}
    - {complete: y__1, queued: [x__2]}
    - {complete: x__2, queued: [y__2], variables: {log: aa}}
    - upgrade:
        tasks:
          - {ref: init, type: SET_VARIABLE, in: {log: "", more: 1}}
          - ref: l
            type: DO_WHILE
            items: [1, 2, 3]
            loopOver: [{ref: add, type: SET_VARIABLE, in: {log: "${workflow.variables.log}b"}}, x, z]
      withdrawn: [y__2]
      queued: [z__2]
      variables: {log: ab, more: 1}
    - {complete: z__2, queued: [x__3], variables: {log: abb, more: 1}}
    - {complete: x__3, queued: [z__3]}
    - {complete: z__3, status: COMPLETED}

- name: a join waits for tasks and branches that were added
  tasks:
    - {ref: f, type: FORK_JOIN, forkTasks: [[a], [b]]}
    - {ref: j, type: JOIN, joinOn: [a, b]}
    - after
  steps:
    - {queued: [a, b]}
    - {complete: a}
    - upgrade:
        tasks:
          - {ref: f, type: FORK_JOIN, forkTasks: [[c], [a, more], [b]]}
          - {ref: j, type: JOIN, joinOn: [more, b, c]}
          - after
      queued: [c, more]
    - {complete: b c}
    - {complete: more, queued: [after]}

- name: a task that nobody has taken is made again, under its new name or inputs
  tasks: [{ref: f, type: FORK_JOIN, forkTasks: [[{ref: a, name: typo}], [b]]}, {ref: j, type: JOIN}]
  steps:
    - {queued: [a, b]}
    - upgrade:
        tasks:
          - {ref: f, type: FORK_JOIN, forkTasks: [[a], [{ref: b, in: {n: 1}}]]}
          - {ref: j, type: JOIN}
      withdrawn: [a, b]
      queued: {a: {}, b: {n: 1}}
    - {complete: a b, status: COMPLETED}

- name: a switch chooses again unless work was done under it
  tasks:
    - {ref: s, type: SWITCH, in: {value: x}, cases: {x: [a], y: [b]}}
    - {ref: u, type: SWITCH, in: {value: x}, cases: {x: [c], y: [d]}}
  steps:
    - {queued: [a]}
    - {complete: a, queued: [c]}
    - {fail: c, status: FAILED}
    - upgrade:
        tasks:
          - {ref: s, type: SWITCH, in: {value: y}, cases: {x: [a], y: [b]}}
          - {ref: u, type: SWITCH, in: {value: y}, cases: {x: [c], y: [d]}}
      status: FAILED
    - {do: retry, queued: [d]}
    - {complete: d, status: COMPLETED}

- name: it refuses to repeat work or to credit it to another call
  tasks: [{ref: pay, name: charge, in: {n: 1}}, b]
  steps:
    - {queued: [pay]}
    - {complete: pay, queued: [b]}
    - {upgrade: {tasks: [{ref: renamed, name: charge}, b]}, refused: "'pay' has run, and the new version may repeat it as 'renamed'"}
    - {upgrade: {tasks: [{ref: pay, name: other}, b]}, refused: "'pay' has run"}
    - upgrade: {tasks: [{ref: t, type: TRY, tryTasks: [{ref: pay, name: charge}]}, b]}
      refused: into another scope
    - upgrade: {tasks: [{ref: pay, name: charge, in: {n: 0}}, {ref: pay_2, name: charge, in: {n: 1}}, b]}
      refused: may have changed places with 'pay_2'
    - {upgrade: {tasks: [{ref: pay, name: charge, in: {n: 2}}, b]}}
    - {complete: b, status: COMPLETED}

- name: a task that is dropped and comes back is not repeated
  tasks: [charge, b]
  steps:
    - {queued: [charge]}
    - {complete: charge, queued: [b]}
    - {upgrade: {tasks: [c]}, withdrawn: [b], queued: [c]}
    - {upgrade: {tasks: [charge, b]}, withdrawn: [c], queued: [b]}
    - {complete: b, status: COMPLETED}

- name: items under way take it, and finished ones stay
  tasks: [{ref: each, type: FOR_EACH, items: [1, 2, 3], maxConcurrency: 2, loopOver: [a]}]
  steps:
    - {queued: [a__1, a__2]}
    - {complete: {a__1: {n: 1}}, queued: [a__3]}
    - upgrade:
        tasks: [{ref: each, type: FOR_EACH, items: [1, 2, 3], maxConcurrency: 2, loopOver: [a, b]}]
    - {complete: a__2 a__3, queued: [b__2, b__3]}
    - complete: {b__2: {n: 2}, b__3: {n: 3}}
      status: COMPLETED
      output: {results: [{n: 1}, {n: 2}, {n: 3}], errors: []}

- name: clean-up under way goes on if the run is canceled before the replay has come to it
  tasks: [{ref: t, type: TRY, tryTasks: [a], finallyTasks: [y, z]}]
  steps:
    - {queued: [a]}
    - {complete: a, queued: [y]}
    - {upgrade: {tasks: [b]}, refused: "'t' is under way"}
    - {upgrade: {tasks: [new, {ref: t, type: TRY, tryTasks: [a], finallyTasks: [y, z]}]}, queued: [new]}
    - {complete: y}
    - {cancel: "", withdrawn: [new], queued: [z]}
    - {complete: z, status: TERMINATED}

- name: it refuses a computation that would read a variable too late
  tasks:
    - {ref: l, type: DO_WHILE, items: [1, 2], loopOver: [{ref: set, type: SET_VARIABLE, in: {v: 1}}, a]}
  steps:
    - {queued: [a__1]}
    - upgrade:
        tasks:
          - {ref: early, in: {v: "${workflow.variables.v}"}}
          - {ref: l, type: DO_WHILE, items: [1, 2], loopOver: [{ref: set, type: SET_VARIABLE, in: {v: 1}}, a]}
      refused: "'early' would be computed from a variable that it has set"

- name: the new version's defaults and time limit apply
  tasks: [a, {ref: b, in: {mode: "${workflow.input.mode}"}}]
  steps:
    - {queued: [a]}
    - upgrade:
        tasks: [a, {ref: b, in: {mode: "${workflow.input.mode}"}}]
        fields: {inputTemplate: {mode: new}, timeoutSeconds: 5, timeoutPolicy: TIME_OUT_WF}
    - {complete: a, queued: {b: {mode: new}}}
    - {wait: 5, withdrawn: [b], status: TIMED_OUT}

- name: what reads from a switch's cases is computed again when it chooses another
  tasks:
    - ref: s
      type: SWITCH
      in: {value: x}
      cases: &rates
        x: [{ref: low, type: SET_VARIABLE, in: {rate: 1}}]
        y: [{ref: high, type: SET_VARIABLE, in: {rate: 2}}]
    - &copy_rate {ref: copy, type: SET_VARIABLE, in: {price: "${workflow.variables.rate}"}}
    - &bill {ref: bill, in: {price: "${workflow.variables.price}"}}
  steps:
    - {queued: {bill: {price: 1}}}
    - {fail: bill, status: FAILED}
    - upgrade: {tasks: [{ref: s, type: SWITCH, in: {value: y}, cases: *rates}, *copy_rate, *bill]}
      status: FAILED
    - {do: retry, queued: {bill: {price: 2}}}

- name: a variable loses the value that a dropped task gave it
  tasks:
    - &low {ref: low, type: SET_VARIABLE, in: {rate: 1}}
    - &high {ref: high, type: SET_VARIABLE, in: {rate: 2}}
    - *copy_rate
    - a
  steps:
    - {queued: [a], variables: {rate: 2, price: 2}}
    - {upgrade: {tasks: [*low, *copy_rate, a]}, variables: {rate: 1, price: 1}}

- name: a variable that a task sets no longer is read again
  tasks: [*low, *high, *copy_rate, a]
  steps:
    - {queued: [a]}
    - upgrade: {tasks: [*low, {ref: high, type: SET_VARIABLE, in: {other: 2}}, *copy_rate, a]}
      variables: {rate: 1, price: 1, other: 2}

- name: computations that change places are done again
  tasks: [*copy_rate, *low, *high, a]
  steps:
    - {queued: [a], variables: {rate: 2, price: null}}
    - {upgrade: {tasks: [*low, *high, *copy_rate, a]}, variables: {rate: 2, price: 2}}
    - {upgrade: {tasks: [*high, *low, *copy_rate, a]}, variables: {rate: 1, price: 1}}

- name: a computation that is moved behind the task that it reads is done again
  tasks: [&copy_n {ref: copy, type: SET_VARIABLE, in: {n: "${a.output.n}"}}, a, b]
  steps:
    - {queued: [a]}
    - {complete: {a: {n: 1}}, queued: [b], variables: {n: null}}
    - {upgrade: {tasks: [a, *copy_n, b]}, variables: {n: 1}}

- name: a renamed computation counts once in its round
  tasks:
    - ref: l
      type: DO_WHILE
      items: [1, 2, 3]
      loopOver: [{ref: add, type: SET_VARIABLE, in: &append {log: "${workflow.variables.log}a"}}, x]
  fields: {variables: {log: ""}}
  steps:
    - {queued: [x__1]}
    - {complete: x__1, queued: [x__2], variables: {log: aa}}
    - upgrade:
        tasks:
          - {ref: l, type: DO_WHILE, items: [1, 2, 3], loopOver: [{ref: more, type: SET_VARIABLE, in: *append}, x]}
        fields: {variables: {log: ""}}
      variables: {log: aa}

- name: what reads a corrected default is computed again
  tasks: &reads_defaults
    - *copy_rate
    - {ref: copy_unit, type: SET_VARIABLE, in: {unit: "${workflow.input.unit}"}}
    - a
  fields: {variables: {rate: 1}}
  steps:
    - {queued: [a], variables: {rate: 1, price: 1, unit: null}}
    - upgrade: {tasks: *reads_defaults, fields: {variables: {rate: 2}, inputTemplate: {unit: kg}}}
      variables: {rate: 2, price: 2, unit: kg}

- name: a body that runs again begins with the corrected variables
  tasks:
    - *low
    - &undone
      ref: t
      type: TRY
      tryTasks: [{ref: add, type: SET_VARIABLE, in: {rate: "${workflow.variables.rate}0"}}, a]
      finallyTasks: [undo]
  steps:
    - {queued: [a], variables: {rate: "10"}}
    - {fail: a, queued: [undo]}
    - {complete: undo, status: FAILED}
    - {upgrade: {tasks: [{ref: low, type: SET_VARIABLE, in: {rate: 2}}, *undone]}, status: FAILED}
    - {do: retry, queued: [a], variables: {rate: "20"}}

- name: a body that runs again does not begin with a dropped task's value
  tasks: [*low, *high, *undone]
  steps:
    - {queued: [a], variables: {rate: "20"}}
    - {fail: a, queued: [undo]}
    - {complete: undo, status: FAILED}
    - {upgrade: {tasks: [*low, *undone]}, status: FAILED}
    - {do: retry, queued: [a], variables: {rate: "10"}}

- name: a FOR_EACH takes a corrected list until an item has done work
  input: {wrong: [1, 2], right: [3]}
  tasks:
    - {ref: e, type: FOR_EACH, items: "${workflow.input.wrong}", loopOver: &body [{ref: a, in: {n: "${e.output.loopItem}"}}, b]}
  steps:
    - {queued: [a__1, a__2]}
    - {fail: a__1, withdrawn: [a__2], status: FAILED}
    - {upgrade: {tasks: [{ref: e, type: FOR_EACH, items: "${workflow.input.right}", loopOver: *body}]}, status: FAILED}
    - {do: retry, queued: {a__1: {n: 3}}}
    - {complete: a__1, queued: [b__1]}
    - upgrade: {tasks: [{ref: e, type: FOR_EACH, items: [4], loopOver: *body}]}
      refused: "'a__1' has run, and the new version gives 'e' another list"
    - {complete: {b__1: {n: 1}}, status: COMPLETED, output: {results: [{n: 1}], errors: []}}

- name: a loop takes a list that is computed again
  tasks:
    - {ref: list, type: SET_VARIABLE, in: {all: [1, 2]}}
    - &over_all {ref: e, type: DO_WHILE, items: "${workflow.variables.all}", loopOver: *body}
  steps:
    - {queued: {a__1: {n: 1}}}
    - {fail: a__1, status: FAILED}
    - {upgrade: {tasks: [{ref: list, type: SET_VARIABLE, in: {all: [3]}}, *over_all]}, status: FAILED}
    - {do: retry, queued: {a__1: {n: 3}}}
    - {complete: a__1, queued: [b__1]}
    - {upgrade: {tasks: [{ref: e, type: DO_WHILE, items: [4, 5], loopOver: *body}]}, refused: another list}
    - {complete: b__1, status: COMPLETED}

- name: a loop under way goes on when its list moves into a computation
  tasks: [{ref: e, type: DO_WHILE, items: [1, 2], loopOver: *body}]
  steps:
    - {queued: [a__1]}
    - {complete: a__1, queued: [b__1]}
    - upgrade: {tasks: [{ref: list, type: SET_VARIABLE, in: {all: [1, 2]}}, *over_all]}
    - {complete: b__1, queued: {a__2: {n: 2}}}

- name: an open FOR_EACH keeps its list, and takes another once it has been canceled
  tasks: [&two {ref: e, type: FOR_EACH, items: [1, 2], loopOver: *body}]
  steps:
    - {queued: [a__1, a__2]}
    - {upgrade: {tasks: [&one {ref: e, type: FOR_EACH, items: [3], loopOver: *body}]}, refused: "'e' is under way"}
    - {upgrade: {tasks: [new, *two]}, queued: [new]}
    - {cancel: "", withdrawn: [new, a__1, a__2], status: TERMINATED}
    - {upgrade: {tasks: [*one]}, status: TERMINATED}
    - {do: retry, queued: {a__1: {n: 3}}}
    - {complete: a__1, queued: [b__1]}
    - {complete: {b__1: {n: 1}}, status: COMPLETED, output: {results: [{n: 1}], errors: []}}

- name: a TRY's corrected deadline counts from the beginning of its try
  tasks: [{ref: t, type: TRY, tryTasks: [a], timeoutSeconds: 10}]
  steps:
    - {queued: [a]}
    - {wait: 5}
    - {upgrade: {tasks: [{ref: t, type: TRY, tryTasks: [a], timeoutSeconds: 20}]}}
    - {wait: 14}
    - {wait: 1, withdrawn: [a], status: TIMED_OUT}

- name: a TRY's deadline can be taken away
  tasks: [{ref: t, type: TRY, tryTasks: [a], timeoutSeconds: 10}]
  steps:
    - {queued: [a]}
    - {upgrade: {tasks: [{ref: t, type: TRY, tryTasks: [a]}]}}
    - {wait: 60}
    - {complete: a, status: COMPLETED}

- name: it does not credit work to another task that the input names
  tasks: [{ref: d, type: DYNAMIC, dynamicTaskNameParam: do, in: {do: charge}}, b]
  steps:
    - {queued: [d]}
    - {complete: d, queued: [b]}
    - upgrade: {tasks: [{ref: d, type: DYNAMIC, dynamicTaskNameParam: do, in: {do: refund}}, b]}
      refused: to another task

- name: a second upgrade leaves what a loop has set since a corrected beginning
  tasks:
    - {ref: init, type: SET_VARIABLE, in: {log: ""}}
    - &logging {ref: l, type: DO_WHILE, items: [1, 2, 3], loopOver: [x, {ref: add, type: SET_VARIABLE, in: *append}]}
  steps:
    - {queued: [x__1]}
    - {complete: x__1, queued: [x__2], variables: {log: a}}
    - upgrade: {tasks: [&init {ref: init, type: SET_VARIABLE, in: {log: "", more: 1}}, *low, *logging]}
      variables: {log: a, more: 1, rate: 1}
    - {upgrade: {tasks: [*init, *high, *logging]}, variables: {log: a, more: 1, rate: 2}}

- name: variables that a retry has put back stay so
  tasks:
    - *low
    - &marking
      ref: t
      type: TRY
      tryTasks: [a, {ref: mark, type: SET_VARIABLE, in: {held: true}}, b]
      finallyTasks: [undo]
  steps:
    - {queued: [a]}
    - {complete: a, queued: [b]}
    - {fail: b, queued: [undo]}
    - {complete: undo, status: FAILED}
    - {do: retry, queued: [a], variables: {rate: 1}}
    - {upgrade: {tasks: [*high, *marking]}, variables: {rate: 2}}

- name: so do those of a handler that passed the error on
  tasks:
    - *low
    - &noting
      ref: t
      type: TRY
      tryTasks: [a]
      catch: [{tasks: [{ref: note, type: SET_VARIABLE, in: {failed: true}}, {ref: again, type: THROW}]}]
  steps:
    - {queued: [a]}
    - {fail: a, status: FAILED, variables: {rate: 1, failed: true}}
    - {do: retry, queued: [a], variables: {rate: 1}}
    - {upgrade: {tasks: [*high, *noting]}, variables: {rate: 2}}

- name: a deadline that is shortened into the past is due at once
  tasks: [{ref: t, type: TRY, tryTasks: [a], timeoutSeconds: 30}]
  steps:
    - {queued: [a]}
    - {wait: 10}
    - {upgrade: {tasks: [{ref: t, type: TRY, tryTasks: [a], timeoutSeconds: 5}]}, withdrawn: [a], status: TIMED_OUT}

- name: a retry finds the handler of its error, where that has moved
  tasks: [{ref: t, type: TRY, tryTasks: [a], catch: [{errors: [X], tasks: [h1]}]}]
  steps:
    - {queued: [a]}
    - {fail: {a: "X: y"}, queued: [h1]}
    - {fail: h1, status: FAILED}
    - {upgrade: {tasks: [{ref: t, type: TRY, tryTasks: [a], catch: [{errors: [Y], tasks: [g]}, {errors: [X], tasks: [h1]}]}]}, status: FAILED}
    - {do: retry, queued: [h1]}

- name: an item's variable stays its own when its setter is dropped
  tasks: [{ref: e, type: FOR_EACH, items: [1,2], loopOver: [{ref: s, type: SET_VARIABLE, in: {v: 1}}, a], itemVariables: [v]}]
  steps:
    - {queued: [a__1, a__2]}
    - {complete: a__1, variables: {}}
    - {upgrade: {tasks: [{ref: p, type: SET_VARIABLE, in: {w: 1}}, {ref: e, type: FOR_EACH, items: [1,2], loopOver: [a], itemVariables: [v]}]}, variables: {w: 1}}
    - {upgrade: {tasks: [{ref: p, type: SET_VARIABLE, in: {w: 2}}, {ref: e, type: FOR_EACH, items: [1,2], loopOver: [a], itemVariables: [v]}]}, variables: {w: 2}}

- name: a variable becomes each item's own
  tasks: [{ref: e, type: FOR_EACH, items: [1,2], loopOver: &b [{ref: s, type: SET_VARIABLE, in: {v: "${e.output.loopItem}"}}, a, {ref: b, in: {v: "${workflow.variables.v}"}}]}]
  steps:
    - {queued: [a__1, a__2]}
    - {upgrade: {tasks: [{ref: e, type: FOR_EACH, items: [1,2], loopOver: *b, itemVariables: [v]}]}}
    - {complete: a__1 a__2, queued: {b__1: {v: 1}, b__2: {v: 2}}}

- name: an error is not swallowed when its failed handler is dropped
  tasks: [{ref: t, type: TRY, tryTasks: [a], catch: [{tasks: [undo]}]}, b]
  steps:
    - {queued: [a]}
    - {fail: a, queued: [undo]}
    - {fail: undo, status: FAILED}
    - {upgrade: {tasks: [{ref: t, type: TRY, tryTasks: [a]}, b]}, status: FAILED}
    - {do: retry, queued: [a]}
    - {complete: a, queued: [b]}

- name: a case that is chosen again does not see what later tasks have set
  tasks:
    - {ref: s, type: SWITCH, in: {value: y}, cases: &copying {x: [*copy_rate]}}
    - *high
    - a
  steps:
    - {queued: [a], variables: {rate: 2}}
    - upgrade: {tasks: [{ref: s, type: SWITCH, in: {value: x}, cases: *copying}, *high, a]}
      variables: {rate: 2, price: null}

- name: a setter that is moved to the front is overwritten, whatever cases stand between
  tasks: [&unchosen {ref: s, type: SWITCH, in: {value: y}, cases: {x: [*low]}}, *high, &top {ref: top, type: SET_VARIABLE, in: {rate: 3}}, a]
  steps:
    - {queued: [a], variables: {rate: 3}}
    - {upgrade: {tasks: [*top, *unchosen, *high, a]}, variables: {rate: 2}}

- name: a failed item is not begun again while its sub-workflow cleans up
  tasks:
    - ref: e
      type: FOR_EACH
      items: [1]
      toleratedFailures: 1
      loopOver:
        - &beside_a_child
          ref: f
          type: FORK_JOIN
          forkTasks: [[a], [{ref: s, child: [{ref: t, type: TRY, tryTasks: [b], finallyTasks: [undo]}]}]]
        - &both {ref: j, type: JOIN, joinOn: [a, s]}
    - last
  steps:
    - {queued: [a__1, b]}
    - {fail: a__1, withdrawn: [b], queued: [undo]}
    - upgrade: &with_a_charge
        tasks:
          - {ref: e, type: FOR_EACH, items: [1], toleratedFailures: 1, loopOver: [charge, *beside_a_child, *both]}
          - last
      refused: "'s__1' is under way, and it is being canceled"
    - {complete: undo, queued: [last]}
    - {upgrade: *with_a_charge}
    - {complete: last, status: COMPLETED}

- name: a failed branch of a RACE is not begun again while its sub-workflow cleans up
  tasks: [{ref: r, type: RACE, forkTasks: [[*beside_a_child, *both], [other]]}]
  steps:
    - {queued: [a, b, other]}
    - {fail: a, withdrawn: [b], queued: [undo]}
    - upgrade: {tasks: [{ref: r, type: RACE, forkTasks: [[charge, *beside_a_child, *both], [other]]}]}
      refused: "'s' is under way, and it is being canceled"
    - {complete: undo, withdrawn: [other], status: FAILED}

- name: an item that had failed before the upgrade is computed again when a retry resumes it
  tasks:
    - &one_may_fail
      ref: e
      type: FOR_EACH
      items: [1, 2]
      toleratedFailures: 1
      itemVariables: [v]
      loopOver:
        - charge
        - {ref: s, type: SET_VARIABLE, in: {v: wrong}}
        - &ship {ref: ship, in: {v: "${workflow.variables.v}"}}
  steps:
    - {queued: [charge__1, charge__2]}
    - {complete: charge__1 charge__2, queued: [ship__1, ship__2]}
    - {fail: ship__1}
    - upgrade:
        tasks:
          - &corrected
            <<: *one_may_fail
            loopOver: [charge, {ref: s, type: SET_VARIABLE, in: {v: right}}, *ship]
    - {upgrade: {tasks: [*corrected, last]}}
    - {fail: ship__2, status: FAILED}
    - {do: retry, queued: {ship__1: {v: right}, ship__2: {v: right}}}
    - {complete: ship__1 ship__2, queued: [last]}

- name: a failed item chooses its case again when a retry resumes it
  tasks:
    - <<: *one_may_fail
      loopOver: [{ref: s, type: SWITCH, in: {value: x}, cases: &post_or_van {x: [post], y: [van]}}]
      maxConcurrency: 1
  steps:
    - {queued: [post__1]}
    - {fail: post__1, queued: [post__2]}
    - upgrade:
        tasks:
          - <<: *one_may_fail
            loopOver: [{ref: s, type: SWITCH, in: {value: y}, cases: *post_or_van}]
      withdrawn: [post__2]
      queued: [van__2]
    - {fail: van__2, status: FAILED}
    - {do: retry, queued: [van__1, van__2]}
    - {complete: van__1 van__2, status: COMPLETED}

- name: a failed item keeps its results if the retry does not resume it
  tasks:
    - {<<: *one_may_fail, itemVariables: []}
    - {ref: last, in: {v: "${workflow.variables.v}"}}
  steps:
    - {queued: [charge__1, charge__2]}
    - {complete: charge__1, queued: [ship__1]}
    - {fail: ship__1}
    - upgrade:
        tasks:
          - <<: *one_may_fail
            itemVariables: []
            loopOver: [charge, {ref: s, type: SET_VARIABLE, in: {w: right}}, *ship]
          - last
      variables: {v: wrong}
    - {complete: charge__2, queued: [ship__2]}
    - {complete: ship__2, queued: [last]}
    - {fail: last, status: FAILED}
    - {do: retry, queued: [last], variables: {v: wrong, w: right}}

- name: a scope that waits for its turn after a retry is computed again
  tasks:
    - <<: *one_may_fail
      maxConcurrency: 1
      loopOver: [{ref: t, type: TRY, tryTasks: [{ref: s, type: SET_VARIABLE, in: {v: wrong}}, *ship]}]
  steps:
    - {queued: [ship__1]}
    - {fail: ship__1, queued: [ship__2]}
    - {fail: ship__2, status: FAILED}
    - {do: retry, queued: [ship__1]}
    - upgrade:
        tasks:
          - <<: *one_may_fail
            maxConcurrency: 1
            loopOver: [{ref: t, type: TRY, tryTasks: [{ref: s, type: SET_VARIABLE, in: {v: right}}, *ship]}]
    - {complete: ship__1, queued: {ship__2: {v: right}}}

- name: a task that has run in a failed item keeps its ref, since a retry would repeat it
  tasks: [{<<: *one_may_fail, loopOver: [charge, ship]}]
  steps:
    - {queued: [charge__1, charge__2]}
    - {complete: charge__1, queued: [ship__1]}
    - {fail: ship__1}
    - upgrade: {tasks: [{<<: *one_may_fail, loopOver: [{ref: pay, name: charge}, ship]}]}
      refused: "'charge__1' has run"

- name: a rerun computes a failed item again too, but keeps the case that it is from
  tasks:
    - <<: *one_may_fail
      items: [1, 2, 3]
      toleratedFailures: 2
      loopOver: [{ref: s, type: SWITCH, in: {value: x}, cases: *post_or_van}]
  steps:
    - {queued: [post__1, post__2, post__3]}
    - {fail: post__1 post__2}
    - upgrade:
        tasks:
          - <<: *one_may_fail
            items: [1, 2, 3]
            toleratedFailures: 2
            loopOver: [{ref: s, type: SWITCH, in: {value: y}, cases: *post_or_van}]
      withdrawn: [post__3]
      queued: [van__3]
    - {fail: van__3, status: FAILED}
    - {rerun: post__2, queued: [van__1, post__2, van__3]}
    - {complete: van__1 post__2 van__3, status: COMPLETED}

- name: what a dropped SET_VARIABLE had set in a failed item is undone
  tasks:
    - <<: *one_may_fail
      loopOver:
        - &set_first {ref: first, type: SET_VARIABLE, in: {v: right}}
        - {ref: s, type: SET_VARIABLE, in: {v: wrong, shared: wrong}}
        - charge
        - *ship
  steps:
    - {queued: [charge__1, charge__2]}
    - {fail: charge__1}
    - {upgrade: {tasks: [{<<: *one_may_fail, loopOver: [*set_first, charge, *ship]}]}, variables: {}}
    - {fail: charge__2, status: FAILED}
    - {do: retry, queued: [charge__1, charge__2]}
    - {complete: charge__1 charge__2, queued: {ship__1: {v: right}, ship__2: {v: right}}}

- name: a retry that resumes a body does not bring back what a dropped SET_VARIABLE had set
  tasks:
    - &sets_twice
      ref: t
      type: TRY
      tryTasks: [*set_first, {ref: s, type: SET_VARIABLE, in: {v: wrong}}, charge, *ship]
      finallyTasks: [{ref: z, type: SET_VARIABLE, in: {v: finally}}]
  steps:
    - {queued: [charge]}
    - {fail: charge, status: FAILED}
    - {upgrade: {tasks: [{<<: *sets_twice, tryTasks: [*set_first, charge, *ship]}]}, status: FAILED}
    - {do: retry, queued: [charge]}
    - {complete: charge, queued: {ship: {v: right}}}

- name: a SWITCH with no finished task chooses again, though a clean-up in it was cut off
  tasks:
    - ref: s
      type: SWITCH
      in: {value: x}
      cases: &try_or_van {x: [{ref: t, type: TRY, tryTasks: [post], finallyTasks: [undo]}], y: [van]}
  steps:
    - {queued: [post]}
    - {fail: post, queued: [undo]}
    - {terminate: "", withdrawn: [undo], status: TERMINATED}
    - {upgrade: {tasks: [{ref: s, type: SWITCH, in: {value: y}, cases: *try_or_van}]}, status: TERMINATED}
    - {do: retry, queued: [van]}
    - {complete: van, status: COMPLETED}

- name: clean-up reads the old results if a cancel comes before they are computed again
  tasks:
    - &old_code {ref: code, type: SET_VARIABLE, in: {v: old}}
    - &holding
      ref: t
      type: TRY
      tryTasks: [{ref: s, type: SET_VARIABLE, in: {held: "${code.input.v}"}}, reserve, ship]
      finallyTasks:
        - {ref: release, in: {code: "${code.input.v}", held: "${workflow.variables.held}"}}
  steps:
    - {queued: [reserve]}
    - {complete: reserve, queued: [ship]}
    - {do: pause, status: PAUSED}
    - upgrade: {tasks: [&new_code {<<: *old_code, in: {v: new}}, *holding]}
      status: PAUSED
    - {cancel: "", withdrawn: [ship], queued: {release: {code: old, held: old}}}
    - {complete: release, status: TERMINATED}
    - {do: retry, queued: [reserve], variables: {v: new, held: new}}
    - {complete: reserve, queued: [ship]}
    - {complete: ship, queued: {release: {code: new, held: new}}}

- name: clean-up reads the old results if an added task fails before them
  tasks: [*old_code, *holding]
  steps:
    - {queued: [reserve]}
    - {complete: reserve, queued: [ship]}
    - {upgrade: {tasks: [audit, *new_code, *holding]}, queued: [audit]}
    - {fail: audit, withdrawn: [ship], queued: {release: {code: old, held: old}}}

- name: clean-up reads the new results once they are computed
  tasks: [*old_code, *holding]
  steps:
    - {queued: [reserve]}
    - {upgrade: {tasks: [audit, *new_code, *holding]}, queued: [audit]}
    - {complete: audit}
    - {cancel: "", withdrawn: [reserve], queued: {release: {code: new, held: new}}}

- name: clean-up in a loop reads its own round's old result, after a second upgrade too
  tasks:
    - &looping
      ref: l
      type: DO_WHILE
      items: [1, 2, 3]
      loopOver: [{<<: *old_code, in: {v: "old${l.output.iteration}"}}, *holding]
  steps:
    - {queued: [reserve__1]}
    - {complete: reserve__1, queued: [ship__1]}
    - {complete: ship__1, queued: {release__1: {code: old1, held: old1}}}
    - {complete: release__1, queued: [reserve__2]}
    - {upgrade: {tasks: [{<<: *looping, loopOver: [audit, *new_code, *holding]}]}, queued: [audit__2]}
    - {upgrade: {tasks: [{<<: *looping, loopOver: [audit, *new_code, *holding]}, last]}}
    - {cancel: "", withdrawn: [audit__2, reserve__2], queued: {release__2: {code: old2, held: old2}}}

- name: a handler reads the old results of a body that an added task has failed
  tasks:
    - &handling
      ref: t
      type: TRY
      tryTasks: [*old_code, reserve]
      catch: [{errors: [], tasks: [{ref: release, in: {code: "${code.input.v}"}}]}]
  steps:
    - {queued: [reserve]}
    - {upgrade: {tasks: [{<<: *handling, tryTasks: [audit, *new_code, reserve]}]}, queued: [audit]}
    - {fail: audit, withdrawn: [reserve], queued: {release: {code: old}}}

- name: clean-up does not read the old results of a case that is no longer chosen
  tasks:
    - {ref: c, type: SWITCH, in: {value: x}, cases: &code_or_not {x: [*old_code], y: []}}
    - *holding
  steps:
    - {queued: [reserve]}
    - {upgrade: {tasks: [{ref: c, type: SWITCH, in: {value: y}, cases: *code_or_not}, *holding]}}
    - {cancel: "", withdrawn: [reserve], queued: {release: {code: null, held: null}}}

- name: a rerun from before them forgets the old results
  tasks:
    - first
    - *old_code
    - {ref: t, type: TRY, tryTasks: [reserve], finallyTasks: [{ref: z, type: NOOP}]}
  steps:
    - {queued: [first]}
    - {complete: first, queued: [reserve]}
    - {terminate: "", withdrawn: [reserve], status: TERMINATED}
    - upgrade:
        tasks:
          - {ref: f, type: FORK_JOIN, forkTasks: [[{ref: u, type: TRY, tryTasks: [hold], finallyTasks: [{ref: release, in: {code: "${code.input.v}"}}]}]]}
          - {ref: j, type: JOIN, joinOn: []}
          - first
          - *new_code
          - {ref: t, type: TRY, tryTasks: [reserve], finallyTasks: [{ref: z, type: NOOP}]}
      status: TERMINATED
    - {rerun: first, queued: [hold, first]}
    - {cancel: "", withdrawn: [hold, first], queued: {release: {code: null}}}

- name: a rerun from after them keeps the old results
  tasks: [*old_code, *holding]
  steps:
    - {queued: [reserve]}
    - {complete: reserve, queued: [ship]}
    - {terminate: "", withdrawn: [ship], status: TERMINATED}
    - {upgrade: {tasks: [audit, *new_code, *holding]}, status: TERMINATED}
    - {rerun: ship, queued: [audit]}
    - {fail: audit, queued: {release: {code: old, held: old}}}

- name: the old results of a RACE's loser do not replace the winner's
  tasks:
    - &racing
      ref: r
      type: RACE
      forkTasks: [[*old_code, slow], &winning [fast, {ref: w, type: SET_VARIABLE, in: {v: winner}}]]
    - *ship
  steps:
    - {queued: [slow, fast]}
    - upgrade: {tasks: [{<<: *racing, forkTasks: [[audit, *new_code, slow], *winning]}, *ship]}
      queued: [audit]
    - {complete: fast, withdrawn: [audit, slow], queued: {ship: {v: winner}}}

- name: a second upgrade does not bring back the old results of a case that is no longer chosen
  tasks: [{ref: c, type: SWITCH, in: {value: x}, cases: *code_or_not}, *holding]
  steps:
    - {queued: [reserve]}
    - {upgrade: {tasks: [{ref: c, type: SWITCH, in: {value: y}, cases: *code_or_not}, *holding]}}
    - upgrade: {tasks: [audit, {ref: c, type: SWITCH, in: {value: z}, cases: *code_or_not}, *holding]}
      queued: [audit]
    - {cancel: "", withdrawn: [audit, reserve], queued: {release: {code: null, held: null}}}

- name: clean-up reads the old results of a join that waits for an added branch
  tasks:
    - {ref: f, type: FORK_JOIN, forkTasks: [[p]]}
    - {ref: j, type: JOIN, joinOn: [p]}
    - &after_join
      ref: t
      type: TRY
      tryTasks: [reserve]
      finallyTasks: [{ref: release, in: {k: "${j.output.p.k}"}}]
  steps:
    - {queued: [p]}
    - {complete: {p: {k: 1}}, queued: [reserve]}
    - upgrade:
        tasks:
          - {ref: f, type: FORK_JOIN, forkTasks: [[p], [q]]}
          - {ref: j, type: JOIN, joinOn: [p, q]}
          - *after_join
      queued: [q]
    - {fail: q, withdrawn: [reserve], queued: {release: {k: 1}}}
    - {complete: release, status: FAILED}
    - {do: retry, queued: [q]}
    - {complete: q, queued: [reserve]}
    - {complete: reserve, queued: {release: {k: 1}}}
    - {complete: release, status: COMPLETED}
