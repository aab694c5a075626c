-- A log whose close entries are merged. State: the units used, then for each entry, oldest first, a space, its time
-- (13 digits) and its units. A `span` of 1 takes over from another sliding algorithm of the same period.
--
-- A charge joins the newest entry if that is less than a slice old. So it leaves up to a slice early and never late,
-- and there are at most EXACT_UP_TO + SLICES + 2 entries.

local EXACT_UP_TO, SLICES = 100, 50
local ENTRY, LONGEST_ENTRY = '^ (.............)(%d+)()', 30

local state = call('GET', key)
if not state and span > 0 then
  local stem, length = match(key, '^(.*):r(.*)')
  local _, _, remaining, reset = open('sliding_log', stem .. ':l' .. length, amount, period, burst, 0, 0)
  local used, window = amount - remaining, call('GET', stem .. ':w' .. length)
  -- Of a sliding window, only the current count is known to be less than a period old.
  if window and sub(window, 1, 10) * 1000 == window_end(period) then
    local current = sub(window, 11, 5 + #window / 2) + 0
    if current > used then used, reset = current, window_end(period) end
  end
  if used > 0 then state = format('%.0f %013.0f%.0f', used, reset - period, used) end
end
state = state or '0'

local used, first = match(state, '^(%d+)()')
local oldest, oldest_units, second = match(state, ENTRY, first)
used, oldest = used + 0, tonumber(oldest)
while oldest and oldest + period <= now do
  used, first = used - oldest_units, second
  oldest, oldest_units, second = match(state, ENTRY, first)
  oldest = tonumber(oldest)
end

local retry = 0
if cost > amount then
  retry = NEVER
elseif used + cost > amount then
  local excess, at, time, units = used + cost - amount, first, nil, nil
  while excess > 0 do
    time, units, at = match(state, ENTRY, at)
    excess = excess - units
  end
  retry = time + period - now
end

return retry, 0, amount - used, oldest and oldest + period or now, function(units, mark)
  local newest, lifetime = now, period
  if units > 0 then
    units = max(0, min(units, 1e15 - used))
    used = used + units
    local last, time, held
    if oldest then last, time, held = match(state, '() (.............)(%d+)$', -LONGEST_ENTRY) end
    time = tonumber(time)
    if last and now - time < (max(amount, used) > EXACT_UP_TO and period / SLICES or 1) then
      newest, units, lifetime = time, units + held, time + period - now
    else
      last = 0
    end
    state = format('%.0f', used) .. sub(state, first, last - 1) .. format(' %013.0f%.0f', newest, units)
    write(key, state, lifetime)
    return amount - used, (oldest or now) + period, newest
  end

  local entries, kept = {}, ''
  for time, held in string.gmatch(sub(state, first), ' (.............)(%d+)') do entries[#entries + 1] = {time + 0, held + 0} end
  oldest = nil
  for index = #entries, 1, -1 do
    local time, held = unpack(entries[index])
    local refund = (mark == time or mark == NO_MARK) and min(held, -units) or 0
    units, used = units + refund, used - refund
    if held > refund then oldest, kept = time, format(' %013.0f%.0f', time, held - refund) .. kept end
  end
  write(key, format('%.0f', used) .. kept, lifetime)
  return amount - used, oldest and oldest + period or now, newest
end
