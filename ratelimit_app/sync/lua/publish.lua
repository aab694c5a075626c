-- Stores what was read from the database, unless the copy has moved on since before that was read.
--
-- KEYS     state, then entries
-- ARGV     the serial then, the version if it is new, the announcement acted on, 1 to outdate every entry,
--          seconds to keep the state, then for each entry its value and seconds to keep it.
--          No value deletes an entry, and with 0 seconds it only takes the place of one that is there
-- Result   the serial now, or 0 if nothing was stored

local call, state = redis.call, KEYS[1]
local serial, epoch = unpack(call('HMGET', state, 'serial', 'epoch'))
if (serial or '0') ~= ARGV[1] then return 0 end

call('HSET', state, 'acted_on', ARGV[3])
if ARGV[2] ~= '' then
  -- By the clock, so that it still rises after Redis has lost its data.
  local time = call('TIME')
  serial = string.format('%.0f', math.max((serial or 0) + 1, time[1] * 1e6 + time[2]))
  epoch = ARGV[4] == '1' and serial or epoch
  call('HSET', state, 'serial', serial, 'version', ARGV[2], 'epoch', epoch)
end
call('EXPIRE', state, ARGV[5])

for index = 2, #KEYS do
  local value, seconds = ARGV[2 * index + 2], ARGV[2 * index + 3]
  if value == '' then
    call('DEL', KEYS[index])
  elseif seconds == '0' then
    call('SET', KEYS[index], epoch .. ' ' .. value, 'XX', 'KEEPTTL')
  else
    call('SET', KEYS[index], epoch .. ' ' .. value, 'EX', seconds)
  end
end
return serial
