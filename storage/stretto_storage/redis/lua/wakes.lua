-- Tells listeners which task queues to look at. A queue is {namespace, task type} as msgpack.

local wakes, is_woken = {}, {}

local function wake(queue)
  if not is_woken[queue] then
    wakes[#wakes + 1], is_woken[queue] = { unpacked(queue), 0 }, true
  end
end

local function wake_after(queue, delay_ms)
  wakes[#wakes + 1] = { unpacked(queue), delay_ms }
end

last_steps[#last_steps + 1] = function()
  if #wakes > 0 then
    messages.tasks = pack(wakes)
  end
end

-- Joins values that are msgpack already into one array.
local function packed_array(values)
  return struct.pack('>BI4', 0xdd, #values) .. table.concat(values)
end
