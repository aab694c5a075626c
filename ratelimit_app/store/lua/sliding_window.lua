-- State: "END CURRENT PREVIOUS", the window's end in seconds and the units used in it and in the one before.
-- The previous window weighs as much as the share of the current one that is still to come.

local finish = window_end(period)
local left = finish - now

local current, previous, state = 0, 0, call('GET', key)
if state then
  local stored_end, stored_current, stored_previous = match(state, '(%S+) (%S+) (%S+)')
  local age = finish - stored_end * 1000
  if age == 0 then
    current, previous = tonumber(stored_current), tonumber(stored_previous)
  elseif age == period then
    previous = tonumber(stored_current)
  end
end

local retry, room = 0, amount - current - cost
if cost > amount then
  retry = NEVER
elseif room < 0 then
  retry = left + period - floor((amount - cost) * period / current)
elseif previous * left > room * period then
  retry = left - floor(room * period / previous)
end

return retry, 0, amount - current - ceil(previous * left / period), finish, function(units, mark)
  if units > 0 or mark == finish then
    current = max(0, current + units)
  elseif mark == finish - period then
    previous = max(0, previous + units)
  elseif mark == NO_MARK then
    current, previous = max(0, current + units), max(0, previous + min(0, current + units))
  end
  call('SET', key, format('%.0f %.0f %.0f', finish / 1000, current, previous), 'PX', left + period + grace)
  return amount - current - ceil(previous * left / period), finish, finish
end
