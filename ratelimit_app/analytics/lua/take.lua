-- Sets a part of the buffer aside under a token, and gives that same part until it is reported done.
--
-- KEYS     state, totals, details, taken totals, taken details
-- ARGV     the token of the part that is done, a new token (empty to take no more), seconds to keep, the most bytes of details
-- Result   token, totals and details, or nothing

local state, totals, details, taken_totals, taken_details = unpack(KEYS)
local call = redis.call

-- Deleting comes first: a full Redis then lets the script go on, and this is what makes room in it.
local done = call('HGET', state, 'token') == ARGV[1]
call('HDEL', state, done and 'token' or '')

if call('HEXISTS', state, 'token') == 0 then
  call('UNLINK', taken_totals, taken_details)
  call('HDEL', state, 'taken_since')
  if ARGV[2] == '' then return end
  if call('EXISTS', totals) == 1 then call('RENAME', totals, taken_totals) end
  for _, measure in ipairs({'lost', 'unlisted'}) do
    local count, minute = unpack(call('HMGET', state, measure, 'minute'))
    if count then call('HINCRBY', taken_totals, minute .. '\t\t\t' .. measure .. '\t', count) end
    call('HDEL', state, measure)
  end
  local bytes = 0
  while bytes < tonumber(ARGV[4]) and call('EXISTS', details) == 1 do
    bytes = bytes + #call('LMOVE', details, taken_details, 'LEFT', 'RIGHT')
  end
  local since = call('HGET', state, 'since')
  if call('EXISTS', details) == 1 then call('HINCRBY', state, 'bytes', -bytes) else call('HDEL', state, 'bytes', 'since') end
  if call('EXISTS', taken_totals, taken_details) == 0 then return end
  call('HSET', state, 'token', ARGV[2], 'taken_since', since or call('TIME')[1])
  for _, key in ipairs(KEYS) do call('EXPIRE', key, ARGV[3]) end
end
return {call('HGET', state, 'token'), call('HGETALL', taken_totals), call('LRANGE', taken_details, 0, -1)}
