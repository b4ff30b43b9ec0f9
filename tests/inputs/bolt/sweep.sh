# Print pre-aggregated records that step over each of the $2 bytes from address $1 (hexadecimal).
# Every fall-through edge then has the count 1, or 5 if a run from outside continues a call there.
address=$((0x$1)) end=$((0x$1 + 0x$2))
while [ $address -lt $end ]; do
  printf 'F %x %x 1\nf %x %x 4\n' $address $((address + 1)) $address $address
  address=$((address + 1))
done
