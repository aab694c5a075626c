-- State: a hash. While closed, it holds one round of evidence, `period` long; once open, when probing starts.
-- It opens for `span` when at least `amount` answers were seen and `burst` thousandths of them failed.
-- `extra` names the client. An adjustment reports an answer: 1 failed, 0 succeeded, -1 says nothing.

local PROBES, MOST_CLIENTS, RETRY = 3, 5000, 1000

local state = call('HMGET', key, 'since', 'seen', 'failed', 'clients', 'probing', 'probes', extra)
local probing = tonumber(state[5])

local function restart(lifetime, ...)
  call('DEL', key)
  call('HSET', key, ...)
  call('PEXPIRE', key, lifetime + grace)
end

local function open_breaker()
  restart(2 * span + period, 'probing', now + span)
end

if probing and now < probing then
  return probing - now, 0, 0, probing, function() return 0, probing, 0 end
end

if probing and now < probing + span + period then
  -- Half open: two good probes close it, and failed probes from two clients open it again.
  local in_flight, lapses = tonumber(state[6]) or 0, probing + span + period
  local retry = state[7] and lapses - now or in_flight >= PROBES and RETRY or 0
  return retry, 0, PROBES - in_flight, lapses, function(report)
    if operation ~= 'adjust' then
      call('HSET', key, 'probes', in_flight + 1)
    elseif report == 0 and state[2] then
      call('DEL', key)
    elseif report > 0 and state[3] and not state[7] then
      open_breaker()
    else
      call('HSET', key, 'probes', max(0, in_flight - 1))
      if report == 0 then call('HSET', key, 'seen', 1) end
      if report > 0 then call('HSET', key, 'failed', 1, extra, 1) end
    end
    return 0, lapses, 1
  end
end

return 0, 0, amount, now, function(report)
  if operation ~= 'adjust' or report < 0 then return amount, now, 0 end
  if not state[1] or state[1] + period <= now or tonumber(state[4]) >= MOST_CLIENTS then
    restart(period, 'since', now)
    state = {now, 0, 0, 0}
  end
  -- However much a client sends, it weighs as `cap` answers that fail as often as its own do.
  local cap = max(1, floor(amount / 4))
  local answers, failures = match(state[7] or '0 0', '(%S+) (%S+)')
  answers, failures = tonumber(answers), tonumber(failures)
  local before, after = min(answers, cap), min(answers + 1, cap)
  local seen = state[2] + after - before
  local failed = state[3] + after * (failures + report) / (answers + 1) - before * failures / max(answers, 1)
  local ROUNDING = 1e-6
  if report > 0 and seen >= amount and failed > cap + ROUNDING and failed + ROUNDING >= seen * burst / 1000 then
    open_breaker()
    return 0, now + span, 0
  end
  call('HSET', key, 'seen', seen, 'failed', failed, 'clients', state[4] + (answers == 0 and 1 or 0),
    extra, format('%.0f %.0f', answers + 1, failures + report))
  return amount, now, 0
end
