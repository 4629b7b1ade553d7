-- Turns at the exclusive queue. It builds on signals.lua.

local PREVIOUS_MS = 60000

local function unlock(run)
  call('DEL', TAKEN .. run)
  call('HDEL', TICKETS, run)
  call('ZREM', LEASES, run)
  schedule(run)
end

local function put_back_lapsed()
  local budget = BUDGET
  for _, run in ipairs(call('ZRANGEBYSCORE', LEASES, '-inf', redis_ms(), 'LIMIT', 0, BUDGET)) do
    local taken = call('ZRANGE', TAKEN .. run, 0, -1, 'WITHSCORES')
    for i = 1, #taken, 2 do
      call('ZADD', WAITING .. run, 'LT', taken[i + 1], taken[i])
    end
    call('SADD', INTERRUPTED, run)
    unlock(run)
    budget = budget - #taken / 2
    if budget <= 0 then
      return
    end
  end
end

-- Subjects and ranks in turn, with the commands first.
local function due_signals(run, limit)
  local function between(low, high, count)
    return call('ZRANGEBYSCORE', WAITING .. run, low, high, 'WITHSCORES', 'LIMIT', 0, count)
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

-- Replies with {leases, whether more runs are ready, the next alarm, the time until a lease may
-- lapse or -1} as msgpack, and then the commands that those leases name.
function operations.lease(ticket, lease_ms, max_runs, max_signals, max_bytes)
  local was_ready = call('EXISTS', READY) == 1
  put_back_lapsed()
  for _, run in ipairs(call('ZRANGEBYSCORE', SLEEPING, '-inf', now, 'LIMIT', 0, BUDGET)) do
    call('ZREM', SLEEPING, run)
    call('ZADD', READY, next_in_order(), run)
  end

  local leases, reply, bytes, is_full = {}, { '' }, 0, false
  for _, run in ipairs(call('ZRANGE', READY, 0, max_runs - 1)) do
    local found = due_signals(run, max_signals)
    local commands, others, subjects, ranked = {}, {}, {}, {}
    for i = 1, #found, 2 do
      local subject, rank = found[i], found[i + 1]
      if tonumber(rank) < AT_ONCE then
        local size = call('HSTRLEN', BODIES .. run, subject)
        is_full = bytes > 0 and bytes + size > max_bytes
        if is_full then
          break
        end
        bytes = bytes + size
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
      call('ZREM', READY, run)
      call('ZADD', LEASES, redis_ms() + lease_ms, run)
      call('HSET', TICKETS, run, ticket)
      local token = math.max(state('token') + 1, redis_us())
      set_state('token', token)
      local previous = tonumber(call('GETDEL', PREVIOUS .. run)) or 0
      local interrupted = call('SISMEMBER', INTERRUPTED, run) == 1
      leases[#leases + 1] = { unpacked(run), token, previous, interrupted, commands, others }
      max_signals = max_signals - #subjects
    elseif not is_full then
      -- Its timer was due only by a faster clock than this caller's.
      schedule(run)
    end
    if is_full or max_signals == 0 then
      break
    end
  end

  local is_ready = call('EXISTS', READY) == 1
  if is_ready and not was_ready then
    ring('signals')
  end
  -- A new lease needs no announcement: whatever made its run ready has woken every consumer,
  -- and each learns here when to look again.
  local lapse = lowest_score(LEASES)
  reply[1] = pack({
    leases,
    is_ready,
    next_alarm('signals', SLEEPING),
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
      act(run, token)
    end
  end
end

function operations.renew(leases, lease_ms)
  each_held(leases, function(run)
    call('ZADD', LEASES, redis_ms() + lease_ms, run)
  end)
end

function operations.finish(leases)
  each_held(leases, function(run, token)
    for _, subject in ipairs(call('ZRANGEBYSCORE', TAKEN .. run, '-inf', AT_ONCE)) do
      if (tonumber(call('ZSCORE', WAITING .. run, subject)) or 0) > AT_ONCE then
        call('HDEL', BODIES .. run, subject)
      end
    end
    call('SET', PREVIOUS .. run, whole(token), 'PX', PREVIOUS_MS)
    call('SREM', INTERRUPTED, run)
    unlock(run)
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
