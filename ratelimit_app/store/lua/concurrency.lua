-- State: a sorted set of slot names, scored by when each lapses: `period` after it was taken or renewed.
-- `extra` names the slot. 1 unit takes it, 0 renews it and -1 frees it.

local POLL, RETRY = 20, 1000

local held = call('ZCOUNT', key, now + 1, '+inf')

local retry, wait = 0, 0
if amount == 0 then
  retry = NEVER
elseif held >= amount then
  local patience = min(span, tonumber(ARGV[3])) - ARGV[4]
  if patience > 0 then wait = -min(POLL, patience) else retry = RETRY end
end

return retry, wait, amount - held, now + RETRY, function(units)
  if units < 0 then
    held = held - call('ZREM', key, extra)
  elseif units > 0 or call('ZSCORE', key, extra) then
    held = held + call('ZADD', key, now + period, extra)
    call('ZREMRANGEBYSCORE', key, '-inf', now)
    call('PEXPIRE', key, period + grace)
  end
  return amount - held, now + RETRY, 0
end
