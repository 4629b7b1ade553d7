-- The start of every script. ARGV holds the key prefix, the channel prefix, and then as msgpack
-- the caller's clock and the operation's arguments. Records arrive as arrays of their fields.
--
-- Users' text enters a key only as msgpack, which states its own length, so no two names meet.
-- Numbers are doubles: all of ours are whole and below 2^53, and so exact.

local call, pack, unpacked = redis.call, cmsgpack.pack, cmsgpack.unpack
local KEY, CHANNEL = ARGV[1], ARGV[2]
local arguments = unpacked(ARGV[3])
-- Due times are judged by the caller's clock, and everything that expires by Redis's.
local now = arguments[1]

-- The epoch, the format, counters and alarms: the one key that stays.
local STATE = KEY .. 'state'
-- How many entries one call may handle beyond those that it was given.
local BUDGET = 1000

local operations = {}

local function whole(number)
  return string.format('%d', number)
end

local microseconds
local function redis_us()
  if not microseconds then
    local time = call('TIME')
    microseconds = time[1] * 1000000 + time[2]
  end
  return microseconds
end

local function redis_ms()
  return math.floor(redis_us() / 1000)
end

-- Redis is slow to turn a number into an argument, so the busiest calls pass text.
local function lowest_score(key)
  return tonumber(call('ZRANGE', key, '0', '0', 'WITHSCORES')[2])
end

-- The fields of STATE, read at most once and written at the end.
local known, changed = {}, {}

local function state(field)
  known[field] = known[field] or tonumber(call('HGET', STATE, field)) or 0
  return known[field]
end

local function set_state(field, number)
  known[field], changed[field] = number, true
end

local function next_in_order()
  set_state('order', state('order') + 1)
  return known.order
end

local messages = {}

local function ring(channel)
  messages[channel] = ''
end

-- Every consumer of a channel calls again no later than its alarm, so only an earlier timer has
-- to be announced. An alarm outlives its timer: most timers are cancelled within moments, and
-- the next one then wakes nobody.
local function arm(channel, due)
  local alarm = state(channel)
  if alarm == 0 or due < alarm then
    set_state(channel, due)
    ring(channel)
  end
end

local function next_alarm(channel, timers)
  local alarm = state(channel)
  if alarm ~= 0 and alarm <= now then
    set_state(channel, lowest_score(timers) or 0)
  end
  return state(channel)
end

local last_steps = {}

local function perform(operation)
  local reply = operations[operation](unpack(arguments, 2))
  for _, step in ipairs(last_steps) do
    step()
  end
  for field in pairs(changed) do
    call('HSET', STATE, field, whole(known[field]))
  end
  for channel, message in pairs(messages) do
    call('PUBLISH', CHANNEL .. channel, message)
  end
  return reply
end
