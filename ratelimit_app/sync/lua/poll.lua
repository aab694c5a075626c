-- Says how far Redis's copy has got, and picks one caller a second to look at the database.
--
-- KEYS     state, announcement, turn, the mark of an edit that is yet to be committed
-- ARGV     the serial that the caller has; milliseconds between turns, or 0 to take none
-- Result   serial, the version unless the caller has it, the latest announcement, the last one acted on,
--          1 if it is the caller's turn, and 1 if that mark is there

local serial, version, acted_on = unpack(redis.call('HMGET', KEYS[1], 'serial', 'version', 'acted_on'))
-- A Redis that cannot write gives everyone a turn, since its copy cannot follow the database either.
local turn = ARGV[2] ~= '0' and redis.pcall('SET', KEYS[3], 1, 'NX', 'PX', ARGV[2])
local announcement, uncommitted = unpack(redis.call('MGET', KEYS[2], KEYS[4]))
return {
  serial or 0, serial ~= ARGV[1] and version or '', announcement or '', acted_on or '', turn and 1 or 0, uncommitted and 1 or 0
}
