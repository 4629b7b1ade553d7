-- The exclusive queue. A run with signals is in exactly one of READY, SLEEPING and LEASES.

local READY = KEY .. 'runs:ready' -- runs, in the order of their turns
local SLEEPING = KEY .. 'runs:sleeping' -- runs, by their first timer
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

-- For a run that is not leased.
local function schedule(run)
  local first = lowest_score(WAITING .. run)
  if first and first <= now then
    call('ZREM', SLEEPING, run)
    if call('ZADD', READY, 'NX', next_in_order(), run) == 1 and call('ZCARD', READY) == 1 then
      ring('signals')
    end
    return
  end
  call('ZREM', READY, run)
  if first then
    call('ZADD', SLEEPING, first, run)
    arm('signals', first)
  else
    call('ZREM', SLEEPING, run)
    call('SREM', INTERRUPTED, run)
  end
end

local touched, is_touched = {}, {}

local function touch(run)
  if not is_touched[run] then
    touched[#touched + 1], is_touched[run] = run, true
  end
end

last_steps[#last_steps + 1] = function()
  for _, run in ipairs(touched) do
    if call('HEXISTS', TICKETS, run) == 0 then
      schedule(run)
    end
  end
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
  if call('ZADD', WAITING .. run, 'LT', 'CH', rank, subject) == 1 then
    touch(run)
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
      touch(run)
    end
  end
end
