---
header:
  profile-version: 1
  binary-name:     added-block
  binary-build-id: a0b418076541f13c2fac3417b3495e2133256d24
  profile-flags:   [ lbr ]
  profile-origin:  perf data aggregator
  profile-events:  ''
  dfs-order:       false
  hash-func:       xxh3
functions:
  - name:            _start
    fid:             1
    hash:            0x5EB70549AB4EB98E
    exec:            0
    nblocks:         1
    blocks:
      - bid:             0
        insns:           0
        hash:            0xF22DDA600000
        calls:           [ { off: 0x2, fid: 2, cnt: 9 } ]
  - name:            choose
    fid:             2
    hash:            0xB124538D8B8957A9
    exec:            9
    nblocks:         2
    blocks:
      - bid:             0
        insns:           0
        hash:            0x8B003AEC011B0000
        exec:            9
        calls:           [ { off: 0x0, fid: 2, cnt: 9 } ]
...
