s|<leaf>|204000|g
s|<run>|204040|g
s|<step>|204062|g
s|<_start>|204082|g
s|<run.cold.0>|2040c0|g
s|<step.cold.0>|2040c8|g
