# Print a sed script that replaces <label> by its address in the given binary.
# The second label of one name, by address, is <label/2>.
llvm-nm-22 --defined-only --numeric-sort "$1" | awk '$2 ~ /[tTwW]/ && $3 !~ /^[$]/ {
  sub(/^0+/, "", $1); sub(/^[.]L/, "", $3)
  print "s|<" $3 (seen[$3]++ ? "/" seen[$3] : "") ">|" $1 "|g"
}'
