-- Compares one quota with its checkpoint, restores it if Redis has lost data, and says what to save.
--
-- KEYS     the counter (see store/lua/fixed_window.lua), and its witness
-- ARGV     now (empty for Redis's clock), the checkpoint's end, usage and serial (or zeros),
--          and 1 if Redis is known to have evicted nothing
-- Result   the end, usage and serial to save; an end of 0 once the window is over
--
-- The witness holds the serial of the last checkpoint, and shares the counter's slot and so its fate.
-- While it is up to date, a counter that is lower or gone was given back or reset, and stays so.

local counter, witness = KEYS[1], KEYS[2]
local now, grace = tonumber(ARGV[1]), 3600000
if not now then now = redis.call('TIME')[1] * 1000 end
local saved_end, saved_used, saved_serial = tonumber(ARGV[2]), tonumber(ARGV[3]), tonumber(ARGV[4])

local live_end, used = string.match(redis.call('GET', counter) or '00000000000', '(..........)(.+)')
local finish = math.max(live_end, saved_end)
if finish * 1000 <= now then return {0, 0, 0} end
used = tonumber(live_end) == finish and tonumber(used) or 0

local serial, lifetime = tonumber(redis.call('GET', witness)) or 0, finish * 1000 - now + grace
if serial < saved_serial and saved_end == finish then
  -- After a total loss the counter began again from nothing. After a return to an older copy, or if the
  -- witness may have been evicted, it already holds some of what was saved.
  used = serial == 0 and ARGV[5] == '1' and used + saved_used or math.max(used, saved_used)
  redis.call('SET', counter, string.format('%010.0f%.0f', finish, used), 'PX', lifetime)
elseif serial == saved_serial and used == saved_used and finish == saved_end then
  return {finish, used, serial}
end

serial = math.max(serial, saved_serial) + 1
redis.call('SET', witness, serial, 'PX', lifetime)
return {finish, used, serial}
