"""The binary as BOLT sees it: functions by symbol, and their control-flow graphs."""
