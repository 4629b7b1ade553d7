-- The exclusive queue. A run with signals is in exactly one of READY, SLEEPING and LEASES, and a
-- namespace with ready or sleeping runs is in exactly one of TURNS and RESTING.

local TURNS = KEY .. 'namespaces:ready' -- namespaces, in the order of their turns
local RESTING = KEY .. 'namespaces:sleeping' -- namespaces, by their first timer
-- Each of these is followed by a namespace.
local READY = KEY .. 'runs:ready:' -- runs, in the order of their turns
local SLEEPING = KEY .. 'runs:sleeping:' -- runs, by their first timer

local LEASES = KEY .. 'runs:leased' -- runs, by when their signals come again
local TICKETS = KEY .. 'runs:tickets' -- run: the ticket of its lease, or '' once released
local INTERRUPTED = KEY .. 'runs:interrupted'
-- Each of these is followed by a run.
local WAITING = KEY .. 'signals:waiting:' -- subjects, by rank
local TAKEN = KEY .. 'signals:leased:' -- subjects, by the rank that they had
local BODIES = KEY .. 'signals:commands:' -- subject: command
local PREVIOUS = KEY .. 'signals:previous:'

-- A timer's rank is its due time. Other signals count up from one of these.
local COMMAND, AT_ONCE = -2e15, -1e15

-- Whether each namespace that this call has dealt with is known to be in TURNS.
local has_turn, namespaces = {}, {}

local function give_turn(namespace)
  if has_turn[namespace] then
    return
  end
  has_turn[namespace] = true
  if call('ZADD', TURNS, 'NX', whole(next_in_order()), namespace) == 1 then
    if call('ZCARD', TURNS) == 1 then
      ring('signals')
    end
    call('ZREM', RESTING, namespace)
  end
end

-- Takes a namespace out of TURNS, unless it has a run that is ready or due.
local function rest(namespace)
  if call('EXISTS', READY .. namespace) == 1 then
    return false
  end
  local first = lowest_score(SLEEPING .. namespace)
  if first and first <= now then
    return false
  end
  if first then
    call('ZADD', RESTING, whole(first), namespace)
    arm('signals', first)
  else
    call('ZREM', RESTING, namespace)
  end
  call('ZREM', TURNS, namespace)
  return true
end

-- For a run that is not leased.
local function schedule(run, namespace)
  local first = lowest_score(WAITING .. run)
  if first and first <= now then
    call('ZREM', SLEEPING .. namespace, run)
    call('ZADD', READY .. namespace, 'NX', whole(next_in_order()), run)
    give_turn(namespace)
    return
  end
  call('ZREM', READY .. namespace, run)
  if first then
    call('ZADD', SLEEPING .. namespace, whole(first), run)
  else
    call('ZREM', SLEEPING .. namespace, run)
    call('SREM', INTERRUPTED, run)
  end
  if has_turn[namespace] == nil then
    namespaces[#namespaces + 1], has_turn[namespace] = namespace, false
  end
end

-- Once for each namespace, however many of its runs were scheduled.
local function place_namespaces()
  for _, namespace in ipairs(namespaces) do
    if not has_turn[namespace] and not rest(namespace) then
      give_turn(namespace)
    end
  end
  namespaces = {}
end

local touched, namespace_of = {}, {}

local function touch(run, key)
  if not namespace_of[run] then
    touched[#touched + 1], namespace_of[run] = run, pack(key[1])
  end
end

last_steps[#last_steps + 1] = function()
  for _, run in ipairs(touched) do
    if call('HEXISTS', TICKETS, run) == 0 then
      schedule(run, namespace_of[run])
    end
  end
  place_namespaces()
end

-- A signal is {run, subject, due, the number of its command among the further ARGV or 0}.
local function send(signal)
  local run, subject, rank, body = pack(signal[1]), signal[2], signal[3], signal[4]
  if body > 0 then
    call('HSET', BODIES .. run, subject, ARGV[3 + body])
    rank = COMMAND + next_in_order()
  elseif rank <= 0 then
    rank = AT_ONCE + next_in_order()
  end
  if call('ZADD', WAITING .. run, 'LT', 'CH', whole(rank), subject) == 1 then
    touch(run, signal[1])
  end
end

function operations.send(signals)
  for _, signal in ipairs(signals) do
    send(signal)
  end
end

-- Gives positions, counted from 0.
function operations.missing(signals)
  local positions = {}
  for position, signal in ipairs(signals) do
    local run, subject = pack(signal[1]), signal[2]
    local rank = tonumber(call('ZSCORE', WAITING .. run, subject))
    local waits = rank and rank <= math.max(signal[3], now)
    if not waits and not call('ZSCORE', TAKEN .. run, subject) then
      positions[#positions + 1] = position - 1
    end
  end
  return positions
end

function operations.restore(signals)
  local positions = operations.missing(signals)
  for _, position in ipairs(positions) do
    send(signals[position + 1])
  end
  return #positions
end

function operations.disarm(timers)
  for _, timer in ipairs(timers) do
    local run, subject = pack(timer[1]), timer[2]
    if (tonumber(call('ZSCORE', WAITING .. run, subject)) or 0) > now then
      call('ZREM', WAITING .. run, subject)
      touch(run, timer[1])
    end
  end
end
