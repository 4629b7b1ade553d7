-- Turns at the exclusive queue. It builds on signals.lua.

local PREVIOUS_MS = '60000'

local function up_to(key, score, count)
  return call('ZRANGEBYSCORE', key, '-inf', whole(score), 'LIMIT', '0', whole(count))
end

local function first_of(key, count)
  return call('ZRANGE', key, '0', whole(count - 1))
end

local function unlock(run, key)
  call('DEL', TAKEN .. run)
  call('HDEL', TICKETS, run)
  call('ZREM', LEASES, run)
  schedule(run, pack(key[1]))
end

local function put_back_lapsed()
  local budget = BUDGET
  for _, run in ipairs(up_to(LEASES, redis_ms(), BUDGET)) do
    local taken = call('ZRANGE', TAKEN .. run, 0, -1, 'WITHSCORES')
    for i = 1, #taken, 2 do
      call('ZADD', WAITING .. run, 'LT', taken[i + 1], taken[i])
    end
    call('SADD', INTERRUPTED, run)
    unlock(run, unpacked(run))
    budget = budget - #taken / 2
    if budget <= 0 then
      return
    end
  end
end

-- Subjects and ranks in turn, with the commands first.
local function due_signals(run, limit)
  local function between(low, high, count)
    local key = WAITING .. run
    return call('ZRANGEBYSCORE', key, low, whole(high), 'WITHSCORES', 'LIMIT', '0', whole(count))
  end
  local found = between('-inf', now, limit)
  if #found < 2 * limit then
    return found
  end
  -- Not all may fit. Timers go before results, or a steady backlog would hold them up for ever.
  found = {}
  for _, ranks in ipairs({ { '-inf', AT_ONCE }, { 1, now }, { AT_ONCE + 1, 0 } }) do
    for _, value in ipairs(between(ranks[1], ranks[2], limit - #found / 2)) do
      found[#found + 1] = value
    end
  end
  return found
end

-- Adds a run's lease to the batch, and counts its signals.
local function take(batch, run, namespace, max_signals)
  local found, reply = due_signals(run, max_signals), batch.reply
  local commands, others, subjects, ranked = {}, {}, {}, {}
  for i = 1, #found, 2 do
    local subject, rank = found[i], found[i + 1]
    if tonumber(rank) < AT_ONCE then
      local size = call('HSTRLEN', BODIES .. run, subject)
      batch.is_full = batch.bytes > 0 and batch.bytes + size > batch.max_bytes
      if batch.is_full then
        break
      end
      batch.bytes = batch.bytes + size
      commands[#commands + 1] = subject
      reply[#reply + 1] = call('HGET', BODIES .. run, subject)
    else
      others[#others + 1] = subject
    end
    subjects[#subjects + 1] = subject
    ranked[i], ranked[i + 1] = rank, subject
  end

  if #subjects > 0 then
    call('ZREM', WAITING .. run, unpack(subjects))
    call('ZADD', TAKEN .. run, unpack(ranked))
    call('ZREM', READY .. namespace, run)
    call('ZADD', LEASES, batch.lapse, run)
    call('HSET', TICKETS, run, batch.ticket)
    local token = math.max(state('token') + 1, redis_us())
    set_state('token', token)
    local previous = tonumber(call('GETDEL', PREVIOUS .. run)) or 0
    local interrupted = call('SISMEMBER', INTERRUPTED, run) == 1
    table.insert(batch.leases, { unpacked(run), token, previous, interrupted, commands, others })
  elseif not batch.is_full then
    -- Its timer was due only by a faster clock than this caller's.
    schedule(run, namespace)
  end
  return #subjects
end

-- Counts the runs that it looked at and the signals that it took.
local function take_turn(batch, namespace, max_runs, max_signals)
  local ready, sleeping = READY .. namespace, SLEEPING .. namespace
  for _, run in ipairs(up_to(sleeping, now, max_runs)) do
    call('ZREM', sleeping, run)
    call('ZADD', ready, next_in_order(), run)
  end
  local runs, signals = 0, 0
  for _, run in ipairs(first_of(ready, max_runs)) do
    runs, signals = runs + 1, signals + take(batch, run, namespace, max_signals - signals)
    if batch.is_full or signals == max_signals then
      break
    end
  end
  -- One that found the batch full of others' commands keeps its place.
  if not rest(namespace) and signals > 0 then
    call('ZADD', TURNS, next_in_order(), namespace)
  end
  return runs, signals
end

-- Replies with {leases, whether more runs are ready, the next alarm, the time until a lease may
-- lapse or -1} as msgpack, and then the commands that those leases name.
function operations.lease(ticket, lease_ms, max_runs, max_signals, max_bytes)
  local was_ready = call('EXISTS', TURNS) == 1
  put_back_lapsed()
  place_namespaces()
  for _, namespace in ipairs(up_to(RESTING, now, BUDGET)) do
    call('ZREM', RESTING, namespace)
    call('ZADD', TURNS, next_in_order(), namespace)
  end

  local leases, reply = {}, { '' }
  local batch = {
    ticket = ticket,
    lapse = whole(redis_ms() + lease_ms),
    max_bytes = max_bytes,
    leases = leases,
    reply = reply,
    bytes = 0,
    is_full = false,
  }
  local is_ready
  repeat
    local round = first_of(TURNS, math.min(max_runs, max_signals))
    for place, namespace in ipairs(round) do
      -- Each gets its share of what is left.
      local sharers = #round - place + 1
      local runs, signals = math.floor(max_runs / sharers), math.floor(max_signals / sharers)
      runs, signals = take_turn(batch, namespace, runs, signals)
      max_runs, max_signals = max_runs - math.max(runs, 1), max_signals - signals
      if batch.is_full then
        break
      end
    end
    is_ready = call('EXISTS', TURNS) == 1
  until not is_ready or batch.is_full or max_runs == 0 or max_signals == 0

  if is_ready and not was_ready then
    ring('signals')
  end
  -- A new lease needs no announcement: whatever made its run ready has woken every consumer,
  -- and each learns here when to look again.
  local lapse = lowest_score(LEASES)
  reply[1] = pack({
    leases,
    is_ready,
    next_alarm('signals', RESTING),
    lapse and math.max(lapse - redis_ms(), 0) or -1,
  })
  return reply
end

-- A lease is {run, ticket, token}. Calls `act` for those that still hold.
local function each_held(leases, act)
  for _, lease in ipairs(leases) do
    local run, token = pack(lease[1]), lease[3]
    if token > state('token') then
      set_state('token', token)
    end
    if call('HGET', TICKETS, run) == lease[2] and call('ZSCORE', LEASES, run) + 0 > redis_ms() then
      act(run, token, lease[1])
    end
  end
end

function operations.renew(leases, lease_ms)
  each_held(leases, function(run)
    call('ZADD', LEASES, redis_ms() + lease_ms, run)
  end)
end

function operations.finish(leases)
  each_held(leases, function(run, token, key)
    for _, subject in ipairs(call('ZRANGEBYSCORE', TAKEN .. run, '-inf', whole(AT_ONCE))) do
      if (tonumber(call('ZSCORE', WAITING .. run, subject)) or 0) > AT_ONCE then
        call('HDEL', BODIES .. run, subject)
      end
    end
    call('SET', PREVIOUS .. run, whole(token), 'PX', PREVIOUS_MS)
    call('SREM', INTERRUPTED, run)
    unlock(run, key)
  end)
end

-- The run stays locked, by nobody, until the delay is over.
function operations.release(leases, delay_ms)
  each_held(leases, function(run)
    call('HSET', TICKETS, run, '')
    call('ZADD', LEASES, redis_ms() + delay_ms, run)
    ring('signals')
  end)
end
