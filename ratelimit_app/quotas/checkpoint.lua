-- Compares one counter with its checkpoint, restores it if Redis has lost data, and says what to save.
--
-- KEYS     the counter, and its witness
-- ARGV     now (empty for Redis's clock), the algorithm's letter, the period, the checkpoint's charges and serial,
--          and 1 if Redis is known to have evicted nothing
-- Result   the charges and the serial to save; no charges once all are over
--
-- Whatever the algorithm, usage is saved as charges: pairs of the second at which units stop counting, and their
-- number. The latest comes last. store/lua/ has the states that are read and written here.
--
-- The witness holds the serial of the last checkpoint, and shares the counter's slot and so its fate.
-- While it is up to date, a counter that is lower or gone was given back or reset, and stays so.

local call, format, sub, floor, max = redis.call, string.format, string.sub, math.floor, math.max
local HOUR, LOG_SAMPLES = 3600000, 100

local counter, witness = KEYS[1], KEYS[2]
local now, grace = tonumber(ARGV[1]), HOUR
if not now then
  local time = call('TIME')
  now, grace = time[1] * 1000 + floor(time[2] / 1000), 0
end
local letter, period, saved_serial = ARGV[2], tonumber(ARGV[3]), tonumber(ARGV[5])
local is_bucket = letter == 't' or letter == 'q'

local function add(charges, ends, units)
  ends = floor(ends / 1000) * 1000
  if ends > now and units + 0 > 0 then charges[#charges + 1] = {ends = ends, units = units + 0} end
end

-- A bucket's charge holds the pace at which it drains, since its level changes by itself.
local function total(charges)
  local sum = 0
  for _, each in ipairs(charges) do sum = sum + each.units * (is_bucket and each.ends - now or 1) end
  return sum
end

local function read()
  local charges = {}
  local state = letter ~= 'l' and call('GET', counter)
  if letter == 'l' then
    local length = call('LLEN', counter)
    local stride = max(1, math.ceil(length / LOG_SAMPLES))
    for last = (length - 1) % stride, length - 1, stride do
      local first = max(0, last - stride + 1)
      add(charges, call('LINDEX', counter, first) + period, last - first + 1)
    end
  elseif not state then
    return charges
  elseif letter == 'r' then
    for time, units in string.gmatch(state, ' (.............)(%d+)') do add(charges, time + period, units) end
  elseif letter == 'f' then
    add(charges, sub(state, 1, 10) * 1000, sub(state, 11))
  elseif letter == 'w' then
    local finish, middle = sub(state, 1, 10) * 1000, 5 + #state / 2
    add(charges, finish, sub(state, middle + 1))
    add(charges, finish + period, sub(state, 11, middle))
  else
    local time = sub(state, 1, 13) + 0
    local drained_at = (grace > 0 and time or now) + call('PTTL', counter) - grace
    add(charges, drained_at, floor(sub(state, 14) / max(1, drained_at - time) + 0.5))
  end
  return charges
end

local function write(charges)
  local latest, used, state = charges[#charges].ends, total(charges), nil
  local lifetime = latest - now
  if letter == 'l' then
    call('DEL', counter)
    for _, each in ipairs(charges) do
      for _ = 1, each.units do call('RPUSH', counter, format('%.0f', each.ends - period)) end
    end
    return call('PEXPIRE', counter, lifetime + grace)
  elseif letter == 'r' then
    state = format('%.0f', used)
    for _, each in ipairs(charges) do state = state .. format(' %013.0f%.0f', each.ends - period, each.units) end
  elseif letter == 'f' then
    state = format('%010.0f%.0f', latest / 1000, used)
  elseif letter == 'w' then
    local current = 0
    for _, each in ipairs(charges) do current = current + (each.ends == latest and each.units or 0) end
    state = format('%010.0f%016.0f%016.0f', (latest - period) / 1000, current, used - current)
  else
    state, lifetime = format('%013.0f%.0f', now, used), math.ceil(used / charges[#charges].units)
  end
  call('SET', counter, state, 'PX', lifetime + grace)
end

local saved, saved_until = {}, 0
for ends, units in string.gmatch(ARGV[4], '(%d+) (%d+)') do
  saved_until = ends * 1000
  add(saved, saved_until, units)
end

local live, serial = read(), tonumber(call('GET', witness)) or 0
if serial < saved_serial and #saved > 0 then
  -- After a total loss the counter began again from nothing. After a return to an older copy, or if the
  -- witness may have been evicted, it already holds some of what was saved.
  local began_again = serial == 0 and ARGV[6] == '1'
  if began_again or total(saved) > total(live) then
    for _, each in ipairs(began_again and live or {}) do saved[#saved + 1] = each end
    table.sort(saved, function(one, other) return one.ends < other.ends end)
    write(saved)
    live = read()
  end
end

-- With nothing used, the checkpoint stays until its end, or an older job's could take its place.
if #live == 0 and saved_until <= now then return {'', 0} end
if #live == 0 then live = {{ends = saved_until, units = 0}} end

local pairs_of_text = {}
for index, each in ipairs(live) do pairs_of_text[index] = format('%.0f %.0f', each.ends / 1000, each.units) end
local text = table.concat(pairs_of_text, ' ')
if serial == saved_serial and text == ARGV[4] then return {text, serial} end

serial = max(serial, saved_serial) + 1
call('SET', witness, serial, 'PX', live[#live].ends - now + HOUR)
return {text, serial}
