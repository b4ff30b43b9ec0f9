# with-id.sh BUILD_ID: marks the two addresses of each pre-aggregated record as that file's.
# In a shared library, perf2bolt 23 takes an address with no id for the main program's.
sed -E "s/^([BFf]) ([0-9a-f]+) ([0-9a-f]+)/\\1 $1:\\2 $1:\\3/"
