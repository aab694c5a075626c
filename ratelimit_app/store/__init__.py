"""Where counters live. One Lua script decides, on Redis or in this process."""
