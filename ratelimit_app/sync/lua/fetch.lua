-- KEYS     state, then entries
-- Result   the serial, then for each entry its value, and 1 if no edit of all clients has come since

local serial, epoch = unpack(redis.call('HMGET', KEYS[1], 'serial', 'epoch'))
local reply = {serial or 0}
for index = 2, #KEYS do
  local own_epoch, value = string.match(redis.call('GET', KEYS[index]) or '', '^(%d*) ?(.*)')
  reply[2 * index - 2], reply[2 * index - 1] = value, own_epoch == epoch and 1 or 0
end
return reply
