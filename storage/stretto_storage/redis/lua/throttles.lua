-- The slots and windows that throttled tasks share.
-- A throttle is {name, concurrency, deliveries, window_ms}.

local OCCUPIED = KEY .. 'throttles:occupied' -- {namespace, name}: how many have a holder
-- Each of these is followed by {namespace, name}.
local BLOCKED = KEY .. 'throttles:blocked:' -- the queues that wait for a slot
local LEASED_AT = KEY .. 'throttles:leased:' -- recent deliveries, oldest first
local LONGEST = KEY .. 'throttles:window:' -- tasks that share a name may disagree about its window

local function count_delivery(name, window_ms)
  local longest = math.max(tonumber(call('GET', LONGEST .. name)) or 0, window_ms)
  call('SET', LONGEST .. name, whole(longest), 'PX', whole(longest))
  call('RPUSH', LEASED_AT .. name, whole(redis_ms()))
  -- Dropping two for each one added keeps up, and never takes long.
  for _ = 1, 2 do
    if call('LINDEX', LEASED_AT .. name, 0) + longest <= redis_ms() then
      call('LPOP', LEASED_AT .. name)
    end
  end
  call('PEXPIRE', LEASED_AT .. name, whole(longest))
end

-- Counts a delivery, or else has the queue woken when it is worth asking again.
local function admit(namespace, throttle, queue)
  local name = pack({ namespace, throttle[1] })
  local concurrency, deliveries, window_ms = throttle[2], throttle[3], throttle[4]
  if concurrency > 0 and (tonumber(call('HGET', OCCUPIED, name)) or 0) >= concurrency then
    call('SADD', BLOCKED .. name, queue)
    return false
  end
  if deliveries > 0 and window_ms > 0 then
    local oldest = call('LINDEX', LEASED_AT .. name, whole(-deliveries))
    if oldest and oldest + window_ms > redis_ms() then
      wake_after(queue, oldest + window_ms - redis_ms())
      return false
    end
    count_delivery(name, window_ms)
  end
  return true
end

local function occupy(namespace, throttle)
  call('HINCRBY', OCCUPIED, pack({ namespace, throttle[1] }), 1)
end

local function vacate(namespace, throttle)
  local name = pack({ namespace, throttle[1] })
  if call('HINCRBY', OCCUPIED, name, -1) == 0 then
    call('HDEL', OCCUPIED, name)
  end
  for _, queue in ipairs(call('SMEMBERS', BLOCKED .. name)) do
    wake(queue)
  end
  call('DEL', BLOCKED .. name)
end
