-- State: the window's end in seconds (10 digits), then the units used. A period of 0 is a calendar month.

local finish
if period > 0 then
  finish = window_end(period)
else
  -- Days since the start of a leap year; every fourth year is one until 2100.
  local today = floor(now / DAY)
  local day = (today + 731) % 1461
  local lengths = {31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31}
  for month = 0, 47 do
    day = day - (month == 1 and 29 or lengths[month % 12 + 1])
    if day < 0 then break end
  end
  finish = (today - day) * DAY
end

local used, state = 0, call('GET', key)
local same_window = state and sub(state, 1, 10) * 1000 == finish
if same_window then used = tonumber(sub(state, 11)) end

local retry = 0
if cost > amount then
  retry = NEVER
elseif used + cost > amount then
  retry = finish - now
end

return retry, 0, amount - used, finish, function(units, mark)
  if units > 0 or mark == finish or mark == NO_MARK then
    used = max(0, used + units)
    write(key, format('%010u%.0f', finish / 1000, used), not same_window and finish - now)
  end
  return amount - used, finish, finish
end
